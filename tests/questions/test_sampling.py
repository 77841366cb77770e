"""Particles and importance sampling, against densities and chances that are known exactly."""

import numpy as np
import pytest
from scipy import stats

from fewdim._sampling.designs import normal_scores, sobol
from fewdim._sampling.particles import (
    Particles,
    differential_evolution,
    fitted_crank_nicolson,
    r_hat,
)
from fewdim._sampling.tails import Proposal

CHANCES = np.array([1e-2, 1e-4, 1e-6])


def tempered(log_likelihood):
    """Eight populations in the unit square."""
    rng, moves = np.random.default_rng(0), (fitted_crank_nicolson, differential_evolution)
    U = rng.random((2048, 2))
    particles = Particles(U, log_likelihood, rng, sweeps=12, moves=moves, populations=8)
    assert list(particles.anneal(lambda measured, t: t * measured))[-1] == 1
    return particles


def test_two_narrow_modes_keep_their_weights():
    def log_likelihood(U):
        left, right = (stats.norm.logpdf(U, centre, 0.002).sum(axis=1) for centre in (0.2, 0.7))
        return np.logaddexp(left, np.log(3) + right)

    particles = tempered(log_likelihood)
    assert (particles.U[:, 0] > 0.5).mean() == pytest.approx(0.75, abs=0.06)
    assert r_hat(particles.U.reshape(8, -1, 2)).max() < 1.05
    assert np.exp(particles.log_evidence) == pytest.approx(4, rel=0.2)


def test_a_thin_ring_is_covered_evenly():
    U = tempered(lambda U: stats.norm.logpdf(np.hypot(*(U - 0.5).T), 0.3, 0.002)).U - 0.5
    np.testing.assert_allclose(U.std(axis=0), 0.3 / 2**0.5, rtol=0.05)
    assert np.hypot(*U.T).std() == pytest.approx(0.002, rel=0.1)


def test_a_narrowing_band_finds_a_far_limit_and_its_chance():
    rng = np.random.default_rng(0)
    particles = Particles(
        sobol(1024, 9, rng), lambda U: normal_scores(U).sum(axis=1) / 3, rng, sweeps=4
    )
    list(particles.anneal(lambda y, t: -np.square((y - 4) / (10 * 0.01**t)) / 2))
    assert particles.measured.mean() == pytest.approx(4 / 1.01, abs=0.03)
    assert particles.log_evidence == pytest.approx(np.log(0.1) - 8 / 1.01, abs=0.5)


@pytest.mark.parametrize(
    ("f", "limits"),
    [
        (lambda U: abs(normal_scores(U).sum(axis=1)) / 30**0.5, stats.norm.isf(CHANCES / 2)),
        (lambda U: -np.square(normal_scores(U[:, :2])).sum(axis=1), -stats.chi2.ppf(CHANCES, 2)),
    ],
    ids=["two opposite regions", "a small island"],
)
def test_small_chances_among_many_inputs(f, limits):
    rng = np.random.default_rng(0)
    U, weights = Proposal(f, sobol(512, 30, rng), rng).sample(8192, rng)
    np.testing.assert_allclose(weights @ (f(U)[:, None] > limits) / len(U), CHANCES, rtol=0.2)


def test_a_constant_has_no_tail_to_climb():
    rng = np.random.default_rng(0)
    proposal = Proposal(lambda U: np.ones(len(U)), sobol(512, 2, rng), rng)
    assert proposal.sample(1024, rng)[1].mean() == pytest.approx(1, abs=0.05)
