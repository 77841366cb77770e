"""Mini-batch Adam on the narrow literal layers, for large tables.

One step costs the same for any number of rows. A batch of networks, each with its own sample and
setting, takes its steps together, in numpy or on a PyTorch device.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from fewdim._math.arrays import Array
from fewdim._solvers.backprop import Rows, Weights, gradient, packed, unpacked
from fewdim._solvers.layers import Layers
from fewdim._solvers.problem import Sample

BATCH = 256
RATE = 2e-2
# Up to this many inputs the first layer takes the full rate. Adam moves each of its d weights by
# the rate, so beyond that the rate falls with sqrt(d) to keep the change in an index the same.
FULL_RATE_INPUTS = 50
# The rate rises over this share of the steps, so that a warm start is not thrown away.
WARM_UP = 0.05
MOMENTUM, SQUARE_MOMENTUM, EPSILON = 0.9, 0.99, 1e-8
# Decay drives dead weights to denormal numbers, which are slow. They are zeroed at this size.
FLUSH, FLUSH_EVERY = 1e-12, 16


@dataclass(frozen=True)
class Device:
    """An array library, with the ways into its single-precision arrays and back to numpy."""

    xp: ModuleType
    put: Callable[[Array], Any]
    get: Callable[[Any], Array]


NUMPY = Device(np, lambda array: array.astype(np.float32, copy=False), np.asarray)


def adam(
    batch: list[Layers],
    samples: list[Sample],
    rngs: list[np.random.Generator],
    steps: int,
    device: Device = NUMPY,
    rate: float = RATE,
) -> list[Layers]:
    """Train layers that are all deep or all not, with the rate annealed to zero."""
    xp, loss = device.xp, samples[0].table.loss
    weights, constants = packed(batch, device.put)
    flat, weights = _as_one_vector(weights, xp)
    rates, views = _as_one_vector(Weights(*(xp.ones_like(part) for part in weights)), xp)
    first = views.Q if constants.deep else views.U
    first *= min(1, math.sqrt(FULL_RATE_INPUTS / first.shape[-1]))
    mean, square = xp.zeros_like(flat), xp.zeros_like(flat)
    with_slopes = any(layers.setting.slope_weight for layers in batch)
    for step in range(1, steps + 1):
        rows = _draw(samples, rngs, with_slopes, device)
        grad = xp.concatenate([p.reshape(-1) for p in gradient(weights, constants, rows, loss, xp)])
        mean += (1 - MOMENTUM) * (grad - mean)
        square += (1 - SQUARE_MOMENTUM) * (grad * grad - square)
        done = step / (steps + 1)
        size = rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        size *= math.sqrt(1 - SQUARE_MOMENTUM**step) / (1 - MOMENTUM**step)
        flat -= size * rates * mean / (xp.sqrt(square) + EPSILON)
        if step % FLUSH_EVERY == 0:
            flat *= abs(flat) > FLUSH
            mean *= abs(mean) > FLUSH
            square += FLUSH**2
    return unpacked(Weights(*(device.get(part).astype(np.float64) for part in weights)), batch)


def _as_one_vector(weights: Weights, xp: ModuleType) -> tuple[Any, Weights]:
    """A flat copy of the weights, and views of it in their shapes."""
    flat = xp.concatenate([part.reshape(-1) for part in weights])
    views, start = [], 0
    for part in weights:
        size = math.prod(part.shape)
        views.append(flat[start : start + size].reshape(part.shape))
        start += size
    return flat, Weights(*views)


def _draw(
    samples: list[Sample], rngs: list[np.random.Generator], with_slopes: bool, device: Device
) -> Rows:
    table = samples[0].table
    picks = [rng.integers(len(s), size=BATCH) for s, rng in zip(samples, rngs, strict=True)]
    rows = np.array([s.rows[pick] for s, pick in zip(samples, picks, strict=True)])
    shares = np.array(
        [s.shares[pick] * (len(s) / BATCH) for s, pick in zip(samples, picks, strict=True)]
    )
    parts = [table.inputs(rows), table.Y[rows], shares[..., None]]
    if with_slopes and table.G is not None:
        parts += [np.nan_to_num(table.G[rows]), np.isfinite(table.G[rows])]
    return Rows(*map(device.put, parts))
