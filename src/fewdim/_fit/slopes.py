"""Average slopes by one Newton step from the fit, with a sandwich variance.

The fit's own slopes are shrunk by its penalty, and are exactly 0 where it dropped an input. So its
residuals r are regressed, with next to no penalty, on a `Basis` phi, and the slopes of that
regression are added. With weights w, the loss's curvature h, and the change D in an average slope
for a unit of each function,

    alpha_i  = D . (sum_i w_i h_i phi_i phi_i^T)^-1 phi_i,
    estimate = sum_i w_i (slope_i + alpha_i r_i),
    variance = sum_clusters (sum_i w_i (slope_i - mean slope + alpha_i e_i))^2,

where e are the held-out residuals, which a flexible fit cannot flatter. alpha is the Riesz
representer of the debiased estimators of Chernozhukov, Newey and Singh (2022). For a linear fit,
the estimate is that of ordinary least squares.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fewdim._data.encoding.encoder import Encoder
from fewdim._fit.dataset import mean_and_spread
from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._math.arrays import Array
from fewdim._math.network import Network, activate
from fewdim._model.numeric import NumericModel
from fewdim._model.slopes import Slopes
from fewdim._process_state import one_thread

# Where the bends along a direction lie, as quantiles, and how round they are, in standard
# deviations of that direction.
KNOTS, SOFTNESS = (0.15, 0.5, 0.85), 0.3
# Each function that is more than linear needs this many rows beyond those that the linear take.
ROWS_PER_BEND = 8
MOST_BENDS = 60
# The bends' coefficients are held toward 0 as firmly as by this many rows, so that one which the
# rows barely see adds little variance.
BEND_PRIOR_ROWS = 0.05
# The linear coefficients are free. This only keeps the equations solvable.
JITTER = 1e-10


@dataclass(frozen=True)
class Basis:
    """``phi(x) = [1, s, unit(W s + b)]`` for standardised inputs s, with W of shape (K, d)."""

    W: Array
    b: Array

    @classmethod
    def along(cls, directions: Array, S: Array) -> Self:
        """Bends along as many of the first `directions` (k, d) as the rows S (n, d) can afford."""
        n, d = S.shape
        directions = directions[: min(max(n - d, 0) // ROWS_PER_BEND, MOST_BENDS) // len(KNOTS)]
        T = S @ directions.T
        size = np.where(T.std(axis=0) > 0, T.std(axis=0), np.inf)
        knots = np.quantile(T / size, KNOTS, axis=0).T
        return cls((directions / size[:, None]).repeat(len(KNOTS), axis=0), -knots.ravel())

    def penalties(self, n_rows: int) -> Array:
        """(p,) what is added to the diagonal of the mean of ``phi phi^T``."""
        K, d = self.W.shape
        return np.repeat([JITTER, BEND_PRIOR_ROWS / n_rows], [1 + d, K])

    def __call__(self, S: Array) -> tuple[Array, Array]:
        """The values (n, p), and the slope of each bend in its own argument (n, K)."""
        H, root = activate(S @ self.W.T + self.b, SOFTNESS**2)
        return np.hstack([np.ones((len(S), 1)), S, H]), H / root

    def mean_gradients(self, weights: Array, bend_slopes: Array) -> Array:
        """``sum_i weights_oij d phi(x_i) / d s_j``: shape (o, d, p), for weights (o, n, d)."""
        linear = weights.sum(axis=1)[:, :, None] * np.eye(weights.shape[2], 1 + weights.shape[2], 1)
        return np.concatenate([linear, (weights.mT @ bend_slopes) * self.W.T], axis=2)


# A large table is sampled: at most this many rows, and fewer if they would take more than this many
# multiplications, but at least this many for each column. The errors are those of the sample.
MOST_ROWS, OPERATIONS, ROWS_PER_COLUMN = 20_000, 3e8, 5
# With more columns than this, the regression would take longer than the fit.
MOST_COLUMNS = 1200
# Entries in the arrays of one block of outputs.
BLOCK_ENTRIES = 2**20
# A slope is not determined if the jitter, and not the rows, gives this share of its variance.
UNDETERMINED = 0.01


@dataclass(frozen=True)
class Rows:
    """Encoded rows X (n, d), targets Y (n, m), and their held-out predictions, or NaN."""

    X: Array
    Y: Array
    held_out: Array
    #: They sum to 1.
    weights: Array
    #: Each row's cluster, from 0 without gaps and in rising order.
    clusters: Array

    def by_cluster(self, terms: Array) -> Array:
        """The sums over each cluster, along the second axis."""
        starts = np.flatnonzero(np.diff(self.clusters, prepend=-1))
        return terms if len(starts) == len(self.X) else np.add.reduceat(terms, starts, axis=1)


def average_slopes(
    encoder: Encoder, result: FitResult, data: TrainingSet, curvature: Array | None = None
) -> Slopes:
    """The slopes of a fit to `data`. `curvature` (m,) is that of Huber's loss."""
    numeric, held_out = result.model, result.row_predictions
    related = result.blocks or result.clusters  # a block holds whole clusters
    clusters = data.groups if related is None else related.labels
    used, d = np.flatnonzero(data.weights), data.X.shape[1]
    (K, rank), m = numeric.link.W.shape, held_out.shape[1]
    each_row = (d + K) * (d + m * rank) + K * m * sum(len(c.levels) for c in encoder.inputs)
    size = int(min(MOST_ROWS, max(OPERATIONS / each_row, ROWS_PER_COLUMN * min(d, MOST_COLUMNS))))
    if len(used) > size:
        used = np.sort(np.random.default_rng(0).choice(used, size, replace=False))
    labels = used if clusters is None else clusters[used]
    used, weights = used[np.argsort(labels, kind="stable")], data.weights
    smearing = 0 if result.uncertainty is None else result.uncertainty.smearing  # as the link has
    rows = Rows(
        data.X[used].astype(np.float64, copy=False),
        data.Y[used].reshape(len(used), m) + smearing,
        held_out[used] + smearing,
        weights[used] / weights[used].sum(),
        np.unique(np.sort(labels), return_inverse=True)[1],
    )
    step, block = OneStep(encoder, numeric, rows), max(BLOCK_ENTRIES // rows.X.size, 1)
    curvature = np.ones(m) if curvature is None else curvature
    with one_thread(), np.errstate(over="ignore", invalid="ignore"):
        parts = [step(slice(at, at + block), curvature) for at in range(0, m, block)]
    return Slopes(*map(np.concatenate, zip(*parts, strict=True)))


class OneStep:
    """The estimator for some rows. Its arrays have the shape (outputs, rows, terms).

    A first axis of length 1 serves all the outputs, as it does where none has a logarithm.
    """

    def __init__(self, encoder: Encoder, numeric: NumericModel, rows: Rows) -> None:
        self.encoder, self.numeric, self.rows = encoder, numeric, rows
        n, d = rows.X.shape
        self.mean, spread = mean_and_spread(rows.X, np.arange(n), rows.weights)
        self.scale = np.where(spread > 0, spread, 1)
        self.Z, self.solvable = numeric.indices(rows.X), d + 1 < n and d <= MOST_COLUMNS
        self.ends = ends = np.array([rows.X.min(axis=0), rows.X.max(axis=0)])
        #: A number with only two values has no slope but the step from one to the other.
        self.two_valued = (spread > 0) & ((ends[0] == rows.X) | (ends[1] == rows.X)).all(axis=0)

    @cached_property
    def basis(self) -> Basis:
        """Bends along the model's directions, and then along its most active numbers."""
        sloped = [at.start for column, at in self.encoder.spans() if not column.levels]
        order = np.argsort(-self.numeric.importances[sloped], kind="stable")
        axes = np.eye(len(self.mean))[[sloped[k] for k in order if not self.two_valued[sloped[k]]]]
        return Basis.along(
            np.r_[self.numeric.components * self.scale, axes], self._standard(self.rows.X)
        )

    def __call__(self, outputs: slice, curvature: Array) -> tuple[Array, Array, Array]:
        """The estimates, standard errors and degrees of freedom of some outputs."""
        rows, w, targets = self.rows, self.rows.weights, self.encoder.targets[outputs]
        full_table = self.numeric.link
        a, c = (
            full_table.a.reshape(len(full_table.a), full_table.c.size)[:, outputs],
            full_table.c.ravel()[outputs],
        )
        link = Network(full_table.W, full_table.b, a, c, softness=full_table.softness)
        logged = np.array([column.log_link for column in targets])[:, None]
        slopes, D = self._terms(link, logged)
        own = w @ slopes
        if D is None:
            return own, np.full_like(own, np.nan), np.full_like(own, np.nan)

        F, Y, held_out = link.predict(self.Z).T, rows.Y[:, outputs].T, rows.held_out[:, outputs].T
        h = np.ones((1, len(w)))
        if targets[0].counts:
            F, held_out = np.exp(F), np.exp(held_out)
            h = F
        r, e = (
            A / curvature[outputs, None] for A in (Y - F, _held_out_residuals(Y, F, held_out, w))
        )
        phi = self.basis(self._standard(rows.X))[0]
        gram = (phi.T * (w * h)[:, None]) @ phi
        level = gram[:, :1, :1]
        solution = np.linalg.solve(gram + level * np.diag(self.basis.penalties(len(w))), D.mT)
        alpha = w[:, None] * (phi @ solution)

        terms = w[:, None] * (slopes - own[:, None]) + alpha * e[:, :, None]
        unit = _largest(terms)
        errors = unit[:, 0] * np.linalg.norm(rows.by_cluster(terms) / unit, axis=1)
        # Satterthwaite's approximation, for errors of one size.
        shares = rows.by_cluster(np.square(alpha / _largest(alpha)))
        shares /= shares.sum(axis=1, keepdims=True)
        degrees = np.maximum(1 / np.square(shares).sum(axis=1) - 1, 1)
        by_jitter = JITTER * level[:, 0] * np.square(solution[:, : 1 + len(self.mean)]).sum(axis=1)
        known = by_jitter <= UNDETERMINED * (solution * D.mT).sum(axis=1)
        estimates = own + np.where(known, (r[:, None] @ alpha)[:, 0], 0)
        return estimates, np.where(known, errors, np.nan), np.broadcast_to(degrees, own.shape)

    def _terms(self, link: Network, logged: Array) -> tuple[Array, Array | None]:
        """Each row's slope in the user's units, and D (outputs, terms, p) if it is of use."""
        X, w = self.rows.X, self.rows.weights
        # By the chain rule, as in `Encoder.slope_factors`.
        factors = _rate(link.predict(self.Z).T, logged)[:, :, None]
        factors = factors * np.exp(-self.encoder.log_divisors(X))
        slopes = factors * (link.gradient(self.Z) @ self.numeric.components).swapaxes(0, 1)
        D = np.empty((1, X.shape[1], 0))
        if self.solvable:
            phi, bends = self.basis(self._standard(X))
            D = self.basis.mean_gradients(factors * (w[:, None] / self.scale), bends)
            if logged.any():
                D += logged[:, :, None] * ((slopes.mT * w) @ phi)

        kept = np.zeros(X.shape[1], dtype=bool)
        for column, span in self.encoder.spans():
            kept[span.stop - max(len(column.levels) - 1, column.levels == ()) : span.stop] = True
        for span, first, others, length in self._steps():
            value, pull = self._with(link, logged, span, first)
            for at, other in enumerate(others, span.stop - len(others)):
                new_value, new_pull = self._with(link, logged, span, other)
                slopes[:, :, at] = (new_value - value) / length
                D[:, at] = (new_pull - pull) / length
        return slopes[:, :, kept], D[:, kept] if self.solvable else None

    def _steps(self) -> Iterator[tuple[slice, Array, Array, float]]:
        """Each input that moves by steps: its columns, first value, others, and step's length."""
        for column, span in self.encoder.spans():
            if column.levels:
                yield span, column.indicators[0], column.indicators[1:], 1.0
            elif self.two_valued[span.start] and self.solvable:
                ends = self.ends[:, span]
                yield span, ends[0], ends[1:], float(np.ptp(column.decode(ends)))

    def _with(self, link: Network, logged: Array, span: slice, value: Array) -> tuple[Array, Array]:
        """With one input at `value` in every row: the predictions, and their mean's change D."""
        X = self.rows.X
        F = link.predict(self.Z + (value - X[:, span]) @ self.numeric.components[:, span].T).T
        rate, pull = _rate(F, logged), np.empty(0)
        if self.solvable:
            moved = X.copy()
            moved[:, span] = value
            pull = (rate * self.rows.weights) @ self.basis(self._standard(moved))[0]
        return np.where(logged, rate, F), pull

    def _standard(self, X: Array) -> Array:
        return np.asarray((X - self.mean) / self.scale)


def _largest(terms: Array) -> Array:
    """(outputs, 1, terms) a unit in which their squares neither overflow nor vanish."""
    return np.asarray(np.abs(terms).max(axis=1, keepdims=True) + np.finfo(np.float64).tiny)


def _rate(F: Array, logged: Array) -> Array:
    """The derivative of the predictions in the network's values F (outputs, n)."""
    return np.exp(F * logged) if logged.any() else np.ones((1, F.shape[1]))


def _held_out_residuals(Y: Array, F: Array, held_out: Array, weights: Array) -> Array:
    """A row that was never held out takes its own residual, enlarged as the others' would be."""
    tested = ~np.isnan(held_out[0])
    outside, inside = (np.square(Y - A)[:, tested] @ weights[tested] for A in (held_out, F))
    ratio = np.divide(outside, inside, out=np.ones_like(inside), where=inside > 0)
    return np.where(tested, Y - held_out, (Y - F) * np.sqrt(np.maximum(ratio, 1))[:, None])
