"""The gradient of the objective in the literal layers, for a batch of networks at once.

The code uses only what numpy and PyTorch share, and `xp` is either of them. Every array has
the batch as its first axis. Networks of different sizes are padded with zeros.
"""

from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fewdim._math.arrays import Array, row_blocks, split
from fewdim._math.network import activate
from fewdim._solvers.layers import Layers, balanced
from fewdim._solvers.losses import Loss
from fewdim._solvers.problem import Sample

# Keeps the slope of a ReLU defined on its kink, in single precision too.
LEAST_SOFTNESS = 1e-10
# A pass over more rows than this takes each block in single precision, and sums them in double.
SINGLE_ROWS = 10_000


class Weights(NamedTuple):
    """U (B, K, r), T (B, 1, r), Q (B, r, d), g (B, 1, d), b (B, 1, K), a (B, K, m), c (B, 1, m)."""

    U: Any
    T: Any
    Q: Any
    g: Any
    b: Any
    a: Any
    c: Any


class Batch(NamedTuple):
    """X (B, n, d), Y (B, n, m) and the rows' weights (B, n, 1), which sum to 1.

    With gradients: G (B, n, m, d), and `known` (B, n, m, d), which is 1 where G is; and the
    dataset's `gradient_outlier_scale`.
    """

    X: Any
    Y: Any
    normalized_weights: Any
    G: Any = None
    known: Any = None
    outlier: Any = None


@dataclass(frozen=True)
class Constants:
    """Each network's hyperparameters (B, 1, 1), and `alive` (B, K, 1), which is 0 for padding."""

    deep: bool
    gated: bool
    middles: Any
    gates: Any
    decay: Any
    softness: Any
    gradient_weight: Any
    alive: Any


def packed(batch: list[Layers], convert: Any) -> tuple[Weights, Constants]:
    """A batch of layers, all deep or all not, as arrays made by `convert`."""

    def stack(arrays: list[Array]) -> Any:
        arrays = [np.atleast_2d(array) for array in arrays]
        out = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
        for padded, array in zip(out, arrays, strict=True):
            padded[: array.shape[0], : array.shape[1]] = array
        return convert(out)

    def each(values: list[float]) -> Any:
        return convert(np.array(values, dtype=np.float64)[:, None, None])

    hypers = [layers.hyper for layers in batch]
    weights = Weights(*(stack([getattr(layers, n) for layers in batch]) for n in Weights._fields))
    return weights, Constants(
        deep=batch[0].deep,
        gated=any(s.gates for s in hypers),
        middles=each([max(s.depth - 3, 0) for s in hypers]),
        gates=each([s.gates for s in hypers]),
        decay=each([s.decay for s in hypers]),
        softness=each([max(s.softness, LEAST_SOFTNESS) for s in hypers]),
        gradient_weight=each([s.gradient_weight for s in hypers]),
        alive=stack([np.ones((len(layers.b), 1)) for layers in batch]),
    )


def unpacked(weights: Weights, batch: list[Layers]) -> list[Layers]:
    """The inverse of `packed`, for float64 numpy weights. The layers come back balanced."""
    result = []
    for old, U, T, Q, g, b, a, c in zip(batch, *weights, strict=True):
        K = len(old.b)
        V = (U * T ** (old.hyper.depth - 3)) @ Q if old.deep else U
        result.append(balanced(old.hyper, V[:K], g[0], b[0, :K], a[:K], c[0]))
    return result


def flattened(weights: Weights, xp: ModuleType) -> Any:
    return xp.concatenate([part.reshape(-1) for part in weights])


def shaped(flat: Any, like: Weights) -> Weights:
    """The inverse of `flattened`, as views of `flat`."""
    return Weights(*split(flat, [part.shape for part in like]))


def objective_and_gradient(layers: Layers, sample: Sample) -> tuple[float, Weights]:
    """The objective over a sample of any size, and half its gradient, a block at a time."""
    convert = partial(np.asarray, dtype=np.float32 if len(sample) > SINGLE_ROWS else np.float64)
    weights, constants = packed([layers], convert)
    value, total = layers.penalty(), penalty_gradient(*packed([layers], np.asarray))
    loss, with_gradients = sample.dataset.loss, bool(layers.hyper.gradient_weight)
    for block in row_blocks(len(sample), len(layers.b)):
        rows = as_batch(sample, block, with_gradients)
        batch = Batch(*(convert(part) for part in rows if part is not None))
        F, gradient_loss, parts = loss_gradient(weights, constants, batch, loss, np)
        value += float(
            sample.normalized_weights[block] @ loss.value(F[0], rows.Y[0]) + gradient_loss
        )
        total = Weights(*map(np.add, total, parts))
    return value, total


