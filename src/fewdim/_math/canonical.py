"""The form of a network that depends on its function alone: distinct kinks and a linear part."""

from dataclasses import dataclass

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.factors import truncated_svd
from fewdim._math.network import Network

# Kinks that agree to this are one kink, and sums that cancel to this are zero. The cost jumps when
# two opposed kinks meet, so the value matters: it is kept just above accumulated rounding.
TOLERANCE = 1e-12

# Where a soft kink's slope is sampled, in widths from its centre: it rises about evenly between.
SOFT_KNOTS = np.array([-4.0, -1.5, -0.5, 0.0, 0.5, 1.5, 4.0])


@dataclass(frozen=True, eq=False)
class CanonicalForm:
    """``f(x) = sum_j c_j sqrt((u_j . x + beta_j)^2 + tau_j^2) / 2 + v . x + constant``.

    The J kinks are distinct, and no ``c_j`` is zero.

    Attributes
    ----------
    u : array of shape (J, d)
        Unit normals.
    beta, tau, c : arrays of shape (J,)
        Offsets, softnesses and weights.
    v : array of shape (d,)
        The linear part, or zero if that is round-off.
    e : array of shape (d,)
        The shortest ``2 v - sum_j t_j c_j u_j`` with each ``|t_j| <= 1``. Sharing a kink between
        its two orientations gives that much slope for nothing; the rest costs ``|e|``.
    """

    u: Array
    beta: Array
    tau: Array
    c: Array
    v: Array
    e: Array

    @property
    def rows(self) -> Array:
        """N, whose rows are ``c_j u_j``."""
        return np.asarray(self.c[:, None] * self.u)

    @property
    def rank(self) -> int:
        """The rank of f, which is that of N with e."""
        return len(truncated_svd(np.vstack([self.rows, self.e]))[1])

    def bends(self) -> Array:
        """Rows that any network equal to f must pay for: N itself, unless soft kinks overlap.

        Parallel soft kinks of opposite signs cancel in part. They become one row, whose length is
        the total variation of their slope over some knots, and so at most the true one.
        """
        soft = np.flatnonzero(self.tau)
        if not soft.size:
            return self.rows
        leaders, signs = _groups(self.u[soft], np.empty((len(soft), 0)))
        lengths = np.abs(self.c)
        for leader in np.flatnonzero(np.bincount(leaders) > 1):
            members = leaders == leader
            group = soft[members]
            if np.ptp(np.sign(self.c[group])):
                beta = signs[members] * self.beta[group]
                lengths[group] = 0
                lengths[group[0]] = _slope_variation(self.c[group], beta, self.tau[group])
        return np.asarray(lengths[:, None] * self.u)


def canonical_form(network: Network) -> CanonicalForm:
    """Merge the units that share a kink, by ``relu(z) = (|z| + z) / 2``."""
    if not isinstance(network, Network):
        raise ValueError(
            f"Expected a Network, but got {type(network).__name__}. Pass a fitted model's "
            "network_, or a PyTorch network's to_network()."
        )
    if network.c.size != 1:
        raise ValueError(
            f"The cost is defined for one output, but this network has {network.c.size}. "
            "Take output j with Network(net.W, net.b, net.a[:, j], net.c[j])."
        )
    a, norms = network.a.ravel(), length(network.W)
    live = a * norms != 0
    a, norms = a[live], norms[live]
    u = network.W[live] / norms[:, None]
    beta, tau, weights = network.b[live] / norms, network.softness[live] / norms, a * norms

    leaders, signs = _groups(u, np.column_stack([beta, tau]))
    distinct, group = np.unique(leaders, return_inverse=True)
    u, beta, tau = u[distinct], beta[distinct], tau[distinct]
    # f's kinks have weights c, and its linear part is 2 v = slopes @ u.
    c, slopes, sizes = (
        np.bincount(group, terms, len(u)).astype(float)
        for terms in (weights, signs * weights, np.abs(weights))
    )
    c[np.abs(c) <= TOLERANCE * sizes] = 0
    slopes[np.abs(slopes) <= TOLERANCE * sizes] = 0
    kept, e = c != 0, _leftover(u, np.abs(c), slopes)
    v = slopes @ u / 2 * (length(slopes @ u) > TOLERANCE * np.abs(slopes).sum())
    return CanonicalForm(u[kept], beta[kept], tau[kept], c[kept], v, e)


def length(rows: Array) -> Array:
    """Euclidean norms along the last axis, safe for weights that decay has taken under 1e-160."""
    return np.asarray(np.hypot.reduce(rows, axis=-1, initial=0.0))


def _groups(u: Array, place: Array) -> tuple[Array, Array]:
    """For each kink, the index of the one that stands for it, and the sign between their normals.

    `place` holds no columns, to compare normals alone, or the offset and the softness.
    """
    # Equal kinks have nearly equal keys, so only neighbours in the keys' order are compared.
    probe = np.cos(np.arange(u.shape[1]))
    keys = np.abs(u @ probe + np.arcsinh(place[:, :1]).sum(axis=1))
    order = np.argsort(keys)
    reach = 2 * TOLERANCE * (len(probe) + 1)
    ends = np.searchsorted(keys[order], keys[order] + reach, side="right")
    leaders, signs = np.arange(len(u)), np.ones(len(u))
    for start in np.flatnonzero(ends > np.arange(len(u)) + 1):
        leader, near = order[start], order[start + 1 : ends[start]]
        if leaders[leader] != leader:
            continue
        sign = np.where(u[near] @ u[leader] < 0, -1.0, 1.0)[:, None]
        turned = np.hstack([sign * place[near, :1], place[near, 1:]])
        same = (np.abs(sign * u[near] - u[leader]) <= TOLERANCE).all(axis=1)
        same &= np.isclose(turned, place[leader], rtol=TOLERANCE, atol=0).all(axis=1)
        leaders[near[same]], signs[near[same]] = leader, sign[same, 0]
    return leaders, signs


def _leftover(u: Array, room: Array, slopes: Array) -> Array:
    """The shortest ``(slopes - t) @ u`` over ``|t_j| <= room_j``."""
    excess = slopes - np.clip(slopes, -room, room)
    if not excess.any():
        return np.zeros(u.shape[1])
    scale = np.abs(slopes).sum() + room.sum()
    e, rows = slopes @ u / scale, (room / scale)[room > 0, None] * u[room > 0]
    if len(rows):
        # Loaded only here: few networks need it, and it is slow to import.
        from scipy.optimize import lsq_linear

        t = lsq_linear(rows.T, e, (-1, 1), method="bvls", tol=1e-15, max_iter=20 * len(rows)).x
        e = e - np.clip(t, -1, 1) @ rows
    return np.asarray(scale * e) if length(e) > TOLERANCE else np.zeros_like(e)


def _slope_variation(c: Array, beta: Array, tau: Array) -> float:
    """How far the slope of ``sum_j c_j sqrt((s + beta_j)^2 + tau_j^2) / 2`` travels, from below."""
    knots = np.sort(SOFT_KNOTS[:, None] * tau - beta, axis=None)
    slopes = [np.array([-c.sum()])]
    for block in row_blocks(len(knots), len(c)):
        z = knots[block, None] + beta
        slopes.append(z / np.hypot(z, tau) @ c)
    return float(np.abs(np.diff(np.concatenate([*slopes, [c.sum()]]))).sum() / 2)
