"""Faster R-CNN (Ren et al., 2015) as torchvision has it: a ResNet-50 with a feature pyramid, and COCO's classes."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torchvision.models.detection import backbone_utils, faster_rcnn

from kernscope.suite.workloads.base import ImageWorkload
from kernscope.suite.workloads.classification import resnet50

BOXES_PER_IMAGE = 7
POOLED_CELLS = 7 * 7


def tiny_detector(classes: int, height: int, width: int) -> nn.Module:
    channels, hidden = 8, 32
    stages = {f"layer{stage + 1}": str(stage) for stage in range(4)}
    backbone = backbone_utils.BackboneWithFPN(resnet50(True, classes), stages, [256, 512, 1024, 2048], channels)
    detector: nn.Module = faster_rcnn.FasterRCNN(
        backbone,
        min_size=height,
        max_size=width,
        box_head=faster_rcnn.TwoMLPHead(channels * POOLED_CELLS, hidden),
        box_predictor=faster_rcnn.FastRCNNPredictor(hidden, classes),
        rpn_pre_nms_top_n_train=64,
        rpn_post_nms_top_n_train=32,
        box_batch_size_per_image=16,
    )
    return detector


class DetectionLoss(nn.Module):
    """Boxes are random even on real images, as a folder of images has no annotations."""

    def __init__(self, detector: nn.Module, classes: int) -> None:
        super().__init__()
        self.detector, self.classes = detector, classes

    def forward(self, images: Tensor, _: Tensor) -> Tensor:
        count, _channels, height, width = images.shape
        shares = torch.rand(count, BOXES_PER_IMAGE, 4, device=images.device) / 2
        shares[..., 2:] = shares[..., :2] + shares[..., 2:].clamp(min=0.1)
        shares[..., 0::2] *= width
        shares[..., 1::2] *= height
        labels = torch.randint(1, self.classes, (count, BOXES_PER_IMAGE), device=images.device)
        targets = [{"boxes": boxes, "labels": classes} for boxes, classes in zip(shares, labels, strict=True)]
        return torch.stack([loss.float() for loss in self.detector(list(images), targets).values()]).sum()


class FasterRcnn(ImageWorkload):
    max_gradient_norm = 10.0

    def __init__(self, tiny: bool) -> None:
        height, width = self.image_shape = (64, 64) if tiny else (600, 800)
        self.classes = 5 if tiny else 91
        if tiny:
            detector = tiny_detector(self.classes, height, width)
        else:
            detector = faster_rcnn.fasterrcnn_resnet50_fpn(
                weights=None, weights_backbone=None, num_classes=self.classes, min_size=height, max_size=width
            )
        self.model = DetectionLoss(detector, self.classes)

    def optimizer(self, model: nn.Module) -> Optimizer:
        return torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9, weight_decay=5e-4)
