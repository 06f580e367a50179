"""One module for each kind of workload. This list imports no PyTorch, so that a sweep can plan without it."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernscope.suite.workloads.base import Workload


@dataclass(frozen=True)
class Entry:
    title: str
    task: str
    module: str
    class_name: str
    # The default at full size.
    batch_size: int
    reads_images: bool = False

    def build(self, tiny: bool) -> "Workload":
        workload: Workload = getattr(import_module(f"{__name__}.{self.module}"), self.class_name)(tiny)
        return workload


WORKLOADS = {
    "resnet50": Entry("ResNet-50", "image classification", "classification", "ResNet50", 32, reads_images=True),
    "inception3": Entry("Inception-v3", "image classification", "classification", "Inception3", 32, reads_images=True),
    "seq2seq": Entry("Seq2Seq", "translation", "seq2seq", "Seq2Seq", 64),
    "transformer": Entry("Transformer", "translation", "transformer", "Transformer", 64),
    "faster-rcnn": Entry("Faster R-CNN", "object detection", "detection", "FasterRcnn", 2, reads_images=True),
    "deepspeech2": Entry("Deep Speech 2", "speech recognition", "speech", "DeepSpeech2", 4),
    "wgan": Entry("WGAN", "image generation", "wgan", "Wgan", 64, reads_images=True),
    "a3c": Entry("A3C", "reinforcement learning", "a3c", "A3c", 16),
}
