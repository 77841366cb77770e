"""The poster's lemma and theorems, as numbers that you can compute for a network.

The poster is "Linear Layers Promote Learning Single-/Multiple-Index Models", by Parkinson, Ongie
and Willett. Throughout, L is `depth`, ``R_L`` is `fewdim.representation_cost`, and ``sigma_k`` are
the singular values of an `ActiveSubspace`. The explicit constants, the ``sharp`` variants and
`spectrum_bound` are fewdim's own derivations, not the poster's.
"""

from typing import NamedTuple

import numpy as np

from fewdim._math.arrays import Array, checked_integer
from fewdim._math.cost import (
    balanced_factors,
    canonical_form,
    checked_depth,
    form_cost,
    layer_cost,
    representation_cost,
)
from fewdim._math.network import Network
from fewdim._math.subspace import ROUND_OFF, ActiveSubspace

__all__ = [
    "balanced_factors",
    "decay_bound",
    "depth_threshold",
    "function_rank",
    "layer_cost",
    "rank_inequality",
    "spectrum_bound",
    "variation_inequality",
]


class _Sides(NamedTuple):
    """The two ends of an inequality: ``left <= right``."""

    left: float
    right: float


def function_rank(network: Network) -> int:
    """The rank of the network's function on all of R^d, with no sample.

    It is lower than the rank of the weights where units cancel.
    """
    return canonical_form(network).rank


def rank_inequality(network: Network, depth: int) -> _Sides:
    """The outer sides of (6): ``R_2^(2/L) <= R_L <= rank(f)^((L-2)/L) R_2^(2/L)``.

    Returns
    -------
    sides
        A pair, with the fields ``left`` and ``right``. `representation_cost` lies between them.
    """
    L, form = checked_depth(depth), canonical_form(network)
    shallow = form_cost(form, 2)
    return _Sides(shallow.lower ** (2 / L), form.rank ** ((L - 2) / L) * shallow.upper ** (2 / L))


def variation_inequality(
    network: Network, subspace: ActiveSubspace, depth: int, *, sharp: bool = False
) -> _Sides:
    """Both sides of (7): ``MV(f; rho, 2/(L-1)) <= R_L^(L/2)``.

    Parameters
    ----------
    network : Network
    subspace : ActiveSubspace
        The network's own, under any distribution rho. A sample will do, with no allowance for
        chance, if none of its points lies on a kink.
    depth : int
    sharp : bool, default=False
        Use the order ``2/L``. That makes the left side larger, and the inequality still holds.

    Returns
    -------
    sides
        A pair, with the fields ``left`` and ``right``. The right uses the upper bound on ``R_L``.
    """
    L, cost = checked_depth(depth), representation_cost(network, depth).upper
    _check_inputs(network, subspace)
    return _Sides(subspace.mixed_variation(2 / (L if sharp else L - 1)), float(_power(cost, L / 2)))


def depth_threshold(low: Network, high: ActiveSubspace, *, sharp: bool = False) -> float:
    """Theorem 1's ``L_0``: at every depth above it, the function of lower rank costs less.

    With r and ``A = R_2`` from `low`, and the rank m and the sigma of `high`,
    ``L_0 = 1 + 2 log(A / (sqrt(r) sigma_m)) / log(m / r)``. That depth is enough; the costs may
    cross sooner.

    Parameters
    ----------
    low : Network
        The function of lower rank.
    high : ActiveSubspace
        That of the other function, under any distribution that shows its higher rank.
    sharp : bool, default=False
        Give the least ``2 log(A / (r g_j)) / log(j / r)`` over ``r < j <= m``, where ``g_j`` is the
        geometric mean of the first j singular values.

    Returns
    -------
    float
        It may be under 2, and then `low` is cheaper at every depth.
    """
    form = canonical_form(low)
    _check_inputs(low, high)
    r, m = form.rank, high.rank(ROUND_OFF)
    if r >= m:
        raise ValueError(f"The theorem needs low's rank, {r}, to be under high's, {m}.")
    if r == 0:  # a constant costs nothing
        return 1.0
    log_A, log_sigma = np.log(form_cost(form, 2).upper), np.log(high.singular_values[:m])
    if not sharp:
        return float(1 + 2 * (log_A - np.log(r) / 2 - log_sigma[-1]) / np.log(m / r))
    j = np.arange(r + 1, m + 1)
    log_g = np.cumsum(log_sigma)[r:] / j
    return float((2 * (log_A - np.log(r) - log_g) / np.log(j / r)).min())


def decay_bound(
    shallow_cost: float, s: int, k: int, depth: int, *, C: float = 1.0, sharp: bool = False
) -> float:
    """Theorem 2 with its constant: ``sigma_{s+k} <= A (s/(s+k))^((L-1)/2) C^(L/2) / sqrt(s)``.

    It holds, under any distribution, for a fit within a factor C of the least ``MSE + eta R_L``,
    and for an interpolant within a factor C of the least ``R_L``.

    Parameters
    ----------
    shallow_cost : float
        A: at least the ``R_2`` of some function of rank at most s that interpolates the data.
    s, k : int
        From 1 and from 0.
    depth : int
    C : float, default=1
        From 1. A fit does not reveal it, since it compares with the global minimum. The bound also
        holds with ``max(1, R_L(fit) / (s^((L-2)/L) A^(2/L)))`` in its place. It falls with depth
        only if ``C < (s + k) / s``.
    sharp : bool, default=False
        Give a bound that is smaller by the factor ``sqrt(s + k)``.
    """
    L, s, k = checked_depth(depth), checked_integer(s, "s", 1), checked_integer(k, "k", 0)
    if not 0 <= shallow_cost < np.inf:
        raise ValueError(f"shallow_cost must be finite and not negative, but is {shallow_cost!r}.")
    if not 1 <= C < np.inf:
        raise ValueError(f"C must be finite and at least 1, but is {C!r}.")
    if shallow_cost == 0:
        return 0.0
    bound = shallow_cost / s * _power(C * s / (s + k), L / 2)
    return float(bound if sharp else bound * np.sqrt(s + k))


def spectrum_bound(network: Network, depth: int) -> Array:
    """``sigma_j <= (R_L / j)^(L/2)``, for any network under any distribution.

    Unlike Theorem 2, it assumes nothing about how well the network was trained.

    Returns
    -------
    array of shape (d,)
        The bounds for ``j = 1, ..., d``.
    """
    cost = representation_cost(network, depth).upper
    return _power(cost / np.arange(1, network.W.shape[1] + 1), depth / 2)


def _power(base: float | Array, exponent: float) -> Array:
    """A power that is infinite where it overflows, which is still a true upper bound."""
    with np.errstate(over="ignore"):
        return np.asarray(np.power(base, exponent))


def _check_inputs(network: Network, subspace: ActiveSubspace) -> None:
    if not isinstance(subspace, ActiveSubspace):
        raise ValueError(
            f"Expected an ActiveSubspace, but got {type(subspace).__name__}. "
            "Make one with ActiveSubspace.from_network or .from_gaussian."
        )
    if len(subspace.basis) != network.W.shape[1]:
        raise ValueError(
            f"The network has {network.W.shape[1]} inputs, "
            f"but the subspace has {len(subspace.basis)}."
        )
