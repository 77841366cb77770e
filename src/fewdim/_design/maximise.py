"""The allowed run with the highest acquisition, within some distance of a given run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# Candidates of each kind, of which the best are refined by their gradients.
CANDIDATES = 64
# A study's acquisition changes with every run, so a rough maximum serves it. A precise search ends
# only when its slope is gone, so that weak inputs reach their bounds too.
ROUGH = {"maxiter": 40, "ftol": 1e-4}
PRECISE = {"maxiter": 200, "ftol": 1e-13}
LEAST_SLOPE = 1e-8
# A run that is nearer than this to an earlier one would repeat it, for all that a user can tell.
NEW = 1e-5
# The step of the differences that give the constraints' slopes.
STEP = 1e-6


class Acquisition(Protocol):
    """How much a run promises, on a scale where a difference of 1 matters."""

    def __call__(self, U: Array) -> Array:
        """(n,) at rows (n, d) of the unit cube."""

    def with_slope(self, u: Array) -> tuple[float, Array]:
        """At one run, with the slope in the ordered inputs. Whole numbers may be between levels."""


@dataclass(frozen=True)
class Ball:
    """The runs around `centre`. A whole number may always take one step, and a choice any value."""

    domain: Domain
    centre: Array
    radius: float
    #: A run this near to an earlier one, in every input, would repeat it.
    resolution: Array | float = NEW

    def is_new(self, U: Array, seen: Array) -> Array:
        gaps = cdist(U / self.resolution, seen / self.resolution, "chebyshev")
        return np.asarray((gaps > 1).all(axis=1))

    @property
    def radii(self) -> Array:
        """(d,), along each input."""
        levels = self.domain.levels
        step = np.where(levels > 0, 1.5 / np.maximum(levels, 1), 0)
        return np.where(self.domain.unordered, np.inf, np.maximum(self.radius, step))

    def candidates(self, directions: Array, rng: np.random.Generator) -> Array:
        """Steps of many sizes: along the `directions` (rank, d), in one input, and anywhere."""
        d, n = self.domain.dimension, CANDIDATES
        along = rng.standard_normal((2 * n, len(directions))) @ directions
        steps = np.vstack([along, rng.standard_normal((n, d))])
        steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), NEW)
        reach = np.minimum(self.radii, np.sqrt(d) / 2) * ~self.domain.unordered
        U = self.centre + steps * reach * rng.random((3 * n, 1)) ** rng.choice([0.5, 3], (3 * n, 1))
        low, high = np.clip([self.centre - self.radii, self.centre + self.radii], 0, 1)
        anywhere = rng.uniform(low, high, (3 * n, d))
        changed = self.domain.unordered & (rng.random(U.shape) < 0.25)
        one = np.where(np.eye(d, dtype=bool)[rng.integers(d, size=n)], anywhere[:n], self.centre)
        parts = [np.where(changed, anywhere, U), one]
        if self.radius == np.inf:
            parts.append(anywhere[n:])
        return self.domain.repair(np.vstack(parts))


def maximise(
    acquisition: Acquisition,
    ball: Ball,
    candidates: Array,
    seen: Array,
    starts: int,
    precise: bool = False,
) -> tuple[Array, float]:
    """The best new run and its acquisition, which is -inf if no new run was found."""
    domain, continuous = ball.domain, ball.domain.continuous
    scores = acquisition(candidates)
    order = np.argsort(-scores)
    chosen = list(order[:starts])
    if not continuous.all():
        # Another choice, or another whole number, may win only once the rest is fitted to it.
        others = order[(candidates[order] != candidates[order[0]])[:, domain.unordered].any(axis=1)]
        chosen += list(others[:1])
    refined = []
    for u in candidates[chosen]:
        if not domain.constrained and (~continuous & ~domain.unordered).any():
            u = domain.repair(climb(acquisition, ball, u, ~domain.unordered, precise)[None])[0]
        refined.append(climb(acquisition, ball, u, continuous, precise))
    U = domain.repair(np.array(refined))
    scores, U = np.r_[scores, acquisition(U)], np.vstack([candidates, U])
    scores[~ball.is_new(U, seen)] = -np.inf
    return U[scores.argmax()], float(scores.max())


def climb(
    acquisition: Acquisition, ball: Ball, start: Array, moving: Array, precise: bool
) -> Array:
    """A local maximum over the inputs `moving`, by SLSQP in units of the ball's radii."""
    if not moving.any():
        return start
    domain = ball.domain
    centre, unit = ball.centre[moving], np.minimum(ball.radii[moving], 1)
    among_ordered = moving[~domain.unordered]
    first = acquisition.with_slope(start)[0]

    def placed(x: Array) -> Array:
        U = np.tile(start, (*x.shape[:-1], 1))
        U[..., moving] = centre + x * unit
        return U

    def loss(x: Array) -> tuple[float, Array]:
        # Where a limit is almost surely passed, the logarithm falls by many orders of magnitude.
        value, slope = acquisition.with_slope(placed(x))
        gain = value - first
        return -np.arcsinh(gain), -slope[among_ordered] * unit / np.hypot(1, gain)

    walls: list[dict[str, Any]] = []
    if ball.radius < np.inf:
        scale = unit / ball.radii[moving]
        walls.append(
            {
                "type": "ineq",
                "fun": lambda x: 1 - np.sum((scale * x) ** 2),
                "jac": lambda x: -2 * scale**2 * x,
            }
        )
    if domain.constrained:
        walls += _constraints(domain, placed, moving, (start[moving] - centre) / unit)
    bounds = np.column_stack([-centre, 1 - centre]) / unit[:, None]
    method, options = "SLSQP", PRECISE if precise else ROUGH
    if precise and not walls:  # each of SLSQP's steps takes the cube of the inputs' number
        method, options = "L-BFGS-B", PRECISE | {"gtol": LEAST_SLOPE}
    x = (start[moving] - centre) / unit
    x = minimize(
        loss, x, jac=True, method=method, bounds=bounds, constraints=walls, options=options
    ).x
    return placed(x) if np.isfinite(x).all() else start


def _constraints(
    domain: Domain, placed: Callable[[Array], Array], moving: Array, start: Array
) -> list[dict[str, Any]]:
    """The space's constraints for SLSQP. They are curved in x where an input is not uniform."""

    def slopes(x: Array) -> Array:
        steps = np.where(placed(x)[moving] > 0.5, -STEP, STEP)  # into the cube
        slack = domain.slack(placed(np.vstack([x, x + np.diag(steps)])))
        return np.asarray((slack[1:] - slack[0]).T / steps)

    sizes = np.linalg.norm(slopes(start), axis=1)

    def wall(kind: str, rows: Array) -> dict[str, Any]:
        return {
            "type": kind,
            "fun": lambda x: domain.slack(placed(x[None]))[0, rows] / sizes[rows],
            "jac": lambda x: slopes(x)[rows] / sizes[rows, None],
        }

    # A constraint on whole numbers alone does not change here, and would be a singular row.
    kinds = {"eq": domain.equalities & (sizes > 0), "ineq": ~domain.equalities & (sizes > 0)}
    return [wall(kind, rows) for kind, rows in kinds.items() if rows.any()]
