"""The blocks of a feature layer, and the random features that stand for them.

A block on the inputs J has an amplitude A and a scale s_j for each j in J. Its M features are

    A / sqrt(M) * sigmoid(sum_j s_j v_j (x_j - c_j) + e),      sigmoid(z) = z / sqrt(1 + z^2),

each with its own direction v, centre c and shift e. At small scales they span polynomials, and at
large ones they are steps at the centres, so the scales also choose the smoothness. Beside the
blocks, each input has a linear feature with its own amplitude.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewdim._math.arrays import Array

# The standard deviation of the shifts. Without them, small scales would give only odd polynomials.
SHIFT = 1.0
# A block of over two inputs has its centres this far toward its rows from the mean. In many
# dimensions a row itself is so far out that most of its units would be saturated.
CENTRE_PULL = 0.5


@dataclass(frozen=True)
class Blocks:
    """What a feature layer learns. All the numbers are logarithms."""

    #: Each block's inputs, as places among the layer's inputs.
    inputs: tuple[tuple[int, ...], ...]
    #: One for each input of each block in turn.
    scales: Array
    #: One for each block.
    amplitudes: Array
    #: One for each of the layer's inputs, and then the standard deviation of the noise.
    linear_and_noise: Array

    @property
    def flat(self) -> Array:
        return np.concatenate([self.scales, self.amplitudes, self.linear_and_noise])

    def with_flat(self, flat: Array) -> Self:
        p, q = len(self.scales), len(self.scales) + len(self.amplitudes)
        return replace(self, scales=flat[:p], amplitudes=flat[p:q], linear_and_noise=flat[q:])

    def added(self, inputs: tuple[int, ...], scale: float, amplitude: float) -> Self:
        return replace(
            self,
            inputs=(*self.inputs, inputs),
            scales=np.append(self.scales, np.full(len(inputs), np.log(scale))),
            amplitudes=np.append(self.amplitudes, np.log(amplitude)),
        )

    def only(self, kept: Array) -> Self:
        """The blocks that a mask marks."""
        inputs = tuple(block for block, keep in zip(self.inputs, kept, strict=True) if keep)
        scales = self.scales[np.repeat(kept, list(map(len, self.inputs)))]
        return replace(self, inputs=inputs, scales=scales, amplitudes=self.amplitudes[kept])


@dataclass(frozen=True)
class Features:
    """M random features for blocks with p scales in all.

    With the scales s, ``z = (X[:, columns] * s) @ directions.T - offsets @ s + shifts``.
    """

    #: (p,) the input that each scale belongs to.
    columns: Array
    #: (M, p): v, and v times c. Both are 0 outside a feature's own block.
    directions: Array
    offsets: Array
    #: (M,)
    shifts: Array
    #: (M, blocks): 1 / sqrt(M) for each feature's own block, and 0 elsewhere.
    shares: Array

    @classmethod
    def draw(cls, blocks: Blocks, sizes: list[int], X: Array, rng: np.random.Generator) -> Self:
        """`sizes` features for each block, with their centres among the rows X."""
        columns = np.array([j for inputs in blocks.inputs for j in inputs], dtype=np.intp)
        directions, centres = np.zeros((2, sum(sizes), len(columns)))
        shifts, shares = SHIFT * rng.normal(size=sum(sizes)), np.zeros((sum(sizes), len(sizes)))
        ordered, row, column = np.sort(X, axis=0), 0, 0
        for block, (inputs, size) in enumerate(zip(blocks.inputs, sizes, strict=True)):
            own = np.s_[row : row + size, column : column + len(inputs)]
            if len(inputs) == 1:  # evenly spread, which few random draws are not
                places = (np.arange(size) + 0.5) / size
                directions[own], shifts[own[0]] = 1, SHIFT * (1 - 2 * places)
                centres[own] = ordered[(len(X) * places).astype(np.intp)][:, inputs]
            else:
                v = rng.normal(size=(size, len(inputs)))
                directions[own] = v / np.sqrt(np.square(v).mean(axis=1, keepdims=True))
                pull = CENTRE_PULL if len(inputs) > 2 else 1
                centres[own] = pull * X[rng.integers(len(X), size=size)][:, inputs]
            shares[own[0], block] = size**-0.5
            row, column = row + size, column + len(inputs)
        return cls(columns, directions, directions * centres, shifts, shares)

    def first_layer(self, blocks: Blocks, d: int) -> tuple[Array, Array]:
        """W (M, d) and b (M,), with ``z = X @ W.T + b``."""
        scales = np.exp(blocks.scales)
        W = (self.directions * scales) @ np.eye(d)[self.columns]
        return W, self.shifts - self.offsets @ scales

    def amplitudes(self, blocks: Blocks) -> Array:
        return np.asarray(self.shares @ np.exp(blocks.amplitudes))
