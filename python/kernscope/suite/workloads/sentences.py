"""Synthetic sentences for the translation workloads."""

import torch
from torch import Tensor

PADDING, START, FIRST_WORD = 0, 1, 2


def sentences(count: int, length: int, vocabulary: int) -> Tensor:
    """Rows that begin with START, and are half to fully filled with words."""
    tokens = torch.randint(FIRST_WORD, vocabulary, (count, length))
    tokens[:, 0] = START
    lengths = torch.randint(length // 2, length + 1, (count, 1))
    return tokens.masked_fill(torch.arange(length) >= lengths, PADDING)
