"""The Jacobian of a network's outputs in its weights, and ridge regression on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from fewdim._math.arrays import Array
from fewdim._solvers.layers import Layers, balanced

# Single precision halves the cost. It is enough while the ridge is at least this share of the
# Gram matrix's trace, a hundred times its round-off.
SINGLE_PRECISION_RIDGE = 1e-6
# The output bias is free of decay; scaling its column up frees it of the damping too.
BIAS_GAIN = 10.0


class Jacobian:
    """J, with a row for each pair of a sample row and an output, scaled by `scale` (n, outputs).

    Its columns belong to the flat vector (a, c, b, g, U, Q). Those of U and Q are row-wise
    Kronecker products ``left_i (x) right_i`` and are not formed unless that is cheaper, because

        J J^T = columns columns^T + sum (left left^T) * (right right^T).
    """

    def __init__(self, layers: Layers, X: Array, H: Array, slope: Array, scale: Array) -> None:
        self.layers = layers
        (n, K), outputs, m = H.shape, scale.shape[1], layers.setting.gates
        by_output = scale[:, :, None] * np.eye(outputs)
        # df/dz, the derivative in each unit's input.
        D = (slope[:, None, :] * (scale[:, :, None] * layers.a.T)).reshape(-1, K)
        X = X.repeat(outputs, axis=0) if outputs > 1 else X
        columns = [
            (H[:, None, :, None] * by_output[:, :, None, :]).reshape(n * outputs, -1),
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
        m = old.setting.gates
        shapes = [old.a.shape, old.c.shape, old.b.shape, old.g.shape if m else (0,)]
        a, c, b, g, U, Q = _split(step, [*shapes, old.U.shape, old.Q.shape])
        V = ((old.U + U) * old.middle) @ (old.Q + Q) if old.deep else old.U + U
        g = old.g + g / m**0.5 if m else old.g
        return balanced(old.setting, V, g, old.b + b, old.a + a, old.c + BIAS_GAIN * c)

    def times(self, step: Array) -> Array:
        """``J step``."""
        shapes = [(left.shape[1], right.shape[1]) for left, right in self.products]
        plain, *blocks = _split(step, [self.columns.shape[1:], *shapes])
        change: Array = self.columns @ plain
        for (left, right), block in zip(self.products, blocks, strict=True):
            change += np.einsum("ij,ij->i", left @ block, right)
        return change

    def transposed_times(self, v: Array) -> Array:
        """``J^T v``."""
        blocks = [((left.T * v) @ right).ravel() for left, right in self.products]
        return np.concatenate([v @ self.columns, *blocks])

    def ridge_solver(self, least_ridge: float) -> Callable[[Array, float], Array | None]:
        """A function of (r, ridge): the x with the least ``|J x - r|^2 + ridge |x|^2``.

        It factors the smaller of ``J^T J`` and ``J J^T``, and gives None if round-off has made
        that indefinite.
        """
        trace = np.vdot(self.columns, self.columns) + sum(
            np.einsum("ij,ij->i", left, left) @ np.einsum("ij,ij->i", right, right)
            for left, right in self.products
        )
        dtype = np.float32 if least_ridge > SINGLE_PRECISION_RIDGE * trace else np.float64
        columns = self.columns.astype(dtype, copy=False)
        products = [
            (_narrowed(left, dtype), _narrowed(right, dtype)) for left, right in self.products
        ]
        syrk, posv = get_blas_funcs("syrk", dtype=dtype), get_lapack_funcs("posv", dtype=dtype)
        by_rows = len(columns) < len(self.decayed)
        if by_rows:
            gram = None
            for left, right in products:
                term = syrk(1.0, left.T, trans=1, lower=1)
                term *= syrk(1.0, right.T, trans=1, lower=1)
                gram = term if gram is None else np.add(gram, term, out=gram)
            gram = syrk(1.0, columns.T, 1.0, gram, trans=1, lower=1, overwrite_c=1)
        else:
            blocks = [np.einsum("ij,ik->ijk", *pair).reshape(len(columns), -1) for pair in products]
            gram = syrk(1.0, np.concatenate([columns, *blocks], axis=1).T, lower=1)

        def solve(r: Array, ridge: float) -> Array | None:
            system = gram.copy(order="F")
            system.T.flat[:: len(system) + 1] += ridge
            right_side = r if by_rows else self.transposed_times(r)
            _, x, failed = posv(system, right_side.astype(dtype), lower=1, overwrite_a=1)
            if failed:
                return None
            x = x.astype(np.float64)
            return self.transposed_times(x) if by_rows else x

        return solve


def _narrowed(matrix: Array, dtype: Any) -> Array:
    return matrix.astype(dtype, copy=False)


def _split(flat: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    parts, start = [], 0
    for shape in shapes:
        size = shape[0] * shape[1] if len(shape) == 2 else shape[0]
        parts.append(flat[start : start + size].reshape(shape))
        start += size
    return parts