def as_batch(sample: Sample, block: slice, with_gradients: bool) -> Batch:
    """Part of a sample as a batch of one."""
    dataset, rows = sample.dataset, sample.rows[block][None]
    values = Batch(
        dataset.inputs(rows), dataset.Y[rows], sample.normalized_weights[None, block, None]
    )
    if dataset.G is None or not with_gradients:
        return values
    return values._replace(
        G=np.nan_to_num(dataset.G[rows]),
        known=np.isfinite(dataset.G[rows]),
        outlier=dataset.gradient_outlier_scale,
    )


def penalty_gradient(w: Weights, k: Constants) -> Weights:
    """Half the gradient of ``alpha C``."""
    rates = Weights(U=1, T=k.middles, Q=1, g=k.gates, b=0, a=1, c=0)
    return Weights(*(k.decay * rate * part for rate, part in zip(rates, w, strict=True)))


def loss_gradient(
    w: Weights, k: Constants, rows: Batch, loss: Loss, xp: ModuleType
) -> tuple[Any, Any, Weights]:
    """The outputs, the loss on the given gradients, and half the gradient of both losses.

    The L - 3 middle layers are equal, and so are the gates: T and g each get the derivative in
    all their layers together.
    """
    # The first layer takes in the gates, so that nothing of the size of X is formed twice.
    first = w.Q if k.deep else w.U
    through = w.g**k.gates if k.gated else 1.0
    first_gated = first * through if k.gated else first
    middle = w.T**k.middles
    second = w.U * middle if k.deep else None

    inner = rows.X @ first_gated.mT
    z = (inner @ second.mT if second is not None else inner) + w.b
    H, root = activate(z, k.softness**2, xp)
    slope = H / root
    F = H @ w.a + w.c
    d_F = -rows.normalized_weights * loss.residual(F, rows.Y, xp)
    d_a = H.mT @ d_F
    d_z = (d_F * w.a.mT if w.a.shape[-1] == 1 else d_F @ w.a.mT) * slope

    d_W, gradient_loss = None, 0.0
    if rows.G is not None:
        W = second @ first_gated if second is not None else first_gated
        paths = slope[:, :, None, :] * w.a.mT[:, None]  # (B, n, m, K): df_o / dz_k
        flat = paths.reshape(len(W), -1, W.shape[1])
        error = ((flat @ W).reshape(rows.G.shape) - rows.G) * rows.known
        weight, size = (
            k.gradient_weight * rows.normalized_weights,
            (error * error).sum(-1).sum(-1)[..., None],
        )
        gradient_loss = (weight * rows.outlier * xp.log1p(size / rows.outlier)).sum()
        miss = error * (weight / (1 + size / rows.outlier))[..., None]
        miss = miss.reshape(len(W), -1, W.shape[2])
        d_W = flat.mT @ miss
        d_paths = (miss @ W.mT).reshape(paths.shape)
        d_a = d_a + (d_paths * slope[:, :, None, :]).sum(1).mT
        bend = k.softness**2 / (2 * root * root * root)
        d_z = d_z + bend * (d_paths * w.a.mT[:, None]).sum(2)

    if second is not None:
        d_second, d_first = d_z.mT @ inner, (d_z @ second).mT @ rows.X
        if d_W is not None:
            d_second, d_first = d_second + d_W @ first_gated.mT, d_first + second.mT @ d_W
        d_T = (d_second * w.U).sum(1)[:, None] * _power_rule(w.T, k.middles)
        d_U, d_Q = d_second * middle, d_first * through
    else:
        d_first = d_z.mT @ rows.X if d_W is None else d_z.mT @ rows.X + d_W
        d_U, d_T, d_Q = d_first * through, w.T, w.Q  # T and Q are empty
    d_g = (d_first * first).sum(1)[:, None] * _power_rule(w.g, k.gates) if k.gated else 0 * w.g
    d_b, d_c = d_z.sum(1)[:, None], d_F.sum(1)[:, None]
    return F, gradient_loss, Weights(d_U, d_T, d_Q, d_g, d_b, d_a * k.alive, d_c)


def _power_rule(x: Any, power: Any) -> Any:
    """The derivative of ``x**power``, for whole powers from 0."""
    return power * x ** abs(power - 1)
