"""The representation cost of a network's function."""

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.canonical import TOLERANCE, CanonicalForm, canonical_form, length
from fewdim._math.factors import checked_depth, truncated_svd
from fewdim._math.network import Network
from fewdim._math.rescaling import Bounds, least_cost


def representation_cost(network: Network, depth: int) -> Bounds:
    """Certified bounds on ``R_L(f)``: the least cost of any network of depth L equal to f.

    This is the poster's equation (4), for the function f that `network` computes on all of R^d.
    The bounds agree to about 12 digits unless units with opposite signs of ``a`` share a
    hyperplane, and for ReLU units they always agree at depth 2.

    Parameters
    ----------
    network : Network
        With one output.
    depth : int
        The poster's L, from 2.

    Returns
    -------
    bounds
        A pair, with the fields ``lower`` and ``upper``.

    Notes
    -----
    The cost jumps where units cancel or the rank falls. Hyperplanes that agree to 1e-12 count as
    one, and directions of the weights at the level of float64 rounding count as absent.
    Rounding in float32 weights is far above that level, so at great depth it counts as rank. If f
    need only be matched on a bounded region, only ``upper`` holds. The time grows quickly with the
    number of inputs.

    A soft unit is an average of infinitely many parallel ReLUs, which costs what one sharp unit
    does. For a network with soft kinks, the bounds are on that cost at unlimited width. They also
    part when soft units of opposite signs are parallel, since those cancel in part.

    Examples
    --------
    >>> network = Network(W=[[1, 0], [0, 8]], b=[0, 0], a=[1, 1], c=0)
    >>> round(representation_cost(network, depth=3).upper, 9)
    5.0
    """
    return form_cost(canonical_form(network), checked_depth(depth))


def form_cost(form: CanonicalForm, depth: int) -> Bounds:
    """``max(Phi_L(N) + |e'|^(2/L), R_2^(2/L)) <= R_L <= Phi_L(N with the row e)``.

    Here ``R_2 = sum_j |c_j| + |e|``, and e' is the part of e outside the span of N. Any network
    equal to f has N's rows, and others that carry e'. Its matrix is block triangular, so by Weyl's
    inequality it costs at least what the two diagonal blocks do.
    """
    N, bends, e = form.rows, form.bends(), form.e
    upper = least_cost(np.vstack([N, e]), depth)
    if not e.any() and not form.tau.any():
        return upper
    by_blocks = least_cost(bends, depth).lower + _length_outside(e, N) ** (2 / depth)
    by_lemma = max(_shallow_bound(bends, form.v, along) for along in (e, form.v)) ** (2 / depth)
    return Bounds(min(max(by_blocks, by_lemma), upper.upper), upper.upper)


def _length_outside(e: Array, N: Array) -> float:
    """The length of the part of e outside the span of N's rows, or 0 if that is round-off."""
    span = truncated_svd(N)[2]
    outside = float(length(e - span @ e @ span))
    return outside if outside > TOLERANCE * (length(N).sum() + length(e)) else 0.0


def _shallow_bound(bends: Array, v: Array, along: Array) -> float:
    """``R_2 >= 2 v . z + sum_j (|N_j| - |N_j . z|)`` for any ``|z| <= 1``, here the unit `along`.

    It is tight along e, and it holds whether or not the search for e converged.
    """
    z = along / length(along) if along.any() else along
    return max(0.0, float(2 * v @ z + (length(bends) - np.abs(bends @ z)).sum()))
