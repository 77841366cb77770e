"""Importance sampling against chances that are known exactly."""

import numpy as np
import pytest
from scipy import stats

from fewdim._sampling.tails import PARTICLES, Proposal, normal_sobol

CHANCES = np.array([1e-2, 1e-4, 1e-6])


@pytest.mark.parametrize(
    ("f", "limits"),
    [
        (lambda Z: abs(Z.sum(axis=1)) / 30**0.5, stats.norm.isf(CHANCES / 2)),
        (lambda Z: -np.square(Z[:, :2]).sum(axis=1), -stats.chi2.ppf(CHANCES, 2)),
    ],
    ids=["two opposite regions", "a small island"],
)
def test_small_chances_among_many_inputs(f, limits):
    rng = np.random.default_rng(0)
    Z, weights = Proposal(f, normal_sobol(PARTICLES, 30, rng), rng).sample(8192, rng)
    np.testing.assert_allclose(weights @ (f(Z)[:, None] > limits) / len(Z), CHANCES, rtol=0.2)


def test_a_constant_has_no_tail_to_climb():
    rng = np.random.default_rng(0)
    proposal = Proposal(lambda Z: np.ones(len(Z)), normal_sobol(PARTICLES, 2, rng), rng)
    assert proposal.sample(1024, rng)[1].mean() == pytest.approx(1, abs=0.05)
