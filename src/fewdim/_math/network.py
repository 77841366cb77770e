"""The shallow network that every fit ends in."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array, row_blocks

# The square of a number much past this overflows.
LARGEST_SQUARED = 1e150


def activate(z: Any, squared_softness: Any, xp: ModuleType = np) -> tuple[Any, Any]:
    """The units' values ``H = (z + root) / 2``, and ``root = sqrt(z**2 + softness**2)``.

    Their slopes are ``H / root``. H is written over z, to save an allocation. `xp` is numpy or
    PyTorch. A `squared_softness` of None gives the ReLU without squaring z, which could overflow.
    """
    if squared_softness is None:
        root = xp.abs(z)
    else:
        root = z * z
        root += squared_softness
        xp.sqrt(root, out=root)
    z += root
    z *= 0.5
    return z, root


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Network:
    """A shallow network, ``f(x) = a . unit(W x + b) + c``. It cannot be changed.

    ``unit(z) = (z + sqrt(z**2 + softness**2)) / 2``, which is the ReLU at softness 0.

    Parameters
    ----------
    W : array of shape (K, d)
        One row of input weights for each of the K units.
    b : array of shape (K,)
        The units' biases.
    a : array of shape (K,) or (K, outputs)
        The output weights.
    c : float or array of shape (outputs,)
        The output bias.
    softness : float or array of shape (K,), default=0
        The width of each kink, in units of ``W x + b``.
    """

    W: Array
    b: Array
    a: Array
    c: Array
    softness: Array

    def __init__(
        self, W: ArrayLike, b: ArrayLike, a: ArrayLike, c: ArrayLike, *, softness: ArrayLike = 0
    ) -> None:
        W, a = finite_array(W, "W", 2), finite_array(a, "a", 1, 2)
        units, outputs = W.shape[:1], a.shape[1:]
        parts = {
            "W": (W, W.shape),
            "b": (finite_array(b, "b", 1), units),
            "a": (a, units + outputs),
            "c": (finite_array(c, "c", 0, 1), outputs),
            "softness": (finite_array(softness, "softness", 0, 1), units),
        }
        for name, (values, shape) in parts.items():
            if values.ndim and values.shape != shape:
                raise ValueError(
                    f"{name} has shape {values.shape}, but W of shape {W.shape} "
                    f"and a of shape {a.shape} need {shape}."
                )
            own = np.full(shape, values)
            own.flags.writeable = False
            object.__setattr__(self, name, own)
        if (self.softness < 0).any():
            raise ValueError("softness must not be negative.")

    def __repr__(self) -> str:
        units, inputs = self.W.shape
        return f"Network(units={units}, inputs={inputs}, outputs={self.c.size})"

    def __setstate__(self, state: dict[str, Array]) -> None:
        for values in state.values():  # a copied or unpickled array comes back writable
            values.flags.writeable = False
        self.__dict__.update(state)

    def predict(self, X: ArrayLike) -> Array:
        """The values at the rows of X: shape (n,), or (n, outputs) if ``a`` has columns."""
        X = self._rows(X)
        values = np.empty((len(X), *self.c.shape))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in row_blocks(len(X), max(self.W.shape)):
                values[rows] = self._units(X[rows])[0] @ self.a
            return _in_range(values + self.c)

    def gradient(self, X: ArrayLike) -> Array:
        """The gradients ``sum_k a_k unit'(z_k) w_k``: shape (n, d), or (n, outputs, d).

        A ReLU unit counts as off on its own kink.
        """
        X = self._rows(X)
        gradients = np.empty((len(X), *self.c.shape, X.shape[1]))
        by_input = self.c.size > X.shape[1]  # the smaller factor is the one that is spread out
        for rows in row_blocks(
            len(X), min(self.c.size, X.shape[1]) * max(*self.W.shape, self.c.size)
        ):
            with np.errstate(over="ignore", invalid="ignore"):
                H, root = map(_in_range, self._units(X[rows]))
            slope = np.divide(H, root, out=np.zeros_like(H), where=root > 0)
            if by_input and self.c.ndim:
                spread = (slope[:, None] * self.W.T).reshape(len(H) * X.shape[1], len(self.a))
                gradients[rows] = (spread @ self.a).reshape(len(H), X.shape[1], self.c.size).mT
            else:
                gradients[rows] = ((slope[:, None] if self.c.ndim else slope) * self.a.T) @ self.W
        return gradients

    def _rows(self, X: ArrayLike) -> Array:
        X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] != self.W.shape[1]:
            raise ValueError(f"X must have shape (n, {self.W.shape[1]}), but has shape {X.shape}.")
        return X

    def _units(self, X: Array) -> tuple[Array, Array]:
        """`activate` at ``z = W x + b``. Both arrays have shape (n, K)."""
        z = finite_array(X, "X", 2) @ self.W.T
        z += self.b
        if max(z.max(initial=0), -z.min(initial=0)) > LARGEST_SQUARED:
            root = np.sqrt(z * z + self.softness**2)
            root = np.where(np.abs(z) > LARGEST_SQUARED, np.hypot(z, self.softness), root)
            return z / 2 + root / 2, root
        return activate(z, self.softness**2 if self.softness.any() else None)


def _in_range(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("A row of X is so large that the network's value overflows.")
    return values
