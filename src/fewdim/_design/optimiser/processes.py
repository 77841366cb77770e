"""The search's surrogate: a Gaussian process for each output of the same runs.

With the features z and Chebyshev's polynomials T in each ordered input, the kernel is

    k(u, v) = 1 / (1 + |P (z(u) - z(v))|^2) + sum_jk w_k T_k(u_j) T_k(v_j),

where ``P^T P = diag(l^2) + A^T A``. So the first term changes quickly along the few rows of A, and
slowly along all else. The second is a sum of effects of one input each. With a cheap model, the
second also has a term ``a_i f_i(u) f_i(v)`` for each of the features f that it gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.polynomial import chebyshev

from fewdim._gp.kernels import Cauchy, Linear, Points
from fewdim._gp.process import Process
from fewdim._math.arrays import Array
from fewdim._model.surrogate import Marginals
from fewdim._space.domain import Domain

RADIAL = Cauchy("projected")
KERNEL = RADIAL + Linear("polynomials")
# The highest degree of the polynomials in one input. It allows an input three or four wells.
DEGREE = 8
# Row k has the Chebyshev coefficients of the derivative of T_(k + 1).
DERIVATIVES = chebyshev.chebder(np.eye(DEGREE + 1)[:, 1:]).T
# The most directions that a metric learns. The diagonal serves for any others.
RANK = 4
# The least noise, as a share of the kernel's variance, at which a Cholesky factor is still sound.
JITTER = 1e-11
# A warp of exactly 0 would divide 0 by 0.
STRAIGHT = 1e-100


def warp(z: Array, amount: Array | float) -> tuple[Array, Array]:
    """``log(1 + (e^a - 1) z) / a`` and its slope. Outside [0, 1] it goes on as a straight line.

    It maps [0, 1] onto itself. It is the identity at a = 0, and at ``a = log(high / low)`` it is
    the logarithm of a quantity that runs from `low` to `high`.
    """
    amount, inside = amount + STRAIGHT, z.clip(0, 1)
    growth = np.expm1(amount)
    slope = growth / amount / (1 + growth * inside)
    return np.log1p(growth * inside) / amount + slope * (z - inside), slope


class Guide(Protocol):
    """A cheap model of m of the goal's outputs, each with a spread of about 1."""

    outputs: Array  #: (m,), their positions among the goal's

    def __call__(self, U: Array) -> Array:
        """(n, m)"""

    def with_slopes(self, u: Array) -> tuple[Array, Array]:
        """At one run, with the slopes (m, p) in the ordered inputs."""


@dataclass(frozen=True)
class Features:
    """p ordered inputs, warped towards their logarithms, then a column for each choice's value.

    The ordered inputs go from 0 to 1 across a box that holds the unit cube and every run. Last come
    the columns of `History.held`, which are 0 for a row that lacks them.
    """

    domain: Domain
    ordered: Array  #: (p,), positions among the domain's inputs
    low: Array  #: (p,), the box's corner
    span: Array  #: (p,), and its sides
    log_ratios: Array  #: (p,), ``log(high / low)`` of the values, or 0 if they have no logarithm
    n_held: int
    guide: Guide | None
    centre: Array  #: (m,), the guide's mean over the runs

    @classmethod
    def of(cls, domain: Domain, X: Array, guide: Guide | None = None) -> Self:
        """For the runs X (n, d + h)."""
        ordered, ratios = np.flatnonzero(~domain.unordered), []
        low, high = X[:, ordered].min(axis=0, initial=0), X[:, ordered].max(axis=0, initial=1)
        for at, ends in zip(ordered, np.c_[low, high], strict=True):
            item = domain.free[at]
            least, most = item.low + ends * (item.high - item.low)
            ratios.append(most / least if item.kind in ("uniform", "integer") and least > 0 else 1)
        log_ratios = np.log(np.array(ratios, dtype=float))
        n_held, centre = X.shape[1] - domain.dimension, guide(X).mean(axis=0) if guide else low[:0]
        return cls(domain, ordered, low, high - low, log_ratios, n_held, guide, centre)

    def __call__(self, U: Array, strength: Array | float) -> tuple[Array, Array]:
        """z (n, D) and its slopes (n, p).

        A strength of 0 leaves the inputs as they are, and 1 takes their logarithms. One of
        shape (m, 1, 1) adds a leading axis.
        """
        warped, slopes = warp(self._in_box(U), strength * self.log_ratios)
        slopes = slopes / self.span
        p, d = len(self.ordered), self.domain.dimension
        if p == d and not self.n_held:
            return warped - 0.5, slopes
        rest = np.hstack([self.domain.embedded(U[:, :d])[:, p:], self.padded(U)[:, d:]])
        rest = np.broadcast_to(rest, (*warped.shape[:-1], rest.shape[1]))
        return np.concatenate([warped - 0.5, rest], axis=-1), slopes

    def padded(self, U: Array) -> Array:
        """(n, d + h), from rows that may lack the last h columns."""
        return np.hstack([U, np.zeros((len(U), self.domain.dimension + self.n_held - U.shape[1]))])

    def polynomials(self, U: Array) -> Array:
        """(n, p, DEGREE + 1): T_0 to T_DEGREE in each ordered input."""
        angles = np.arccos((2 * self._in_box(U) - 1).clip(-1, 1))
        return np.asarray(np.cos(angles[..., None] * np.arange(DEGREE + 1)))

    def guided(self, U: Array) -> Array:
        """f, (n, 2 m): the guide's outputs about their centres, and then their squares."""
        F = self.guide(U) - self.centre if self.guide else U[:, :0]
        return np.hstack([F, F * F])

    def guided_slopes(self, u: Array) -> Array:
        """(2 m, p) at one run."""
        assert self.guide is not None
        values, slopes = self.guide.with_slopes(u)
        return np.vstack([slopes, 2 * (values - self.centre)[:, None] * slopes])

    def groups(self, output: int) -> Array:
        """(3, 2 m): which of f are this output of the goal, its square, and the other outputs."""
        if self.guide is None:
            return np.zeros((0, 0))
        own = self.guide.outputs == output
        return np.array([np.r_[own, 0 * own], np.r_[0 * own, own], np.r_[~own, 0 * own]], float)

    def _in_box(self, U: Array) -> Array:
        return np.asarray((U[:, self.ordered] - self.low) / self.span)


