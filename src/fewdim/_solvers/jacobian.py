"""The Jacobian of a network's outputs in its weights, and ridge regression on it."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from fewdim._math.arrays import Array, split
from fewdim._solvers.backprop import Weights
from fewdim._solvers.constants import BIAS_GAIN, SINGLE_PRECISION_RIDGE
from fewdim._solvers.layers import Layers, balanced

#: A function of a right-hand side and a ridge. It gives None if round-off has made the system
#: indefinite, which a larger ridge mends.
Solver: TypeAlias = Callable[[Array, float], Array | None]


class Jacobian:
    """J, with a row for each pair of a sample row and an output, scaled by `scale` (n, outputs).

    Its columns belong to the flat vector (a, c, b, g, U, Q). Those of U and Q are row-wise
    Kronecker products ``left_i (x) right_i`` and are not formed unless that is cheaper, because

        J J^T = columns columns^T + sum (left left^T) * (right right^T).
    """

    def __init__(self, layers: Layers, X: Array, H: Array, slope: Array, scale: Array) -> None:
        self.layers = layers
        (n, K), outputs, m = H.shape, scale.shape[1], layers.hyper.gates
        by_output = scale[:, :, None] * np.eye(outputs)
        # df/dz, the derivative in each unit's input.
        D = (slope[:, None, :] * (scale[:, :, None] * layers.a.T)).reshape(-1, K)
        X = X.repeat(outputs, axis=0) if outputs > 1 else X
        columns = [
            np.einsum("ik,iop->iokp", H, by_output).reshape(n * outputs, -1)
            if outputs > 1
            else H * scale,
            BIAS_GAIN * by_output.reshape(-1, outputs),
            D,
        ]
        decayed = [layers.a.ravel(), np.zeros(outputs + K)]
        if m:  # the m equal gates move together, as the one variable sqrt(m) g
            columns.append((D @ layers.V) * X * (m**0.5 * layers.g ** (m - 1)))
            decayed.append(m**0.5 * layers.g)
            X = X * layers.g**m
        self.columns = np.concatenate(columns, axis=1)
        if layers.deep:
            middle = layers.middle
            self.products = [(D, X @ (layers.Q.T * middle)), (D @ (layers.U * middle), X)]
        else:
            self.products = [(D, X)]
        #: The flat weights, with zeros for those that are free of decay.
        self.decayed = np.concatenate([*decayed, layers.U.ravel(), layers.Q.ravel()])

    def moved(self, step: Array) -> Layers:
        """The layers after a flat `step`, balanced again."""
        old = self.layers
        m = old.hyper.gates
        shapes = [old.a.shape, old.c.shape, old.b.shape, old.g.shape if m else (0,)]
        a, c, b, g, U, Q = split(step, [*shapes, old.U.shape, old.Q.shape])
        V = ((old.U + U) * old.middle) @ (old.Q + Q) if old.deep else old.U + U
        g = old.g + g / m**0.5 if m else old.g
        return balanced(old.hyper, V, g, old.b + b, old.a + a, old.c + BIAS_GAIN * c)

    def times(self, step: Array) -> Array:
        """``J step``."""
        shapes = [(left.shape[1], right.shape[1]) for left, right in self.products]
        plain, *blocks = split(step, [self.columns.shape[1:], *shapes])
        change: Array = self.columns @ plain
        for (left, right), block in zip(self.products, blocks, strict=True):
            change += np.einsum("ij,ij->i", left @ block, right)
        return change

    def transposed_times(self, v: Array) -> Array:
        """``J^T v``."""
        blocks = [((left.T * v) @ right).ravel() for left, right in self.products]
        return np.concatenate([v @ self.columns, *blocks])

    def flat_gradient(self, parts: Weights) -> Array:
        """A gradient in the layers' weights, as one in the flat vector."""
        m = self.layers.hyper.gates
        gates = [parts.g / m**0.5] if m else []
        ordered = [parts.a, BIAS_GAIN * parts.c, parts.b, *gates, parts.U, parts.Q]
        return np.concatenate([part.ravel() for part in ordered])

    def ridge_solver(self, least_ridge: float) -> Solver:
        """Gives the x with the least ``|J x - r|^2 + ridge |x|^2``, by the smaller Gram matrix."""
        if len(self.columns) >= len(self.decayed):
            normal = self.normal_solver(least_ridge)
            return lambda r, ridge: normal(self.transposed_times(r), ridge)
        columns, products = self._in_precision_for(least_ridge)
        terms = [_gram(left) for left, _ in products]
        for term, (_, right) in zip(terms, products, strict=True):
            term *= _gram(right)
        gram = _gram(columns)
        for term in terms:
            gram += term

        def solve(r: Array, ridge: float) -> Array | None:
            v = _solved(gram, r, ridge)
            return None if v is None else self.transposed_times(v)

        return solve

    def normal_solver(self, least_ridge: float) -> Solver:
        """Gives ``(J^T J + ridge I)^-1 v``."""
        columns, products = self._in_precision_for(least_ridge)
        blocks = [np.einsum("ij,ik->ijk", *pair).reshape(len(columns), -1) for pair in products]
        return partial(_solved, _gram(np.concatenate([columns, *blocks], axis=1).T))

    def _in_precision_for(self, ridge: float) -> tuple[Array, list[tuple[Array, Array]]]:
        # The trace, taking the norms of each product's two sides as unrelated.
        trace = np.vdot(self.columns, self.columns) + sum(
            np.vdot(left, left) * np.vdot(right, right) / len(left) for left, right in self.products
        )
        if ridge < SINGLE_PRECISION_RIDGE * trace:
            return self.columns, self.products
        single = partial(np.asarray, dtype=np.float32)
        return single(self.columns), [
            (single(left), single(right)) for left, right in self.products
        ]


def _gram(A: Array) -> Array:
    """The lower triangle of ``A A^T``. BLAS reads A in place, in either memory order."""
    syrk = blas.ssyrk if A.dtype == np.float32 else blas.dsyrk
    return np.asarray(
        syrk(1.0, A, lower=1) if A.flags.f_contiguous else syrk(1.0, A.T, trans=1, lower=1)
    )


def _solved(gram: Array, v: Array, ridge: float) -> Array | None:
    posv = lapack.sposv if gram.dtype == np.float32 else lapack.dposv
    system = gram.copy(order="F")
    system.T.flat[:: len(system) + 1] += ridge
    _, x, failed = posv(system, v.astype(gram.dtype), lower=1, overwrite_a=1)
    return None if failed else x.astype(np.float64)
