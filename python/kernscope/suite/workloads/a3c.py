"""The network and loss of A3C (Mnih et al., 2016), playing a game of catch with Atari's frames and actions.

The actors advance together and their gradients are applied at once, not asynchronously: that is what gives the
workload a batch size and a step. The batch size is the number of actors, and a sample is one actor's five moves.
"""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from kernscope.suite.workloads.base import Batch, Workload

MOVES = 5
STACKED_FRAMES = 4
# Pixels by which each of the six actions moves the paddle.
PADDLE_SHIFTS = (0, 0, 2, -2, 4, -4)
PADDLE_REACH, FALL = 4, 4
DISCOUNT, ENTROPY_WEIGHT, VALUE_WEIGHT = 0.99, 0.01, 0.5


class Catch:
    """Games on the host, as an emulator's would be: a ball falls, and the paddle must be under it."""

    def __init__(self, count: int, side: int) -> None:
        self.side = side
        self.ball_row, self.ball_column, self.paddle = torch.randint(side - 1, (3, count))
        self.frames = torch.zeros(count, STACKED_FRAMES, side, side)

    def play(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the rewards, and which games ended and began anew."""
        self.paddle = (self.paddle + torch.tensor(PADDLE_SHIFTS)[actions]).clamp(0, self.side - 1)
        ended = self.ball_row + FALL >= self.side - 1
        rewards = torch.where((self.paddle - self.ball_column).abs() <= PADDLE_REACH, 1.0, -1.0) * ended
        self.ball_row = torch.where(ended, 0, self.ball_row + FALL)
        self.ball_column = torch.where(ended, torch.randint_like(self.ball_column, self.side), self.ball_column)
        frame = torch.zeros_like(self.frames[:, :1])
        frame[torch.arange(len(frame)), 0, self.ball_row, self.ball_column] = 1
        frame[:, 0, -1] = (torch.arange(self.side) - self.paddle[:, None]).abs() <= PADDLE_REACH
        self.frames = torch.cat([self.frames[:, 1:] * ~ended[:, None, None, None], frame], 1)
        return rewards, ended


class Agent(nn.Module):
    def __init__(self, side: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.side = side
        self.games: Catch | None = None
        last_side = ((side - 8) // 4 + 1 - 4) // 2 + 1
        self.features = nn.Sequential(
            nn.Conv2d(STACKED_FRAMES, channels, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(channels, 2 * channels, 4, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(2 * channels * last_side**2, hidden),
            nn.ReLU(),
        )
        self.policy, self.value = nn.Linear(hidden, len(PADDLE_SHIFTS)), nn.Linear(hidden, 1)

    def forward(self, actors: Tensor) -> Tensor:
        """Plays a few moves in each actor's game, and returns the loss."""
        games = self.games = self.games or Catch(len(actors), self.side)
        moves = []
        for _ in range(MOVES):
            features = self.features(games.frames.to(actors.device))
            policy = torch.distributions.Categorical(logits=self.policy(features).float(), validate_args=False)
            actions = policy.sample()
            outcome = [part.to(actors.device) for part in games.play(actions.cpu())]
            moves.append((policy.log_prob(actions), policy.entropy(), self.value(features)[:, 0], *outcome))
        with torch.no_grad():
            returns = self.value(self.features(games.frames.to(actors.device)))[:, 0]
        losses = []
        for log_chance, entropy, value, rewards, ended in reversed(moves):
            returns = rewards + DISCOUNT * returns * ~ended
            advantage = returns - value
            losses.append(VALUE_WEIGHT * advantage**2 - log_chance * advantage.detach() - ENTROPY_WEIGHT * entropy)
        return torch.stack(losses).sum(0).mean()


class A3c(Workload):
    max_gradient_norm = 40.0

    def __init__(self, tiny: bool) -> None:
        self.model = Agent(side=28, channels=4, hidden=32) if tiny else Agent(side=84, channels=16, hidden=256)

    def synthetic_batch(self, count: int) -> Batch:
        return (torch.arange(count),)

    def optimizer(self, model: nn.Module) -> Optimizer:
        return torch.optim.RMSprop(model.parameters(), lr=7e-4, alpha=0.99, eps=0.1)
