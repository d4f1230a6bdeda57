"""The network of parametric t-SNE, its cost and its training. This is the only module that imports PyTorch."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bigtsne.kernels.maths import Array

REACH = 10.0  # a map is tens of units wide, where a layer's output starts near 1
FARTHEST = 100.0  # spreads from the middle, at which an input is clipped
EARLY, EARLY_SHARE = 4.0, 0.1  # the exaggeration of the first steps
BATCH_ROWS = 2048  # of a transform: their activations stay in cache


class Network(nn.Module):
    middle: Tensor
    spread: Tensor

    def __init__(self, width: int, hidden: Sequence[int], dims: int, seed: int = 0) -> None:
        super().__init__()
        with torch.random.fork_rng([]):  # the caller's own generator stays as it was
            torch.default_generator.manual_seed(seed)
            layers = [nn.Linear(a, b) for a, b in itertools.pairwise([width, *hidden, dims])]
        self.layers, self.log_dof = nn.ModuleList(layers), nn.Parameter(torch.zeros(()))
        self.register_buffer("middle", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, rows: Tensor) -> Tensor:
        rows = ((rows - self.middle) / self.spread).clamp_(-FARTHEST, FARTHEST)
        *inner, last = self.layers
        for layer in inner:
            rows = nn.functional.silu(layer(rows), inplace=not torch.is_grad_enabled())
        return last(rows) * REACH

    def centre_on(self, rows: Array) -> None:
        """One spread for all columns, since their differences in scale are what the metric sees."""
        middle = np.median(rows, axis=0)
        spread = np.sqrt(np.square(rows - middle, dtype=float).mean(1))
        self.middle.copy_(torch.from_numpy(middle))
        self.spread.fill_(float(np.median(spread[spread > 0])) if spread.any() else 1.0)

    def place(self, rows: Array) -> Array:
        with torch.inference_mode():
            return torch.cat([self(some) for some in torch.from_numpy(rows).float().split(BATCH_ROWS)]).numpy()


def cost(ours: Tensor, theirs: Tensor, dof: Tensor, exaggeration: float = 1.0) -> Tensor:
    """The KL up to a constant, from the two ends of edges drawn in proportion to P.

    The edges give the attraction. The ends of different edges are as good as random pairs, and give the normaliser.
    """
    near = dof * torch.log1p((ours - theirs).square().sum(1) / dof)
    squares = torch.addmm(ours.square().sum(1)[:, None] + theirs.square().sum(1), ours, theirs.T, alpha=-2).clamp_min(0)
    usual = not dof.requires_grad and bool(dof == 1)
    kernel = (1 + squares).reciprocal() if usual else torch.exp(-dof * torch.log1p(squares / dof))
    others = kernel.sum() - kernel.diagonal().sum()
    return exaggeration * near.mean() + torch.log(others.clamp_min(1e-20) / (len(ours) * (len(ours) - 1)))


def _optimisers(network: Network, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices gives clearly finer maps than Adam alone, in the same steps."""
    layers: Any = network.layers
    *inner, last = layers
    matrices, others = (
        [one.weight for one in inner],
        [*(one.bias for one in inner), *last.parameters(), network.log_dof],
    )
    muon = [torch.optim.Muon(matrices, rate, weight_decay=0)] if matrices else []
    return [torch.optim.AdamW(others, rate / 5, weight_decay=0, fused=True), *muon]


def train(
    network: Network, batches: Iterable[Array], steps: int, rate: float, dof: float | None, exaggeration: float
) -> list[float]:
    """A batch is the rows at one end of its edges, and then those at the other. No `dof` learns it."""
    network.log_dof.data.fill_(math.log(dof or 1))
    network.log_dof.requires_grad_(dof is None)
    optimisers, costs = _optimisers(network, rate), []
    with torch.enable_grad():
        for step, batch in enumerate(batches):
            done = step / steps
            ours, theirs = network(torch.from_numpy(batch).float()).chunk(2)
            early = done < EARLY_SHARE
            tail = network.log_dof.clamp(-3, 5).exp()
            loss = cost(ours, theirs, tail.detach() if early else tail, max(EARLY * early, exaggeration))
            network.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min(20 * done + 0.05, 1, 1.5 * (1 - done))
                optimiser.step()
            costs.append(loss.item())
    return costs
