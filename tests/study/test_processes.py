"""The search's Gaussian processes, judged by plain formulas and by finite differences."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from fewdim import Space, subspace_distance
from fewdim._design.failures import classify, success_chance
from fewdim._design.optimiser.acquisition import ExpectedImprovement, Factor
from fewdim._design.optimiser.fitting import HyperparameterDensity, Scalars, fit
from fewdim._design.optimiser.processes import Features, Processes, warp
from fewdim._design.policy import History
from fewdim._space.space import domain_of

DOMAIN = domain_of(Space({"a": (1, 30), "c": ["p", "q", "r"], "b": (-1, 1), "e": (2, 5)}))
FEATURES = Features.of(DOMAIN, np.zeros((0, 4)))
U = DOMAIN.sample(25, np.random.default_rng(0))
Z = (np.sin(4 * U[:, 0] + 2 * U[:, 2]) + U[:, 1] + 1) / 3
DENSITY = HyperparameterDensity(FEATURES, U, Z, Z.min())


def hyperparameters(seed):
    metric = np.random.default_rng(seed).normal(0, 0.5, (1 + DENSITY.rank) * DENSITY.D)
    return np.r_[Scalars(-5, -3, 1.5, 0.6, -1, -0.7), metric]


def processes():
    return [DENSITY.solve(hyperparameters(seed)).process for seed in (0, 1)]


def test_a_full_warp_is_the_logarithm():
    z = np.linspace(0, 1, 7)
    assert warp(z, np.log(30))[0] == pytest.approx(np.log(1 + 29 * z) / np.log(30))
    assert warp(z, 0)[0] == pytest.approx(z)


def test_the_evidence_has_its_gradient():
    theta = hyperparameters(0)
    differences = approx_fprime(theta, lambda at: DENSITY(at)[0], 1e-6)
    assert DENSITY(theta)[1] == pytest.approx(differences, abs=2e-3)


def test_predictions_are_those_of_the_conditional_normal():
    new, n = DOMAIN.sample(6, np.random.default_rng(1)), len(U)
    found, both = Processes(FEATURES, U, processes()).posterior(new), np.vstack([U, new])
    for process, mean, deviation in zip(processes(), found.mean.T, found.deviation.T, strict=True):
        projected = FEATURES(both, process.input_warp)[0] @ process.projection.T
        T = FEATURES.polynomials(both)[..., 1:]
        K = 1 / (1 + cdist(projected, projected, "sqeuclidean"))
        K += np.einsum("ijk,k,ljk->il", T, process.additive, T)
        gain = K[n:, :n] @ np.linalg.inv(K[:n, :n] + np.diag(process.noise))
        t = warp((Z - Z.min()) / np.ptp(Z), 1.5)[0]
        assert mean == pytest.approx(process.level + gain @ (t - process.level))
        variance = np.diag(K[n:, n:] - gain @ K[:n, n:])
        assert deviation**2 == pytest.approx(process.scale**2 * variance)


def test_a_pending_run_lowers_the_variance_and_leaves_the_mean():
    new = DOMAIN.sample(1, np.random.default_rng(1))
    before = Processes(FEATURES, U, processes()).posterior(new)
    after = Processes(FEATURES, np.vstack([U, new]), processes()).posterior(new)
    assert after[0] == pytest.approx(before[0]) and (after[1] < 0.7 * before[1]).all()


def test_the_acquisition_is_the_expected_gain_times_the_chance():
    both, u = Processes(FEATURES, U, processes()), np.array([[0.3, 0.5, 0.6, 0.2]])
    (goal, limit), (doubt, spread) = (part[0] for part in both.posterior(u)[:2])
    terms = [Factor(0, 1, goal - doubt, is_goal=True), Factor(1, -1, limit + spread, power=2)]
    density = stats.norm(goal, doubt).pdf
    gain = integrate.quad(lambda y: (goal - doubt - y) * density(y), goal - 9 * doubt, goal - doubt)
    assert ExpectedImprovement(both, terms)(u) == pytest.approx(
        np.log(gain[0] * stats.norm.sf(1) ** 2)
    )


@pytest.mark.parametrize("best", [0.6, -50, -1e5])
def test_the_acquisition_has_its_slope_even_far_in_the_tail(best):
    terms = [
        Factor(0, 1, best, inflation=1.5, is_goal=True),
        Factor(1, -1, 0.7, is_noisy=True, power=3),
    ]
    acquisition = ExpectedImprovement(Processes(FEATURES, U, processes()), terms)
    u, steps = np.array([0.3, 0.5, 0.6, 0.2]), 1e-5 * np.eye(4)[FEATURES.ordered]
    value, slope = acquisition.with_slope(u)
    assert value == pytest.approx(acquisition(u[None])[0])
    assert slope == pytest.approx((acquisition(u + steps) - acquisition(u - steps)) / 2e-5, 1e-4)


def test_a_fit_finds_an_oblique_direction():
    domain = domain_of(Space({f"x{j}": (-1, 1) for j in range(8)}))
    runs, v = domain.sample(50, np.random.default_rng(0)), np.linspace(1, 2, 8)[:, None] / 4
    y = np.sin(3 * (runs - 0.5) @ v)[:, 0]
    P = fit(Features.of(domain, runs), runs, y, y.min(), 60).projection
    assert subspace_distance(np.linalg.eigh(P.T @ P)[1][:, -1:], v) < 0.1


def test_the_chance_of_success_follows_a_boundary():
    runs, new = (DOMAIN.sample(80, np.random.default_rng(seed)) for seed in (0, 1))
    Y = np.where(runs[:, :1] + runs[:, 2:3] > 1.2, np.nan, 0)
    table = History(runs, Y, np.zeros(80, bool))
    chance, side = success_chance(table, DOMAIN, new), new[:, 0] + new[:, 2] - 1.2
    assert chance[side > 0.3].max() < 0.3 and chance[side < -0.3].min() > 0.8


def test_failures_by_chance_draw_no_sharp_boundary():
    runs = DOMAIN.sample(120, np.random.default_rng(0))
    assert classify(FEATURES, runs, np.random.default_rng(1).random(120) < 0.25).nugget == 1
