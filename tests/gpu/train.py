"""Trains on synthetic data, and prints the mean time of a measured step in seconds.

The measured steps lie between cudaProfilerStart and cudaProfilerStop, and with --trace inside torch.profiler.
"""

import argparse
import contextlib
import time

import torch
from torch import nn


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            *convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *convolution(width, 4 * width, 1),
        )
        self.shortcut = nn.Sequential(*([] if inputs == 4 * width else convolution(inputs, 4 * width, 1, stride)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(features) + self.shortcut(features))


def resnet50() -> nn.Module:
    layers = [*convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, stride if block == 0 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def launch_bound() -> nn.Module:
    """Hundreds of kernels a step, each shorter than its launch."""
    return nn.Sequential(*(layer for _ in range(50) for layer in (nn.Linear(16, 16), nn.Tanh())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["resnet50", "launch-bound"])
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--trace", help="run under torch.profiler, and save its trace here")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"

    # Autotuning stays off, so that separate runs choose the same kernels.
    torch.manual_seed(0)
    model, shape = (resnet50(), [3, 224, 224]) if arguments.model == "resnet50" else (launch_bound(), [16])
    model.to(arguments.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    inputs = torch.randn(arguments.batch, *shape, pin_memory=on_gpu)
    labels = torch.randint(16, [arguments.batch], device=arguments.device)

    def train(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            with torch.cuda.nvtx.range("step") if on_gpu else contextlib.nullcontext():
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(inputs.to(arguments.device, non_blocking=True)), labels)
                loss.backward()
                optimizer.step()
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / steps

    train(min(arguments.steps, 10))
    if arguments.trace:
        with torch.profiler.profile() as profiler:
            step_s = train(arguments.steps)
        profiler.export_chrome_trace(arguments.trace)
    else:
        with torch.cuda.profiler.profile() if on_gpu else contextlib.nullcontext():
            step_s = train(arguments.steps)
    print(step_s)


if __name__ == "__main__":
    main()
