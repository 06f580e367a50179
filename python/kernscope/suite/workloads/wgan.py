"""A Wasserstein GAN with gradient penalty (Gulrajani et al., 2017): four residual blocks each way, on 64x64 images."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from kernscope.suite.workloads.base import Batch, ImageWorkload, Precision, Wrap

NOISE = 128
PENALTY_WEIGHT = 10
CRITIC_UPDATES = 5


class Residual(nn.Module):
    """Doubles the resolution in the generator, and halves it in the critic."""

    def __init__(self, before: int, after: int, upwards: bool) -> None:
        super().__init__()

        def convolution(inputs: int, outputs: int, *resize: nn.Module) -> list[nn.Module]:
            # The penalty is for each image alone, so the critic normalises by layer and not by batch.
            norm = nn.BatchNorm2d(inputs) if upwards else nn.GroupNorm(1, inputs)
            return [norm, nn.ReLU(), *resize, nn.Conv2d(inputs, outputs, 3, padding=1)]

        if upwards:
            path = convolution(before, after, nn.Upsample(scale_factor=2)) + convolution(after, after)
        else:
            path = convolution(before, before) + convolution(before, after) + [nn.AvgPool2d(2)]
        self.path = nn.Sequential(*path)
        resize = nn.Upsample(scale_factor=2) if upwards else nn.AvgPool2d(2)
        self.shortcut = nn.Sequential(resize, nn.Conv2d(before, after, 1))

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self.path(images) + self.shortcut(images)
        return output


def generator(widths: list[int], least_side: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(NOISE, widths[-1] * least_side**2),
        nn.Unflatten(1, (widths[-1], least_side, least_side)),
        *(Residual(before, after, upwards=True) for before, after in pairwise(reversed(widths))),
        nn.BatchNorm2d(widths[0]),
        nn.ReLU(),
        nn.Conv2d(widths[0], 3, 3, padding=1),
        nn.Tanh(),
    )


class Critic(nn.Module):
    def __init__(self, widths: list[int], least_side: int) -> None:
        super().__init__()
        self.score = nn.Sequential(
            nn.Conv2d(3, widths[0], 3, padding=1),
            *(Residual(before, after, upwards=False) for before, after in pairwise(widths)),
            nn.Flatten(),
            nn.Linear(widths[-1] * least_side**2, 1),
        )

    def forward(self, real: Tensor, fake: Tensor) -> Tensor:
        """The critic's loss. DistributedDataParallel needs all three passes within one call."""
        between = real.lerp(fake.float(), torch.rand(len(real), 1, 1, 1, device=real.device)).requires_grad_()
        (slopes,) = torch.autograd.grad(self.score(between).sum(), between, create_graph=True)
        penalty = (slopes.flatten(1).norm(dim=1) - 1).square().mean()
        loss: Tensor = self.score(fake).mean() - self.score(real).mean() + PENALTY_WEIGHT * penalty
        return loss


class Wgan(ImageWorkload):
    """A step is five updates of the critic, each on its own batch, and one of the generator."""

    batches_per_step = CRITIC_UPDATES

    def __init__(self, tiny: bool) -> None:
        widths, least_side = ([4, 8, 8], 4) if tiny else ([64, 128, 256, 512, 512], 4)
        side = least_side << (len(widths) - 1)
        self.image_shape = (side, side)
        self._generator, self._critic = generator(widths, least_side), Critic(widths, least_side)
        self.model = nn.ModuleDict({"generator": self._generator, "critic": self._critic})

    def optimizer(self, model: nn.Module) -> Optimizer:
        return torch.optim.Adam(model.parameters(), lr=1e-4, betas=(0.0, 0.9))

    def prepare(self, device: torch.device, wrap: Wrap) -> None:
        self.model.to(device)
        self._parallel_generator, self._parallel_critic = wrap(self._generator), wrap(self._critic)
        self.optimizers = [self.optimizer(self._generator), self.optimizer(self._critic)]

    def train_step(self, batch: Batch, precision: Precision) -> Tensor:
        generator_optimizer, critic_optimizer = self.optimizers
        for real in (batch[0] * 2 - 1).chunk(CRITIC_UPDATES):
            with precision.forward(), torch.no_grad():
                fake = self._generator(torch.randn(len(real), NOISE, device=real.device))
            with precision.forward():
                critic_loss: Tensor = self._parallel_critic(real, fake)
            precision.update(critic_loss, critic_optimizer)
        self._critic.requires_grad_(False)
        with precision.forward():
            fake = self._parallel_generator(torch.randn(len(real), NOISE, device=real.device))
            generator_loss = -self._critic.score(fake).mean()
        precision.update(generator_loss, generator_optimizer)
        self._critic.requires_grad_(True)
        return critic_loss.detach()
