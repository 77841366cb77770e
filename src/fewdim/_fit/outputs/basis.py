"""The principal components of the outputs, in their own units and standardised."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.subspace import principal_axes
from fewdim._solvers.problem import Sample

# The components that a basis keeps. A few directions do not give more shapes than these.
MOST_COMPONENTS = 128
# They are taken from as many rows as this many multiplications allow, but at least the second.
OPERATIONS, LEAST_ROWS = 10**9, 1000


def centred_rows(sample: Sample) -> tuple[Array, Array]:
    """The outputs' mean (m,), and rows A (n, m) such that ``A^T A`` is their covariance."""
    some = sample.subsample(max(OPERATIONS // sample.dataset.Y.shape[1] ** 2, LEAST_ROWS))
    mean = some.normalized_weights @ some.Y
    return mean, np.sqrt(some.normalized_weights)[:, None] * (some.Y - mean)


class Basis(NamedTuple):
    """Centred rows times `encoder` (m, k) are components, and `decoder` (k, m) takes those back."""

    encoder: Array
    decoder: Array

    @classmethod
    def principal(cls, rows: Array, scale: Array) -> Self:
        """That of centred `rows`, each column times its scale. Zeros fill k up to its limit."""
        count = min(len(scale), MOST_COMPONENTS)
        axes = principal_axes(rows * scale)[1][:, :count]
        axes = np.pad(axes, ((0, 0), (0, count - axes.shape[1])))
        return cls(scale[:, None] * axes, axes.T / np.where(scale > 0, scale, np.inf))


@dataclass(frozen=True)
class Components:
    """The outputs in two bases side by side, which makes 2 k components.

    The natural one suits a curve, whose large values matter most and whose noise is even. The
    standardised one serves the outputs that the first loses, such as those in a far smaller unit.
    """

    mean: Array
    natural: Basis
    standard: Basis

    @classmethod
    def of(cls, sample: Sample, scale: Array) -> Self:
        """`scale` (m,) takes the sample's standardised outputs to their natural sizes."""
        mean, rows = centred_rows(sample)
        return cls(mean, *(Basis.principal(rows, s) for s in (scale / scale.max(), scale > 0)))

    def encode(self, Y: Array) -> Array:
        centred = Y - self.mean
        return np.hstack([centred @ self.natural.encoder, centred @ self.standard.encoder])

    def decode(self, T: Array) -> Array:
        """(2, n, m) the outputs from each basis alone."""
        first, second = np.hsplit(T, 2)
        both = [first @ self.natural.decoder, second @ self.standard.decoder]
        return np.asarray(np.array(both) + self.mean)

    def decoder(self, lost: Array) -> Array:
        """(2 k, m), by which the outputs marked `lost` come from the standardised basis."""
        return np.vstack([self.natural.decoder * ~lost, self.standard.decoder * lost])
