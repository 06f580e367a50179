"""An LSTM encoder and decoder with global attention and input feeding (Luong et al., 2015), sized for IWSLT 2015."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from kernscope.suite.workloads.base import Batch, Workload
from kernscope.suite.workloads.sentences import PADDING, sentences

LAYERS = 2
DROPOUT = 0.2


def _lstm_input(words: Tensor) -> Tensor:
    # PyTorch picks a CPU's LSTM kernel before autocast changes the type, and fails if that kernel lacks the new one.
    return words.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else words


class Translator(nn.Module):
    def __init__(self, source_words: int, target_words: int, width: int) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_words, width, PADDING)
        self.target_embedding = nn.Embedding(target_words, width, PADDING)
        self.encoder = nn.LSTM(width, width, LAYERS, batch_first=True, dropout=DROPOUT)
        self.decoder = nn.LSTM(2 * width, width, LAYERS, batch_first=True, dropout=DROPOUT)
        self.keys = nn.Linear(width, width, bias=False)
        self.combine = nn.Linear(2 * width, width, bias=False)
        self.output = nn.Linear(width, target_words, bias=False)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        # The paper reverses the source. That also puts the padding first, so the last state follows a real word.
        source = source.flip(1)
        memory, state = self.encoder(_lstm_input(self.source_embedding(source)))
        keys, is_padding = self.keys(memory).transpose(1, 2), (source == PADDING)[:, None]
        attended = torch.zeros_like(memory[:, :1])
        outputs = []
        for word in self.target_embedding(target[:, :-1]).split(1, dim=1):
            hidden, state = self.decoder(_lstm_input(torch.cat([word, attended], -1)), state)
            alignment = (hidden @ keys).masked_fill(is_padding, -torch.inf).softmax(-1)
            attended = self.combine(torch.cat([alignment @ memory, hidden], -1)).tanh()
            outputs.append(attended)
        logits = self.output(torch.cat(outputs, 1))
        return functional.cross_entropy(logits.flatten(0, 1), target[:, 1:].flatten(), ignore_index=PADDING)


class Seq2Seq(Workload):
    max_gradient_norm = 5.0

    def __init__(self, tiny: bool) -> None:
        self._words, self._length = ((100, 80), 8) if tiny else ((17_191, 7_709), 50)
        self.model = Translator(*self._words, width=32 if tiny else 512)

    def synthetic_batch(self, count: int) -> Batch:
        return tuple(sentences(count, self._length, words) for words in self._words)

    def optimizer(self, model: nn.Module) -> Optimizer:
        return torch.optim.SGD(model.parameters(), lr=1.0)