class OutputProcess(NamedTuple):
    """``t = warp((y - low) / span)`` of an output y has the mean `level` and the amplitude `scale`.

    `Processes` stacks each field along a leading axis.
    """

    projection: Array  #: P, (D + RANK, D)
    input_warp: float
    additive: Array  #: w, (DEGREE,)
    values: Array  #: (n,): ``(t - level) / scale``
    noise: Array  #: (n,): their variances
    nugget: float  #: the same for a new run
    level: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    span: float = 1.0
    output_warp: float = 0.0
    trust: Array | float = 0.0  #: a, (2 m,)

    @property
    def directions(self) -> Array:
        """A, (RANK, D)."""
        return self.projection[-RANK:]

    def warped(self, y: Array | float) -> Array:
        return warp(np.asarray((y - self.low) / self.span), self.output_warp)[0]

    def unwarped(self, t: Array) -> Array:
        amount, inside = self.output_warp + STRAIGHT, t.clip(0, 1)
        z = np.expm1(amount * inside) / np.expm1(amount)
        return np.asarray(self.low + self.span * (z + (t - inside) / warp(z, amount)[1]))

    def padded(self, n: int) -> Self:
        """On n runs, of which those past its own have no value yet."""
        more = np.ones(n - len(self.values))
        noise = np.r_[self.noise, self.nugget * more]
        return self._replace(values=np.r_[self.values, np.nan * more], noise=noise)


class Processes:
    """A `Surrogate` of m outputs on the runs U. Each has values for the first of those runs."""

    def __init__(self, features: Features, U: Array, outputs: Sequence[OutputProcess]) -> None:
        self._features = features
        none = np.zeros(2 * len(features.centre))
        each = (output.padded(len(U))._replace(trust=none + output.trust) for output in outputs)
        fields = zip(*each, strict=True)
        self._all = stacked = OutputProcess._make(map(np.array, fields))
        self._strengths = np.reshape(stacked.input_warp, (-1, 1, 1))
        self._amplitudes = np.tile(np.sqrt(stacked.additive), len(features.ordered))[:, None]
        self._trust = np.sqrt(stacked.trust)[:, None]
        self._noise = stacked.scale * np.sqrt(stacked.nugget)
        points = self._points(U)[0]
        noise = stacked.noise + JITTER * KERNEL.diagonal(points)
        self._process = Process(KERNEL, points, noise, stacked.values)

    def warp(self, Y: Array) -> Array:
        return self._all.warped(Y)

    def posterior(self, U: Array) -> Marginals:
        found = self._process.predict(self._points(U)[0])
        return self._marginals(found.mean.T, found.variance.T)

    def with_slopes(self, u: Array) -> tuple[Marginals, Array, Array]:
        """At one run, with the slopes (m, p) of the means and deviations in the ordered inputs."""
        point, stretch, T = self._points(u[None])
        mean, variance, by = self._process.with_slopes(point)
        slopes = (by["projected"] @ self._all.projection)[..., : T.shape[1]] * stretch
        by_T, by_F = np.split(by["polynomials"], [self._amplitudes.shape[-1]], axis=-1)
        by_T = (by_T * self._amplitudes).reshape(*slopes.shape, DEGREE)
        slopes += np.vecdot(by_T, 2 * T[0, :, :-1] @ DERIVATIVES.T) / self._features.span
        if self._features.guide:
            slopes += by_F * self._trust @ self._features.guided_slopes(u)
        found, scale = self._marginals(mean, variance), self._all.scale
        by_variance = scale**2 / (2 * found.deviation)
        return found, np.reshape(scale, (-1, 1)) * slopes[:, 0], by_variance[:, None] * slopes[:, 1]

    def _points(self, U: Array) -> tuple[Points, Array, Array]:
        """Also the features' slopes and the polynomials, which they come from."""
        (Z, stretch), T = self._features(U, self._strengths), self._features.polynomials(U)
        polynomials = T[..., 1:].reshape(len(U), -1) * self._amplitudes
        if (F := self._features.guided(U)).size:
            polynomials = np.concatenate([polynomials, F * self._trust], axis=-1)
        return {"projected": Z @ self._all.projection.mT, "polynomials": polynomials}, stretch, T

    def _marginals(self, mean: Array, variance: Array) -> Marginals:
        level, scale = self._all.level, self._all.scale
        deviation = np.sqrt(np.maximum(variance, 0) + JITTER / 100)
        return Marginals(level + scale * mean, scale * deviation, self._noise)
