"""Captures a PyTorch training loop, with its step sizes, CPU use and exact memory categories."""

from kernscope.torch._capture import Capture, profile

__all__ = ["Capture", "profile"]
