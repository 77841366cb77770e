"""Covariance functions, which compose with ``+`` and ``*``.

Points are named parts, each of shape (..., n, size), and a kernel reads the part that it names:

    Matern("indices") + Linear("slopes") * Linear("inputs")

No kernel has a parameter. A length scale, a metric or a warp is a map from inputs to parts, and an
amplitude is a `Linear` kernel on a constant part. So the one derivative that a kernel gives, in the
parts, serves both the evidence's gradient and a prediction's slope. Leading axes broadcast, so that
several processes are evaluated at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fewdim._math.arrays import Array, squared_distances

Points: TypeAlias = dict[str, Array]
#: From G (..., n, m) to the gradient of ``sum(G * k(P, Q))`` in each part of P.
Pull: TypeAlias = Callable[[Array], Points]

# An angle is cut off here, so that single precision holds it.
LARGEST_ANGLE = 1e30


class Kernel(ABC):
    @abstractmethod
    def linearize(self, P: Points, Q: Points) -> tuple[Array, Pull]:
        """``k(P, Q)``, of shape (..., n, m), and its derivative in P."""

    @abstractmethod
    def diagonal(self, P: Points) -> Array:
        """(..., n): ``k(p, p)`` for each point."""

    def __call__(self, P: Points, Q: Points) -> Array:
        return self.linearize(P, Q)[0]

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(self, other)


@dataclass(frozen=True)
class Sum(Kernel):
    first: Kernel
    second: Kernel

    def linearize(self, P: Points, Q: Points) -> tuple[Array, Pull]:
        (A, pull_a), (B, pull_b) = self.first.linearize(P, Q), self.second.linearize(P, Q)
        return A + B, lambda G: _added(pull_a(G), pull_b(G))

    def diagonal(self, P: Points) -> Array:
        return np.asarray(self.first.diagonal(P) + self.second.diagonal(P))


@dataclass(frozen=True)
class Product(Kernel):
    first: Kernel
    second: Kernel

    def linearize(self, P: Points, Q: Points) -> tuple[Array, Pull]:
        (A, pull_a), (B, pull_b) = self.first.linearize(P, Q), self.second.linearize(P, Q)
        return A * B, lambda G: _added(pull_a(G * B), pull_b(G * A))

    def diagonal(self, P: Points) -> Array:
        return np.asarray(self.first.diagonal(P) * self.second.diagonal(P))


@dataclass(frozen=True)
class Linear(Kernel):
    """``p . q``"""

    part: str

    def linearize(self, P: Points, Q: Points) -> tuple[Array, Pull]:
        q = Q[self.part]
        return P[self.part] @ q.mT, lambda G: {self.part: G @ q}

    def diagonal(self, P: Points) -> Array:
        return np.asarray(np.vecdot(P[self.part], P[self.part]))


@dataclass(frozen=True)
class Radial(Kernel):
    """A function of the squared distance s, which is 1 at s = 0."""

    part: str

    @abstractmethod
    def profile(self, s: Array) -> tuple[Array, Callable[[], Array]]:
        """k(s), and a function that gives ``-2 dk/ds``."""

    def linearize(self, P: Points, Q: Points) -> tuple[Array, Pull]:
        p, q = P[self.part], Q[self.part]
        K, steepness = self.profile(squared_distances(p, q))

        def pull(G: Array) -> Points:
            H = G * steepness()
            return {self.part: H @ q - H.sum(axis=-1, keepdims=True) * p}

        return K, pull

    def diagonal(self, P: Points) -> Array:
        return np.ones(P[self.part].shape[:-1])


class Cauchy(Radial):
    """``1 / (1 + s)``: a mixture of squared exponentials of many lengths."""

    def profile(self, s: Array) -> tuple[Array, Callable[[], Array]]:
        K = 1 / (1 + s)
        return K, lambda: 2 * K * K


class SquaredExponential(Radial):
    """``exp(-s / 2)``"""

    def profile(self, s: Array) -> tuple[Array, Callable[[], Array]]:
        K = np.exp(-s / 2)
        return K, lambda: K


class Matern(Radial):
    """Matérn 5/2: ``(1 + r + r^2 / 3) exp(-r)``, where ``r^2 = 5 s``."""

    def profile(self, s: Array) -> tuple[Array, Callable[[], Array]]:
        r = np.sqrt(5 * s)
        decay = np.exp(-r)
        return (1 + r + r * r / 3) * decay, lambda: 5 / 3 * (1 + r) * decay

    def random_features(
        self, size: int, count: int, rng: np.random.Generator, single: bool = False
    ) -> Callable[[Points], Array]:
        """A map from a part of this size to 2 `count` numbers, whose inner products are near k.

        The frequencies follow the kernel's spectrum: Student's t with five degrees of freedom.
        In `single` precision, the cosines take a tenth of the time.
        """
        radii = np.sqrt(rng.chisquare(5, count) / 5)
        frequencies = rng.normal(size=(size, count)) / radii

        def features(P: Points) -> Array:
            angles = P[self.part] @ frequencies
            if single:
                angles = angles.clip(-LARGEST_ANGLE, LARGEST_ANGLE).astype(np.float32)
            return np.asarray(np.hstack([np.cos(angles), np.sin(angles)], dtype=float) / count**0.5)

        return features


@dataclass(frozen=True)
class ArcCosine(Kernel):
    """That of infinitely many ReLU units (Cho and Saul, 2009). With the angle t between p and q,

    ``k = 2 pi E[relu(w . p) relu(w . q)] = |p| |q| sin(t) + (pi - t) p . q``.
    """

    part: str

    def with_partials(self, P: Points, Q: Points) -> tuple[Array, Callable[[], Array]]:
        """k, and a function for ``dk/dp = (pi - t) q + |q| sin(t) p / |p|``, as (size, n, m)."""
        p, q = P[self.part], Q[self.part]
        p_length, q_length = np.linalg.norm(p, axis=1), np.linalg.norm(q, axis=1)
        products, sizes = p @ q.T, np.outer(p_length, q_length)
        cosines = np.clip(products / sizes, -1, 1)
        sines, arcs = np.sqrt(1 - cosines * cosines), np.pi - np.arccos(cosines)
        return (
            sizes * sines + arcs * products,
            lambda: arcs * q.T[:, None] + sines * q_length * (p.T / p_length)[:, :, None],
        )

    def linearize(self, P: Points, Q: Points) -> tuple[Array, Pull]:
        K, partials = self.with_partials(P, Q)
        return K, lambda G: {self.part: np.vecdot(partials(), G).T}

    def diagonal(self, P: Points) -> Array:
        return np.asarray(np.pi * np.vecdot(P[self.part], P[self.part]))


def _added(first: Points, second: Points) -> Points:
    return first | {part: first[part] + g if part in first else g for part, g in second.items()}
