"""A network with linear layers, kept narrow and balanced.

The L - 1 linear layers matter only through their product V, and among all layers with that
product the balanced ones have the least sum of squares, ``(L - 1) sum_j s_j(V)^(2 / (L - 1))``.
With the thin SVD ``V = P S R^T`` and ``T = S^(1 / (L - 1))`` they are

    U = P T  (K, r),     L - 3 times diag(T)  (r, r),     Q = T R^T  (r, d).

Before them stand m equal diagonal layers, the gates g, so that ``W = V diag(g)^m``.
"""

from dataclasses import dataclass, replace
from math import nan
from typing import Literal, TypeAlias

import numpy as np
from scipy.linalg import lapack

from fewdim._math.arrays import Array
from fewdim._math.network import Network, activate
from fewdim._solvers import native
from fewdim._solvers.constants import DEAD_DIRECTION, LARGEST_RESCALING, TINY
from fewdim._solvers.problem import ANY_RANK, Hyperparameters


@dataclass(frozen=True)
class Layers:
    """The weights. At depth 2, U is V itself, and T and Q are empty."""

    hyper: Hyperparameters
    U: Array
    T: Array
    Q: Array
    g: Array
    b: Array
    a: Array
    c: Array

    @property
    def deep(self) -> bool:
        return self.hyper.depth > 2

    @property
    def middle(self) -> Array:
        """The diagonal of the middle layers' product."""
        return np.asarray(self.T ** (self.hyper.depth - 3))

    @property
    def V(self) -> Array:
        return np.asarray((self.U * self.middle) @ self.Q) if self.deep else self.U

    @property
    def W(self) -> Array:
        return np.asarray(self.V * self.g**self.hyper.gates) if self.hyper.gates else self.V

    @property
    def rank(self) -> int:
        return len(self.T) if self.deep else min(self.U.shape)

    @property
    def n_weights(self) -> int:
        """Those that a Gauss-Newton step moves, apart from the few of T and c."""
        gates = len(self.g) * bool(self.hyper.gates)
        return self.a.size + self.b.size + self.U.size + self.Q.size + gates

    def penalty(self) -> float:
        """``alpha C``: the decay times the sum of squared weights over all the literal layers."""
        s = self.hyper
        squares = np.vdot(self.a, self.a) + np.vdot(self.U, self.U) + np.vdot(self.Q, self.Q)
        squares += (s.depth - 3) * (self.T @ self.T) + s.gates * (self.g @ self.g)
        return s.decay * float(squares)

    def outputs(self, X: Array) -> Array:
        """The network's values at scaled rows X, without the checks that a `Network` makes."""
        z = X @ self.W.T
        z += self.b
        return np.asarray(units(z, self.hyper.softness)[0] @ self.a + self.c)

    def network(self) -> Network:
        return Network(self.W, self.b, self.a, self.c, softness=self.hyper.softness)

    def reparametrized(self, hyper: Hyperparameters) -> "Layers":
        """The same function, apart from softness and rank, in layers of other hyperparameters."""
        old = self.hyper
        if (hyper.depth, hyper.gates, hyper.rank) == (old.depth, old.gates, old.rank):
            return Layers(hyper, self.U, self.T, self.Q, self.g, self.b, self.a, self.c)
        if hyper.gates == old.gates:
            return balanced(hyper, self.V, self.g, self.b, self.a, self.c)
        g = (np.linalg.norm(self.W, axis=0) + TINY) ** (1 / (hyper.gates + 1))
        return balanced(hyper, self.W / g**hyper.gates, g, self.b, self.a, self.c)


def balanced(hyper: Hyperparameters, V: Array, g: Array, b: Array, a: Array, c: Array) -> Layers:
    """Layers for the product V (K, d), with their sum of squares lowered at no change of f."""
    if native.solver:
        return Layers(hyper, *native.solver.balanced(hyper, V, g, b, a, c))
    if hyper.depth == 2:
        U, T, Q = V, np.empty(0), np.empty((0, V.shape[1]))
    else:
        U, T, Q = _balanced_factors(V, hyper.depth, hyper.rank)
    if m := hyper.gates:
        # Least |first_j|^2 / h^(2m) + m g_j^2 h^2, for the layer next to the gates.
        first = U if hyper.depth == 2 else Q
        h = _ratio((first * first).sum(axis=0), g * g) ** (1 / (2 * m + 2))
        g = g * h
        U, Q = (U / h**m, Q) if hyper.depth == 2 else (U, Q / h**m)
    layers = Layers(hyper, U, T, Q, g, b, a, c)
    if hyper.softness:
        return layers
    # A ReLU unit keeps its values when its input weights grow by what its output weights shrink.
    h = _ratio((a * a).sum(axis=1), (U * U).sum(axis=1)) ** 0.25
    return replace(layers, U=U * h[:, None], b=b * h, a=a / h[:, None])


def linear_layers(B: Array, c: Array, softness: float = 0.0) -> Layers:
    """``f(x) = x B + c`` for B (d, outputs). At any softness, ``unit(z) - unit(-z)`` is z."""
    P, S, Rt = np.linalg.svd(B, full_matrices=False)
    W, a, d = (P * S**0.5).T, (Rt.T * S**0.5).T, len(B)
    U, a = np.concatenate([W, -W]), np.concatenate([a, -a])
    hyper = Hyperparameters(2, 0.0, softness)
    return Layers(hyper, U, np.empty(0), np.empty((0, d)), np.ones(d), np.zeros(len(U)), a, c)


def shallow_layers(network: Network, rank: int = ANY_RANK) -> Layers:
    """A network of one output and one softness, whose weights are known to have this rank."""
    hyper, d = Hyperparameters(2, 0.0, float(network.softness[0]), rank=rank), network.W.shape[1]
    weights = np.ones(d), network.b, network.a[:, None], network.c[None]
    return Layers(hyper, network.W, np.empty(0), np.empty((0, d)), *weights)


def _balanced_factors(V: Array, depth: int, rank: int) -> tuple[Array, Array, Array]:
    # The K by K eigenproblem is several times faster than the SVD, and is accurate down to
    # singular values far under DEAD_DIRECTION.
    squares, P, _ = lapack.dsyevd(V @ V.T)
    squares = np.maximum(squares[::-1], TINY)
    r = min(int((squares >= DEAD_DIRECTION**2 * squares[0]).sum()), rank, V.shape[1])
    S, P = np.sqrt(squares[:r]), P[:, ::-1][:, :r]
    T = S ** (1 / (depth - 1))
    return P * T, T, (P * (T / S)).T @ V


def _ratio(top: Array, bottom: Array) -> Array:
    limit = LARGEST_RESCALING**4
    return np.asarray(np.minimum(np.maximum((top + TINY) / (bottom + TINY), 1 / limit), limit))


def units(z: Array, softness: float | Array) -> tuple[Array, Array]:
    """`activate` with a root that is never 0, so that it can be a divisor. It overwrites z."""
    return activate(z, softness**2 + TINY)


#: "converged": the last steps gained less than the tolerance.
#: "stalled": no step lowered the objective, as happens at a kink or at the limit of round-off.
#: "out of steps": the solver took every step that it was allowed, as Adam always does.
StopReason: TypeAlias = Literal["converged", "stalled", "out of steps"]


@dataclass(frozen=True)
class SolverResult:
    """Trained layers, and why the solver stopped."""

    layers: Layers
    reason: StopReason
    #: The final objective. It is NaN from Adam, which never evaluates it on the whole sample.
    objective: float = nan
