"""The groups of features that a cheap model gives. None of them has seen a costly row."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import gammaincinv

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.constants import TINY
from fewdim._solvers.layers import units
from fewdim._solvers.links.imitation import WIDTH, spread_out
from fewdim._solvers.problem import CheapFit

# Directions with under this share of the first one's root mean square slope are left to the groups
# that see all of x.
WEAKEST = 0.01
# The length scales of the smooth functions of z, and that of those of x, in standard deviations.
LENGTHS_IN_Z, LENGTH_IN_X = (3.0, 1.5), 2.5
# Each is a sum of waves, of this many frequencies along this many lines for each dimension past the
# first, up to the third number in all.
FREQUENCIES, LINES, MOST_LINES = 6, 16, 32
# Along a line, this many kinks stand for the waves, out to this many standard deviations.
KINKS, REACH = 18, 4.5
# A ReLU becomes a unit of softness 1 at this many times its weights.
SHARPNESS = 1e3
# The curves of f are fitted to the other features at this many points, with this ridge.
POINTS, RIDGE = 600, 1e-9
# Of the groups that see the indices, f, the planes and the smooth functions come before the curves.
FIRST_CURVE = 2 + len(LENGTHS_IN_Z)


class Part(NamedTuple):
    """K units of softness 1 on ``W x + b``, and for each group the mixtures (K, features).

    The variances of a group's features sum to about 1.
    """

    W: Array
    b: Array
    groups: list[Array]

    def at(self, X: Array) -> list[Array]:
        """Each group's features (n, features)."""
        H = units(X @ self.W.T + self.b, 1.0)[0]
        return [H @ A for A in self.groups]


@dataclass(frozen=True, eq=False)
class Lesson:
    #: The part whose first group is f, or every cheap output if the costly one is not among them.
    of_indices: Part
    of_inputs: list[Part]
    #: (r, d) the directions, each of whose indices has a variance of 1; and (r,) their importance.
    V: Array
    importance: Array
    #: Some cheap rows.
    X: Array
    #: Whether f and its curves are used, or only the directions.
    has_values: bool = True


def lesson_of(cheap: CheapFit, rng: np.random.Generator) -> Lesson | None:
    """For one costly output. It is None if the cheap model is a constant."""
    network, X, (column,) = cheap.network, cheap.X, cheap.columns
    a = network.a if column is None else network.a[:, [column]]
    network = Network(network.W, network.b, a, np.zeros(a.shape[1]), softness=network.softness)
    spreads = network.predict(X).std(axis=0) + TINY
    G = np.concatenate(network.gradient(X) / spreads[:, None])
    _, slopes, V = np.linalg.svd(G, full_matrices=False)
    if not slopes[0] > 0:
        return None
    slopes, V = (part[slopes > WEAKEST * slopes[0]] for part in (slopes, V))
    V, importance = V / (X @ V.T).std(axis=0)[:, None], np.sqrt(slopes / slopes[0])

    sharp = np.where(network.softness > 0, network.softness, 1 / SHARPNESS)
    mixtures = a * sharp[:, None] / spreads / len(spreads) ** 0.5
    value = Part(network.W / sharp[:, None], network.b / sharp, [mixtures])
    metric = V * importance[:, None]
    of_indices = joined([value, planes(metric), bands(metric, LENGTHS_IN_Z, X, rng)])
    if column is not None:
        of_indices.groups.extend(_curves(of_indices, metric, X, rng))

    sizes, varies = np.linalg.norm(G, axis=0), np.ptp(X, axis=0) > 0
    single = np.eye(len(sizes))[varies]
    activity = np.sqrt(sizes / sizes.sum() + 1 / len(single))[varies, None] * single
    of_inputs = [planes(single), bands(activity, (LENGTH_IN_X,), X, rng)]
    return Lesson(of_indices, of_inputs, V, importance, X)


def joined(parts: list[Part]) -> Part:
    W, b = np.concatenate([part.W for part in parts]), np.concatenate([part.b for part in parts])
    starts = np.cumsum([0, *(len(part.b) for part in parts)])
    groups = [
        np.pad(A, ((start, len(b) - start - len(A)), (0, 0)))
        for part, start in zip(parts, starts, strict=False)
        for A in part.groups
    ]
    return Part(W, b, groups)


def planes(rows: Array) -> Part:
    """The features ``rows @ x``, as ``unit(z) - unit(-z)`` is z."""
    single = np.eye(len(rows)) / len(rows) ** 0.5
    return Part(np.r_[rows, -rows], np.zeros(2 * len(rows)), [np.r_[single, -single]])


def bands(rows: Array, lengths: tuple[float, ...], X: Array, rng: np.random.Generator) -> Part:
    """A process in ``rows @ x`` with a squared exponential kernel, for each of the `lengths`.

    This is the method of turning bands. The process is a sum of waves along lines through the
    origin, whose frequencies have a chi distribution, and evenly spaced kinks imitate the waves.
    """
    rank, single = len(rows), np.eye(len(rows))
    lines = spread_out(min(LINES * (rank - 1), MOST_LINES) or 1, np.c_[single, -single], rng)
    lines = lines / np.linalg.norm(lines, axis=1, keepdims=True) @ rows
    spreads, centres = (X @ lines.T).std(axis=0) + TINY, (X @ lines.T).mean(axis=0)
    count = FREQUENCIES if rank > 1 else LINES * FREQUENCIES // 4
    levels = (np.arange(count) + rng.random((len(lines), 1))) / count
    frequencies = np.sqrt(2 * gammaincinv(rank / 2, levels)) * spreads[:, None]
    width, b, t, to_weights = _kinks()
    groups = []
    for length in lengths:
        angles = t[:, None] * frequencies[:, None] / length
        waves = np.concatenate([np.cos(angles), np.sin(angles)], axis=2) / frequencies.size**0.5
        groups.append(block_diag(*to_weights @ waves))
    W = (lines / (width * spreads[:, None])).repeat(KINKS, axis=0)
    return Part(W, (b - (centres / (width * spreads))[:, None]).ravel(), groups)


@cache
def _kinks() -> tuple[float, Array, Array, Array]:
    """The kinks' width and biases, a grid t, and what takes values on it to output weights."""
    width = WIDTH * 2 * REACH / (KINKS - 1)
    b, t = np.linspace(-REACH, REACH, KINKS) / width, np.linspace(-REACH, REACH, 4 * KINKS)
    H = units(t[:, None] / width + b, 1.0)[0]
    return width, b, t, np.linalg.pinv(H - H.mean(axis=0), RIDGE**0.5)


def _curves(part: Part, metric: Array, X: Array, rng: np.random.Generator) -> list[Array]:
    """The mixtures that come nearest to curves of f, and to f times each index."""
    first, second = X[rng.integers(len(X), size=(2, POINTS))]
    points = np.where(rng.random(first.shape) < 0.5, first, second)
    mixtures = np.hstack([*part.groups[:2], part.groups[-1]])
    P = part._replace(groups=[mixtures]).at(points)[0]
    P -= P.mean(axis=0)
    f, Z = P[:, :1], points @ metric.T
    u = np.arcsinh(f)  # powers of f itself would explode in its tails
    gram = P.T @ P + RIDGE * len(P) * np.eye(len(P.T))
    weights = np.linalg.solve(gram, P.T @ np.c_[2 * (u - f), u * u, u * Z, u * u * Z / 2])
    return [
        mixtures @ w / (np.linalg.norm(P @ w) / len(P) ** 0.5 + TINY)
        for w in np.split(weights, [2], axis=1)
    ]
