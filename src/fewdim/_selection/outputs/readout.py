"""The output weights of given units, for any number of outputs, by ridge regression.

With the units' centred values H (n, K), each times its gain, a target t gets the weights

    a = (H^T H + penalty I)^-1 H^T t.

The targets are the outputs' principal components, and each has a penalty of its own, so the noise
in the weak ones is shrunk away. One eigendecomposition serves every target and every penalty.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import principal_axes
from fewdim._selection.config import SearchConfig
from fewdim._selection.validation import OutOfFold
from fewdim._solvers.layers import units
from fewdim._solvers.problem import Sample

# For units whose variances sum to about 1: from near round-off, to one that leaves a constant.
PENALTIES = np.r_[np.logspace(-12, 0, 19), np.inf]


class Basis(NamedTuple):
    """``Y @ encoder`` (n, k) are components, and those times `decoder` (k, m) are Y again."""

    encoder: Array
    decoder: Array

    @classmethod
    def principal(cls, rows: Array, scale: Array) -> Self:
        """The principal components of centred `rows` (n, m), with each column times its scale."""
        axes = principal_axes(rows * scale)[1]
        return cls(scale[:, None] * axes, axes.T / np.where(scale > 0, scale, np.inf))


class Ridge:
    """The regressions of targets T (n, k) on the units of `network`, at its inputs Z (n, r)."""

    def __init__(self, network: Network, gains: Array, Z: Array, T: Array, weights: Array) -> None:
        self.units, root = network, np.sqrt(weights)[:, None]
        H = unit_values(network, Z)
        self._centre, self._mean = weights @ H, weights @ T
        A = root * (H - self._centre) * gains
        if len(A) < len(gains):
            values, vectors = np.linalg.eigh(A @ A.T)
            axes, self._pulls = A.T @ vectors, vectors.T @ (root * (T - self._mean))
        else:
            values, axes = np.linalg.eigh(A.T @ A)
            self._pulls = axes.T @ (A.T @ (root * T))
        self._values, self._axes = np.abs(values)[:, None], gains[:, None] * axes

    def path(self, Z: Array) -> Array:
        """(penalties, n, k): the predictions under each of `PENALTIES`."""
        along = (unit_values(self.units, Z) - self._centre) @ self._axes
        return np.array(
            [along / (self._values.T + p) @ self._pulls + self._mean for p in PENALTIES]
        )

    def network(self, penalties: Array, decoder: Array) -> Network:
        """The fit with a penalty for each target, times `decoder` (k, m)."""
        a, old = self._axes @ (self._pulls / (self._values + penalties)), self.units
        c = self._mean - self._centre @ a
        return Network(old.W, old.b, a @ decoder, c @ decoder, softness=old.softness)


def unit_values(network: Network, Z: Array) -> Array:
    return units(Z @ network.W.T + network.b, network.softness)[0]


@dataclass(frozen=True)
class Readout:
    """The penalties (k,), the decoder (k, m), and the held-out outputs that they give."""

    penalties: Array
    decoder: Array
    F: Array


@dataclass(frozen=True)
class Components:
    """The outputs in two bases side by side: in their own units, and standardised.

    The first suits a curve, whose large values matter most and whose noise is even. The second
    serves the outputs that the first one loses, such as those in a far smaller unit.
    """

    natural: Basis
    standard: Basis
    out_of_fold: OutOfFold
    config: SearchConfig

    def of(self, sample: Sample) -> Array:
        return np.hstack([sample.Y @ self.natural.encoder, sample.Y @ self.standard.encoder])

    @cached_property
    def trained(self) -> list[Array]:
        """The components of each fold's training rows."""
        return [self.of(fold.train) for fold in self.out_of_fold.folds]

    @cached_property
    def _held_out(self) -> Array:
        return np.concatenate([self.of(fold.test) for fold in self.out_of_fold.folds])

    def validated(self, paths: Array) -> Readout:
        """The best readout, from the held-out components (penalties, n, k) under each penalty."""
        out_of_fold, config, k = self.out_of_fold, self.config, len(self.natural.decoder)
        weights = out_of_fold.normalized_weights
        errors = np.array([weights @ np.square(path - self._held_out) for path in paths])
        # The best of many penalties beats a constant by chance, as the best of many ranks does.
        luck = config.bias_over_constant / (out_of_fold.clusters.max() + 1)
        errors[-1] *= 1 - min(luck, config.max_bias_over_constant)
        best = errors.argmin(axis=0)
        T = np.take_along_axis(paths, best[None, None], axis=0)[0]
        first, second = T[:, :k] @ self.natural.decoder, T[:, k:] @ self.standard.decoder
        natural, standard = (weights @ np.square(F - out_of_fold.Y) for F in (first, second))
        lost = natural > config.clear_ratio * standard
        decoder = np.vstack([self.natural.decoder * ~lost, self.standard.decoder * lost])
        return Readout(PENALTIES[best], decoder, np.where(lost, second, first))
