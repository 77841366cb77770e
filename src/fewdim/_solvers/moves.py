"""Starts, and the moves that take a trained network out of its local minimum.

Weight decay through a product of layers kills units, directions and gates for good, since a zero
factor has no gradient. These moves give the data another chance to ask for them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from fewdim._math.arrays import Array, row_blocks
from fewdim._solvers import native
from fewdim._solvers.constants import JITTER, TINY
from fewdim._solvers.devices import Device
from fewdim._solvers.layers import Layers, balanced, units
from fewdim._solvers.problem import Hyperparameters, Sample
from fewdim._solvers.screening import screening_scores

# The standard deviations of a unit's input and of its bias in a random start. They are small, so
# that every kink starts among the data.
INITIAL_SCALE, INITIAL_BIAS = 0.5, 0.35
# A unit smaller than this fraction of the largest is decaying to zero, and is dropped.
DEAD_UNIT_SIZE = 1e-3
# New units are the best of this many times as many random ones, judged on this many rows.
UNIT_POOL_FACTOR, UNIT_POOL_ROWS = 4, 1000
# Power iterations for a new direction. A rough one is enough, since training corrects it.
POWER_STEPS = 15
# The side and the kink of each unit along a new direction: enough for a bend of either kind.
NEW_DIRECTION_UNITS = ((1, 0), (-1, 0), (1, 1), (-1, -1))


def random_layers(
    hyper: Hyperparameters,
    sample: Sample,
    width: int,
    rng: np.random.Generator,
    screening: bool = True,
) -> Layers:
    """Small random weights.

    With two or more gates a small input weight cannot grow, so with `screening` the gates start in
    proportion to their inputs' scores.
    """
    scales, outputs = sample.weight_scales(hyper), sample.dataset.Y.shape[1]
    V = rng.normal(size=(width, len(scales))) * (INITIAL_SCALE * scales)
    b = rng.normal(size=width) * INITIAL_BIAS
    a = rng.normal(size=(width, outputs)) * INITIAL_SCALE / np.sqrt(width)
    g = 1.0 * (scales > 0)
    if hyper.gates > 1 and screening:
        scores = screening_scores(sample) * g
        g = (scores * np.sqrt(g.sum() / (scores @ scores + TINY))) ** (1 / hyper.gates)
    return balanced(hyper, V, g, b, a, np.zeros(outputs))


def with_random_units(
    layers: Layers, hyper: Hyperparameters, sample: Sample, width: int, rng: np.random.Generator
) -> Layers:
    """A new network, whose units lie in the subspace of `layers`."""
    basis = np.linalg.svd(layers.W, full_matrices=False)[2][: layers.hyper.rank]
    V = rng.normal(size=(width, len(basis))) @ basis
    V /= (sample.subsample(UNIT_POOL_ROWS).X @ V.T).std(axis=0)[:, None] + TINY
    a = rng.normal(size=(width, 1)) * INITIAL_SCALE / np.sqrt(width)
    return balanced(hyper, V, 1.0 * sample.dataset.varies, rng.normal(size=width), a, np.zeros(1))


def without_dead_units(layers: Layers, max_units: int | None = None) -> Layers:
    """Drop dead units, and the smallest beyond `max_units`. The bias takes their values at 0."""
    if native.solver and not max_units:
        weights = native.solver.without_dead_units(layers, DEAD_UNIT_SIZE)
        return Layers(layers.hyper, *weights) if weights else layers
    squares = np.square(layers.a).sum(axis=1) * np.square(layers.U).sum(axis=1)
    alive = squares >= DEAD_UNIT_SIZE**2 * squares.max()
    if max_units:
        alive[np.argsort(-squares)[max_units:]] = False
    if alive.all():
        return layers
    c = layers.c + units(layers.b[~alive], layers.hyper.softness)[0] @ layers.a[~alive]
    return balanced(layers.hyper, layers.V[alive], layers.g, layers.b[alive], layers.a[alive], c)


def perturb(layers: Layers, sample: Sample, size: float, rng: np.random.Generator) -> Layers:
    """Raise dead directions and gates to about `size` times the largest, by adding noise."""
    m, g, scales = layers.hyper.gates, np.abs(layers.g), sample.weight_scales(layers.hyper)
    if m:
        g = np.maximum(g, size ** (1 / (m + 1)) * g.max()) + TINY
    V = layers.W / g**m
    V += rng.normal(size=V.shape) * (size * np.abs(V).max() * scales)
    g = g * (scales > 0) if m else g
    return balanced(layers.hyper, V, g, layers.b, layers.a, layers.c)


def with_new_direction(layers: Layers, sample: Sample, rng: np.random.Generator) -> Layers:
    """Add units along the direction in which the residual r bends most.

    That is the leading eigenvector of ``sum_i w_i r_i x_i x_i^T`` outside the present subspace,
    Li's principal Hessian direction. It shows a direction that has no trend, which gradient steps
    miss among many inputs. The matrix is only applied, never formed. f does not change.
    """
    network, device, (_, outputs) = layers.network(), Device(), layers.a.shape
    blocks = list(row_blocks(len(sample), len(layers.g)))

    def inputs() -> Iterator[Array]:
        return (device.draw(sample.dataset, sample.rows[block])[0] for block in blocks)

    F = np.concatenate([network.predict(X) for X in inputs()])
    r = sample.dataset.loss.residual(F, sample.Y) @ rng.normal(size=outputs)
    r = np.tanh(r / (r.std() + TINY))  # large residuals would add more noise than signal
    r = device.put(sample.normalized_weights * (r - sample.normalized_weights @ r))
    known = np.linalg.svd(layers.W, full_matrices=False)[2][: layers.rank]
    usable = sample.weight_scales(layers.hyper) > 0
    v = rng.normal(size=len(usable)) * usable
    for _ in range(POWER_STEPS):
        single = device.put(v)
        v = np.sum([(r[b] * (X @ single)) @ X for b, X in zip(blocks, inputs(), strict=True)], 0)
        v = v - (known @ v) @ known
        v *= usable / (np.linalg.norm(v) + TINY)

    sides, kinks = np.array(NEW_DIRECTION_UNITS).T
    size = np.linalg.norm(layers.W, axis=1).max()
    W, b = np.r_[layers.W, size * np.outer(sides, v)], np.r_[layers.b, -size * sides * kinks]
    a = np.r_[layers.a, np.zeros((len(sides), outputs))]
    ungated = replace(layers.hyper, gates=0)
    return balanced(ungated, W, np.ones_like(v), b, a, layers.c).reparametrized(layers.hyper)


def with_new_units(layers: Layers, sample: Sample, count: int, rng: np.random.Generator) -> Layers:
    """Add the `count` random units of the present subspace that best explain the residual.

    Each has its kink at a training row, and no output weight yet, so f does not change. With the
    present units H, the residual r and the decay lam, a new unit h would lower the objective by

        (r^T e)^2 / (h^T e + lam),   where   e = h - H (H^T H + lam I)^-1 H^T h

    is the part of h that H leaves out. All of these are centred, and weighted by row.
    """
    if count <= 0:
        return layers
    sample = sample.subsample(UNIT_POOL_ROWS)
    (K, outputs), hyper, pool = layers.a.shape, layers.hyper, UNIT_POOL_FACTOR * count
    mix, kinks = rng.normal(scale=K**-0.5, size=(pool, K)), rng.random(pool)
    # The compiled version forms the outputs' Gram matrix too, which is cheap only if they are few.
    if native.solver and outputs <= K + pool:
        return Layers(hyper, *native.solver.with_new_units(layers, sample, count, mix, kinks))
    V = layers.V
    V = np.concatenate([V, mix @ V])
    z = sample.X @ (V * layers.g**hyper.gates).T
    b = -z[(len(z) * kinks).astype(np.intp), np.arange(K, K + pool)]
    z += np.concatenate([layers.b, b])
    H, weights = units(z, hyper.softness)[0], sample.normalized_weights
    residual = sample.dataset.loss.residual(H[:, :K] @ layers.a + layers.c, sample.Y)

    H -= weights @ H
    weighted = H.T * weights
    gram, pull = weighted @ H, weighted @ residual
    gram.flat[:: len(gram) + 1] += hyper.decay + JITTER * gram.trace()
    fitted = lapack.dposv(gram[:K, :K], gram[:K, K:])[1].T
    left_out = gram.diagonal()[K:] - (fitted * gram[K:, :K]).sum(axis=1)
    best = np.argsort(-np.square(pull[K:] - fitted @ pull[:K]).sum(axis=1) / left_out)[:count]
    V = np.concatenate([V[:K], V[K + best]])
    a = np.concatenate([layers.a, np.zeros((count, outputs))])
    return balanced(hyper, V, layers.g, np.concatenate([layers.b, b[best]]), a, layers.c)
