"""Averages over the hyperparameters of a Gaussian process on a few rows, by Metropolis steps."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from fewdim._math.arrays import Array
from fewdim._solvers.stopping import check_stop

# The range of each amplitude's prior, which is uniform in its logarithm, and that of the noise's.
AMPLITUDES, NOISES = (1e-3, 3.0), (1e-4, 0.3)
# The chains that run side by side, and the rows that their evidence sees.
CHAINS, EVIDENCE_ROWS = 16, 60
# The steps for the amplitudes, and for the metric. After each of the third number of steps the
# chains are resampled toward the likeliest, which replaces a long burn-in.
AMPLITUDE_STEPS, METRIC_STEPS, RESAMPLING = 24, 60, 6
# The prior's typical inverse length scale, and the range of the size of a step of the metric.
METRIC_SIZE, STEP_SIZES = 1.0, (0.03, 0.35)
# A logarithm's step is this many times as long.
LOG_STEP = 4.0
# Borders a covariance, and exceeds any quadratic form in it.
HUGE = 1e30


def averaged_weights(
    features: list[Array], y: Array, weights: Array, ranges: Array, rng: np.random.Generator
) -> list[Array]:
    """Each group's posterior mean weights, averaged over amplitudes s within `ranges` (groups, 2).

    The covariance of the centred y is ``sum_g s_g^2 P_g P_g^T + s_noise^2 I``.
    """
    root = np.sqrt(len(y) * weights)
    P, y = [root[:, None] * (F - weights @ F) for F in features], root * (y - weights @ y)
    some = np.linspace(0, len(y) - 1, min(len(y), EVIDENCE_ROWS)).astype(np.intp)
    level = np.outer(root[some], root[some])  # takes up the direction that centring has emptied
    grams = np.array([*(F[some] @ F[some].T for F in P), np.eye(len(some))])
    low, high = np.log(np.r_[ranges, [NOISES]]).T

    def covariances(logs: Array) -> Array:
        return np.asarray(np.tensordot(np.exp(2 * logs), grams, 1) + level)

    def redrawn(logs: Array) -> Array:
        return np.where(
            rng.random(logs.shape) < 2 / len(low), rng.uniform(low, high, logs.shape), logs
        )

    starts = rng.uniform(low, high, (4 * CHAINS, len(low)))
    logs = _draws(
        lambda s: _evidence(covariances(s), y[some]), starts, redrawn, AMPLITUDE_STEPS, rng
    )
    if len(some) < len(y):  # so many rows leave little doubt, and are solved in the features
        *scales, noise = np.exp(np.median(logs, axis=0))
        sizes = [F.shape[1] for F in P]
        S = np.hstack(P) * np.repeat(scales, sizes)
        w = np.linalg.solve(S.T @ S + noise**2 * np.eye(len(S.T)), y @ S)
        return np.split(w * np.repeat(scales, sizes), np.cumsum(sizes)[:-1])
    pulls = np.linalg.solve(covariances(logs), y[None, :, None])[..., 0]
    return [own @ pulls @ F / CHAINS for own, F in zip(np.exp(2 * logs.T), P, strict=False)]


def learned_metric(Z: Array, F: Array, y: Array, rng: np.random.Generator) -> Array:
    """M (r, r), the root of the posterior mean of ``M^T M``, for indices Z (n, r) and features F.

    The covariance is ``s^2 exp(-|M (z - z')|^2 / 2) + F F^T + 1 + noise^2 I``.
    """
    (n, r), fixed = Z.shape, 1 + F @ F.T
    low, high = np.log(np.array([AMPLITUDES, NOISES])).T
    entry = METRIC_SIZE * (2 / r) ** 0.5
    scales: Array = np.r_[LOG_STEP, LOG_STEP, [r**-0.5] * r**2]

    def log_posterior(states: Array) -> Array:
        U, squares = Z @ states[:, 2:].reshape(-1, r, r), np.exp(2 * states[:, :2, None])
        halves = np.square(U).sum(axis=2) / 2
        K = np.exp(U @ U.mT - halves[:, None] - halves[:, :, None])
        K = squares[:, :1] * K + fixed + squares[:, 1:] * np.eye(n)
        return np.asarray(_evidence(K, y) - np.square(states[:, 2:] / entry).sum(axis=1) / 2)

    def moved(states: Array) -> Array:
        least, most = np.log(STEP_SIZES)
        sizes = np.exp(rng.uniform(least, most, (len(states), 1)))
        states = states + sizes * rng.normal(size=states.shape) * scales
        states[:, :2] = states[:, :2].clip(low, high)
        return np.asarray(states)

    starts = np.c_[
        rng.uniform(low, high, (4 * CHAINS, 2)), rng.normal(0, entry / 2, (4 * CHAINS, r * r))
    ]
    M = _draws(log_posterior, starts, moved, METRIC_STEPS, rng)[:, 2:].reshape(-1, r, r)
    return np.asarray(np.linalg.qr(np.concatenate(M.mT) / CHAINS**0.5, mode="r"))


def _draws(
    log_density: Callable[[Array], Array],
    states: Array,
    propose: Callable[[Array], Array],
    steps: int,
    rng: np.random.Generator,
) -> Array:
    """(CHAINS, parameters), from any number of starting `states` and a symmetric proposal."""
    values = log_density(states)
    for step in range(steps):
        if step % RESAMPLING == 0:
            check_stop()
            kept = rng.choice(len(states), CHAINS, p=softmax(values / 2))
            states, values = states[kept], values[kept]
        tried = log_density(trials := propose(states))
        taken = np.log(rng.random(CHAINS)) < tried - values
        states[taken], values[taken] = trials[taken], tried[taken]
    return states


def _evidence(K: Array, y: Array) -> Array:
    """The log evidence of each covariance (count, n, n). Bordered by y, its factor whitens y."""
    bordered = np.empty((len(K), len(y) + 1, len(y) + 1))
    bordered[:, :-1, :-1], bordered[:, -1, -1] = K, HUGE
    bordered[:, -1, :-1] = bordered[:, :-1, -1] = y
    L = np.linalg.cholesky(bordered)
    half_determinant = np.log(np.einsum("bii->bi", L)[:, :-1]).sum(axis=1)
    return np.asarray(-np.square(L[:, -1, :-1]).sum(axis=1) / 2 - half_determinant)
