"""ResNet-50 (He et al., 2016) and Inception-v3 (Szegedy et al., 2016), from torchvision, on ImageNet's shapes."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer
from torchvision import models

from kernscope.suite.workloads.base import ImageWorkload

AUXILIARY_WEIGHT = 0.4


def resnet50(tiny: bool, classes: int) -> nn.Module:
    """The tiny one has all fifty layers, with narrow bottlenecks."""
    network: nn.Module = models.resnet50(num_classes=classes, width_per_group=2 if tiny else 64)
    return network


class Classifier(nn.Module):
    def __init__(self, network: nn.Module, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.network, self.label_smoothing = network, label_smoothing

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        output = self.network(images * 2 - 1)
        logits, auxiliary = output if isinstance(output, tuple) else (output, None)
        loss = functional.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        return loss if auxiliary is None else loss + AUXILIARY_WEIGHT * functional.cross_entropy(auxiliary, labels)


class Classification(ImageWorkload):
    def optimizer(self, model: nn.Module) -> Optimizer:
        return torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9, weight_decay=1e-4)


class ResNet50(Classification):
    def __init__(self, tiny: bool) -> None:
        self.image_shape, self.classes = ((40, 40), 10) if tiny else ((224, 224), 1000)
        self.model = Classifier(resnet50(tiny, self.classes))


class Inception3(Classification):
    def __init__(self, tiny: bool) -> None:
        # torchvision fixes the widths. 75 pixels is the least that it takes, and too few for the auxiliary head.
        self.image_shape, self.classes = ((75, 75), 10) if tiny else ((299, 299), 1000)
        network = models.inception_v3(num_classes=self.classes, aux_logits=not tiny, init_weights=False)
        self.model = Classifier(network, label_smoothing=0.1)
