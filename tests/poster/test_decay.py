"""Theorem 2 on fitted networks."""

import numpy as np
import pytest

from fewdim import ActiveSubspace, Network, representation_cost
from fewdim._poster.objective import minimise_objective
from fewdim.theory import decay_bound, spectrum_bound

D = 5
INTERPOLATING, REGULARISED = 1e-6, 1e-2


def decays_with_depth(s, eta, seed):
    """Check the bounds, which hold for any network, and say whether the fits found the minimum."""
    rng = np.random.default_rng(seed)
    V = np.linalg.qr(rng.normal(size=(D, s)))[0]
    teacher = Network(np.r_[V.T, -V.T], np.full(2 * s, -0.3), np.ones(2 * s), 0)
    X = rng.normal(size=(15 * s, D))
    y, A = teacher.predict(X), representation_cost(teacher, 2).upper

    tails, good = [], []
    for L in (2, 4, 8):
        fit = minimise_objective(X, y, depth=L, alpha=eta, width=12, seed=seed)
        # The true C needs the global minimum. This observed one must be near 1 to say anything.
        C = max(1, representation_cost(fit, L).upper / (s ** ((L - 2) / L) * A ** (2 / L)))
        sigma = ActiveSubspace.from_gaussian(fit, np.zeros(D), np.eye(D)).singular_values
        for k in range(D - s + 1):
            plain, sharp = (decay_bound(A, s, k, L, C=C, sharp=flag) for flag in (False, True))
            assert sigma[s + k - 1] <= sharp <= plain
        assert (sigma <= spectrum_bound(fit, L)).all()
        close = eta != INTERPOLATING or np.abs(fit.predict(X) - y).max() < 1e-3
        good.append(close and C < 1.1 and sigma[s - 1] > 0.3)
        tails.append(sigma[s])
    return all(good) and tails[0] > 0.01 and tails[-1] < tails[0] / 100


@pytest.mark.parametrize("eta", [INTERPOLATING, REGULARISED])
def test_singular_values_past_the_teachers_rank_decay_with_depth(eta):
    outcomes = [decays_with_depth(s, eta, seed) for s in (1, 2) for seed in range(3)]
    assert sum(outcomes) >= 4
