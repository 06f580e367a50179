"""The base Transformer (Vaswani et al., 2017), with one embedding for source, target and output."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from kernscope.suite.workloads.base import Batch, Workload
from kernscope.suite.workloads.sentences import PADDING, sentences

DROPOUT = 0.1


class Translator(nn.Module):
    positions: Tensor

    def __init__(self, words: int, length: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.layers = nn.Transformer(width, heads, layers, layers, 4 * width, DROPOUT, batch_first=True)
        angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))

    def embed(self, tokens: Tensor) -> Tensor:
        scaled = self.embedding(tokens) * self.embedding.embedding_dim**0.5
        return functional.dropout(scaled + self.positions[: tokens.shape[1]], DROPOUT, self.training)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        given, is_padding = target[:, :-1], source == PADDING
        hidden = self.layers(
            self.embed(source),
            self.embed(given),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(given.shape[1], given.device),
            tgt_is_causal=True,
            src_key_padding_mask=is_padding,
            memory_key_padding_mask=is_padding,
        )
        logits = functional.linear(hidden, self.embedding.weight).flatten(0, 1)
        return functional.cross_entropy(logits, target[:, 1:].flatten(), ignore_index=PADDING, label_smoothing=0.1)


class Transformer(Workload):
    def __init__(self, tiny: bool) -> None:
        self._words, self._length = (100, 8) if tiny else (37_000, 50)
        width, heads, layers = (32, 2, 2) if tiny else (512, 8, 6)
        self.model = Translator(self._words, self._length, width, heads, layers)

    def synthetic_batch(self, count: int) -> Batch:
        return sentences(count, self._length, self._words), sentences(count, self._length, self._words)

    def optimizer(self, model: nn.Module) -> Optimizer:
        return torch.optim.Adam(model.parameters(), lr=1e-4, betas=(0.9, 0.98), eps=1e-9)
