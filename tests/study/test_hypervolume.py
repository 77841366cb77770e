"""The search's mathematics for several goals, judged by sampling and by finite differences."""

import moocore
import numpy as np
import pytest
from scipy.optimize import approx_fprime

from fewdim import Space
from fewdim._design.optimiser.acquisition import ExpectedImprovement, Factor
from fewdim._design.optimiser.fitting import Fitting
from fewdim._design.optimiser.hypervolume import OpenRegion
from fewdim._design.optimiser.processes import Features, OutputProcess, Processes
from fewdim._design.optimiser.sharing import SharedDensity, fit_together
from fewdim._space.space import domain_of


def warps(k):
    """Processes of which only the outputs' scales matter."""
    return [
        OutputProcess(*[None] * 6, low=j, span=10.0**j, output_warp=(3, 0, -2, 7)[j])
        for j in range(k)
    ]


def gains(costs, front, reference, T):
    """The hypervolume that each warped row of T adds, in the outputs' own units."""
    front, (reference,), Y = (
        np.column_stack([cost.unwarped(t) for cost, t in zip(costs, rows.T, strict=True)])
        for rows in (front, reference[None], T)
    )
    volume = moocore.Hypervolume(ref=reference)
    return np.array([volume(np.vstack([front, y])) for y in Y]) - volume(front)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_a_sure_run_gains_its_own_volume_even_among_ties(k):
    rng, reference = np.random.default_rng(k), np.full(k, 0.9)
    costs = [cost._replace(output_warp=0) for cost in warps(k)]
    front, T = rng.dirichlet(np.ones(k), 30).round(1), rng.uniform(-0.1, 0.6, (50, k))
    found = OpenRegion(costs, front, reference).log_gain(T, np.full_like(T, 1e-9))
    assert np.exp(found) == pytest.approx(gains(costs, front, reference, T), abs=1e-7)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_expected_gain_is_the_mean_of_sampled_ones(k):
    rng, reference = np.random.default_rng(k), np.full(k, 1.1)
    front, mean, deviation = rng.dirichlet(np.ones(k), 8), np.full(k, 0.9 / k), np.full(k, 0.15)
    sampled = gains(warps(k), front, reference, rng.normal(mean, deviation, (8000, k)))
    found = OpenRegion(warps(k), front, reference).log_gain(mean[None], deviation[None])
    assert np.exp(found[0]) == pytest.approx(sampled.mean(), rel=0.06)


def test_a_hopeless_run_still_has_a_slope_towards_the_front():
    region = OpenRegion(warps(2), np.array([[0.2, 0.5], [0.5, 0.2]]), np.ones(2))
    value, by_mean, by_deviation = region.with_slopes(np.array([0.9, 0.6]), np.full(2, 1e-4))
    assert -np.inf < value < -1e6 and by_mean[1] < 0 < by_deviation[1]


def problem(d, n, seed, shared=True):
    """Two outputs of two directions each, and the search for their processes on n of the runs."""
    rng = np.random.default_rng(seed)
    U = rng.random((n + 200, d))
    Z = (2 * U - 1) @ np.linalg.qr(rng.normal(size=(d, 4)))[0]
    (a, b), (c, e) = Z.T[:2], Z.T[:2] if shared else Z.T[2:]
    Y = np.c_[np.hypot(a - 0.5, b + 0.3), np.sin(2 * c) * e + e**2]
    features = Features.of(domain_of(Space({f"x{j}": (-1, 1) for j in range(d)})), U)
    return features, U, Y, [Fitting.of(features, U[:n], y, y.min()) for y in Y[:n].T]


def test_the_joint_evidence_has_its_gradient():
    fittings = problem(5, 15, 0)[-1]
    density = SharedDensity(fittings)
    x = np.concatenate([*(f.start[: density.own] for f in fittings), np.zeros(2 * 4 * 5 + 5 * 5)])
    x += np.random.default_rng(0).normal(0, 0.3, len(x))
    assert density(x)[1] == pytest.approx(approx_fprime(x, lambda at: density(at)[0]), abs=2e-3)


def test_the_acquisition_has_its_slope():
    features, U, _, fittings = problem(4, 15, 0)
    costs = [fitting.process(1) for fitting in fittings]
    region = OpenRegion(costs, np.array([[0.2, 0.5], [0.5, 0.2]]), np.ones(2))
    gain = ExpectedImprovement(Processes(features, U[:15], costs), [Factor(1, -1, 0.3)], region, 2)
    value, slope = gain.with_slope(U[-1])
    assert value == pytest.approx(gain(U[-1:])[0])
    assert slope == pytest.approx(approx_fprime(U[-1], lambda u: gain(u[None])[0]), rel=1e-3)


@pytest.mark.parametrize(("shared", "most"), [(True, 0.7), (False, 1.3)])
def test_fitting_together_pays_if_directions_are_shared_and_else_costs_little(shared, most):
    def error(features, U, Y, costs):
        mean = Processes(features, U[:45], costs).posterior(U[45:]).mean
        return [
            abs(c.unwarped(t) - y).mean() for c, t, y in zip(costs, mean.T, Y[45:].T, strict=True)
        ]

    ratios = []
    for seed in range(4):
        *data, fittings = problem(10, 45, seed, shared)
        alone = error(*data, [fitting.process(80) for fitting in fittings])
        ratios.append(np.divide(error(*data, fit_together(fittings, 80)), alone))
    assert np.exp(np.log(ratios).mean()) < most
