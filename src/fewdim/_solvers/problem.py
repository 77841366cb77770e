"""What a solver is given: a sample of rows, and the hyperparameters of the objective.

For weights w summing to 1, L = depth and m = gates, the objective is

    sum_i w_i loss(f(x_i), y_i) + gradient_weight sum_i w_i rho(|grad f(x_i) - G_i|^2) + alpha C,

where ``rho(e) = s log(1 + e / s)`` is about e until a gradient is far off, and C is the mean over
the L + m layers of their squared weights. With m = 0 it is the poster's C_L.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from mmap import mmap
from typing import TypeAlias

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._solvers.losses import Loss

#: A block's X (n, d), Y (n, outputs) and positive weights (n,).
Block: TypeAlias = tuple[Array, Array, Array]
#: A function of a block, whose values are added up.
Term: TypeAlias = Callable[[Block], Array]


@dataclass(frozen=True)
class FullTable:
    """A table of `n_rows` rows, wherever it is. Functions are sent to it, so they must pickle."""

    n_rows: int
    #: One pass: the sum of a function's values over all the blocks.
    total: Callable[[Term], Array]

    def mapped(self, change: Callable[[Block], Block]) -> "FullTable":
        """The same table, with `change` made to each block as it is read. It may drop rows."""
        return replace(self, total=lambda term: self.total(partial(_after, change, term)))


def _after(change: Callable[[Block], Block], term: Term, block: Block) -> Array:
    block = change(block)
    return term(block) if len(block[0]) else np.zeros(1)


ANY_RANK = 2**31
# An adjoint solver can fail on a few runs, and a network would bend sharply to fit those. So a
# gradient counts half once its squared error is this fraction of the median squared gradient.
OUTLIER_FRACTION = 0.25
# The entries in a single-precision copy of the inputs that is always made (8 MB), and in the
# largest that is ever made (160 MB).
SMALL_COPY, LARGEST_COPY = 2 * 10**6, 4 * 10**7


@dataclass(frozen=True)
class Hyperparameters:
    """The constants of the objective, and the highest rank that the linear layers may have."""

    depth: int
    alpha: float
    softness: float
    gates: int = 0
    rank: int = ANY_RANK
    gradient_weight: float = 0.0

    @property
    def decay(self) -> float:
        """The factor of the sum of squared weights."""
        return self.alpha / (self.depth + self.gates)


@dataclass(frozen=True)
class CheapFit:
    """A network (units, cheap outputs) that was fitted to cheap runs, and some of their inputs."""

    network: Network
    X: Array
    #: For each costly output, its place among the cheap ones, or None.
    columns: tuple[int | None, ...]

    def on(self, order: Array, mean: Array, inverse_scale: Array) -> "CheapFit":
        """The same on the inputs ``(X[:, order] - mean) * inverse_scale``."""
        old, W = self.network, self.network.W[:, order]
        scaled = np.divide(W, inverse_scale, out=np.zeros_like(W), where=inverse_scale > 0)
        network = Network(scaled, old.b + W @ mean, old.a, old.c, softness=old.softness)
        return replace(self, network=network, X=(self.X[:, order] - mean) * inverse_scale)


@dataclass(frozen=True)
class Dataset:
    """All the rows. The inputs stay as the caller gave them, and are scaled a block at a time.

    The solvers see ``(X - mean) * inverse_scale``. The targets Y (n, outputs) and their gradients
    G (n, outputs, d) are scaled already; a gradient that is not known is NaN.
    """

    X: Array
    mean: Array
    inverse_scale: Array
    Y: Array
    loss: Loss
    G: Array | None = None
    #: The sum of the scaled inputs' variances, if it is not their number.
    total_variance: float | None = None
    #: What cheap runs of the same inputs gave, if there are any.
    cheap: CheapFit | None = None

    @property
    def n_inputs(self) -> int:
        return len(self.inverse_scale)

    @cached_property
    def varies(self) -> Array:
        return np.asarray(self.inverse_scale > 0)

    def inputs(self, rows: Array | slice) -> Array:
        """The scaled inputs of these rows, as float64."""
        block: Array = self.X[rows] - self.mean
        block *= self.inverse_scale
        return block

    @cached_property
    def float32_inputs(self) -> Array | None:
        """The scaled inputs in single precision, or None if memory is better saved.

        A large table that its owner keeps in single precision or on disk is never copied.
        """
        frugal = self.X.itemsize < 8 or isinstance(self.X.base, np.memmap | mmap)
        if self.X.size > (SMALL_COPY if frugal else LARGEST_COPY):
            return None
        copy = np.empty(self.X.shape, dtype=np.float32)
        for block in row_blocks(len(copy), self.n_inputs):
            copy[block] = self.inputs(block)
        return copy

    @cached_property
    def gradient_outlier_scale(self) -> float:
        """The s of rho: the squared error at which a gradient counts half."""
        squares = np.zeros(0) if self.G is None else np.nansum(np.square(self.G), axis=(1, 2))
        return OUTLIER_FRACTION * float(np.median(squares[squares > 0])) if squares.any() else 1.0

    def part(self, rows: Array) -> "Dataset":
        """A copy of these rows."""
        G = None if self.G is None else self.G[rows]
        return replace(self, X=self.X[rows], Y=self.Y[rows], G=G)


@dataclass(frozen=True)
class Sample:
    """Some rows of a dataset, with positive weights."""

    dataset: Dataset
    rows: Array
    weights: Array
    #: A mask of the only inputs that a network with gates may use, or None for all.
    gated: Array | None = None
    #: The table that these rows were drawn from and stand for, if it is not in memory.
    full_table: FullTable | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def X(self) -> Array:
        """A scaled copy of the inputs, so only for a sample that is small."""
        return self.dataset.inputs(self.rows)

    @cached_property
    def Y(self) -> Array:
        return np.asarray(self.dataset.Y[self.rows])

    @cached_property
    def normalized_weights(self) -> Array:
        """The weights, summing to 1."""
        return np.asarray(self.weights / self.weights.sum())

    def weight_scales(self, hyper: Hyperparameters) -> Array:
        """(d,) the sizes of random weights that give a unit's input a variance of about 1.

        It is 0 for an input that is constant, or that such a network may not use.
        """
        dataset = self.dataset
        if hyper.gates and self.gated is not None:
            return np.asarray(self.gated / max(self.gated.sum(), 1) ** 0.5)
        return np.asarray(dataset.varies / (dataset.total_variance or dataset.n_inputs) ** 0.5)

    def best_constant(self) -> Array:
        """The constant output with the least loss on these rows."""
        return self.dataset.loss.best_constant(self.Y, self.normalized_weights)

    def mean_loss(self, F: Array) -> float:
        """The weighted mean loss of the outputs F (n, outputs)."""
        return float(self.normalized_weights @ self.dataset.loss.value(F, self.Y))

    def working_residual(self, F: Array) -> tuple[Array, Array]:
        """Scales s and residuals r, so that the mean loss at ``F + x`` is about ``|s x - r|^2``."""
        loss = self.dataset.loss
        curvature = loss.curvature(F, self.Y)
        scale = np.sqrt(self.normalized_weights[:, None] * curvature)
        return scale, scale * loss.residual(F, self.Y) / curvature

    def subsample(self, size: int) -> "Sample":
        """At most `size` evenly spaced rows."""
        if len(self) <= size:
            return self
        keep = np.linspace(0, len(self) - 1, size).astype(np.intp)
        return Sample(self.dataset, self.rows[keep], self.weights[keep], self.gated)


@dataclass(frozen=True)
class Fold:
    train: Sample
    test: Sample
    #: A number for each held-out row, shared by rows whose errors are not independent.
    clusters: Array
    #: Whether the clusters were assigned at random, and not by the caller.
    is_random: bool = False
