"""What the PyTorch observer adds to a plain step: `python benchmarks/observer.py KERNSCOPE`.

The layers compute nothing, so that the step is all overhead. A plain and a recorded process take turns on one core, so
that other work on the machine slows both alike, and each gives the CPU time of its training thread.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

LAYER_COUNTS = (10, 150)
PROCESS_PAIRS, BLOCKS, STEPS = 5, 20, 30
# The observer works through its notes ten times a second, which the median of single rounds would miss.
ROUNDS_OF_A_BLOCK = 20


def serve_rounds() -> None:
    """Trains for a round at each line of input, which gives the number of layers, and prints a step's time in µs."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    models = {
        count: nn.Sequential(nn.Linear(1, 1), *(nn.Identity() for _ in range(count - 1))) for count in LAYER_COUNTS
    }
    optimizer = torch.optim.SGD([{"params": model.parameters()} for model in models.values()])
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(STEPS, 1)))
    for line in sys.stdin:
        model, start_ns = models[int(line)], time.thread_time_ns()
        for (inputs,) in loader:
            optimizer.zero_grad()
            model(inputs).backward()
            optimizer.step()
        print((time.thread_time_ns() - start_ns) / STEPS / 1000, flush=True)


def step_us(process: subprocess.Popen[bytes], layers: int) -> float:
    assert process.stdin and process.stdout
    process.stdin.write(b"%d\n" % layers)
    process.stdin.flush()
    return float(process.stdout.readline())


def block_us(pair: list[subprocess.Popen[bytes]], layers: int) -> list[float]:
    rounds = [[step_us(process, layers) for process in pair] for _ in range(ROUNDS_OF_A_BLOCK)]
    return [statistics.mean(times_us) for times_us in zip(*rounds, strict=True)]


def measure(kernscope: str) -> str:
    child = [sys.executable, __file__, "--child"]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        pair = [
            running.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            )
            for command in (child, [kernscope, "record", "-o", folder, "--", *child])
        ]
        results = []
        for layers in LAYER_COUNTS:
            blocks = [block_us(pair, layers) for _ in range(BLOCKS)]
            plain_us = statistics.median(plain for plain, _ in blocks)
            added_us = statistics.median(recorded - plain for plain, recorded in blocks)
            results.append(f"{layers} layers: {plain_us:.0f} µs a step, and {added_us:+.0f} µs under record")
    return "; ".join(results)


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        serve_rounds()
    else:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for _ in range(PROCESS_PAIRS):
            print(measure(sys.argv[1]), flush=True)
