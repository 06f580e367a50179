"""Deep Speech 2 (Amodei et al., 2015): a convolution, seven bidirectional simple recurrent layers, and CTC."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from kernscope.suite.workloads.base import Batch, Workload

FREQUENCIES = 161
FRAMES_PER_SECOND = 100
LETTERS_PER_SECOND = 14
# The blank, the letters, the space and the apostrophe.
ALPHABET = 29


def clipped_relu(values: Tensor) -> Tensor:
    return functional.hardtanh(values, 0, 20)


class Normalised(nn.Module):
    """A linear layer with batch normalisation over all frames of all utterances."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(width, width, bias=False), nn.BatchNorm1d(width)

    def forward(self, frames: Tensor) -> Tensor:
        normalised: Tensor = self.norm(self.linear(frames).flatten(0, 1))
        return normalised.view_as(frames)


class Recurrent(nn.Module):
    """Both directions share their input weights, and their outputs are added. `nn.RNN` can do neither that, nor
    normalise the input, nor clip."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.input = Normalised(width)
        self.recurrent = nn.Parameter(torch.empty(2, width, width).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, frames: Tensor, is_speech: Tensor) -> Tensor:
        # With no input and no bias, the backward direction stays at zero until the utterance's last frame.
        driven = self.input(frames) * is_speech
        state = driven.new_zeros(2, *driven.shape[1:])
        states = []
        for both_directions in torch.stack([driven, driven.flip(0)], 1):
            state = clipped_relu(torch.baddbmm(both_directions, state, self.recurrent))
            states.append(state)
        forwards, backwards = torch.stack(states).unbind(1)
        return forwards + backwards.flip(0)


class Recogniser(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(FREQUENCIES, width, 11, stride=2, padding=5, bias=False)
        self.norm = nn.BatchNorm1d(width)
        self.layers = nn.ModuleList(Recurrent(width) for _ in range(layers))
        self.connected = Normalised(width)
        self.output = nn.Linear(width, ALPHABET)

    def forward(self, spectrograms: Tensor, frame_counts: Tensor, letters: Tensor) -> Tensor:
        frames = clipped_relu(self.norm(self.convolution(spectrograms))).permute(2, 0, 1).contiguous()
        lengths = (frame_counts + 1) // 2
        is_speech = (torch.arange(len(frames), device=frames.device)[:, None] < lengths)[..., None]
        for layer in self.layers:
            frames = layer(frames, is_speech)
        log_odds = self.output(clipped_relu(self.connected(frames))).float().log_softmax(-1)
        return functional.ctc_loss(log_odds, letters, lengths, frame_counts * LETTERS_PER_SECOND // FRAMES_PER_SECOND)


class DeepSpeech2(Workload):
    unit = "audio seconds"
    max_gradient_norm = 400.0

    def __init__(self, tiny: bool) -> None:
        self._frames = 30 if tiny else 12 * FRAMES_PER_SECOND
        self.model = Recogniser(width=32, layers=2) if tiny else Recogniser(width=1280, layers=7)

    def synthetic_batch(self, count: int) -> Batch:
        frame_counts = torch.randint(self._frames * 2 // 3, self._frames + 1, (count,))
        is_speech = torch.arange(self._frames) < frame_counts[:, None, None]
        letters = torch.randint(1, ALPHABET, (count, self._frames * LETTERS_PER_SECOND // FRAMES_PER_SECOND))
        return torch.randn(count, FREQUENCIES, self._frames) * is_speech, frame_counts, letters

    def size(self, batch: Batch) -> float:
        return int(batch[1].sum()) / FRAMES_PER_SECOND

    def optimizer(self, model: nn.Module) -> Optimizer:
        return torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.99, nesterov=True)
