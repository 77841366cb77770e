"""Kernels, conditioning and the evidence, judged by plain formulas and by finite differences."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import kernels as peer

from fewdim._gp.evidence import Evidence
from fewdim._gp.kernels import ArcCosine, Cauchy, Linear, Matern, SquaredExponential
from fewdim._gp.process import Covariance, Process

COMPOSED = Matern("a") * Linear("b") + Cauchy("a") + Linear("b")
KERNELS = [Cauchy("a"), Matern("a"), SquaredExponential("a"), ArcCosine("a"), Linear("a"), COMPOSED]


def points(n, seed):
    rng = np.random.default_rng(seed)
    return {"a": rng.normal(size=(n, 3)), "b": rng.normal(size=(n, 2))}


P, Q = points(12, 0), points(5, 1)
K, Y = COMPOSED(P, P), np.random.default_rng(2).normal(size=(12, 2))


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (Matern("a"), peer.Matern(nu=2.5)),
        (SquaredExponential("a"), peer.RBF()),
        (Cauchy("a"), peer.RationalQuadratic(0.5**0.5, alpha=1)),
        (Linear("a") * Matern("a") + Linear("a"), peer.DotProduct(0) * (peer.Matern(nu=2.5) + 1)),
    ],
)
def test_a_kernel_is_scikit_learns(kernel, reference):
    assert kernel(P, Q) == pytest.approx(reference(P["a"], Q["a"]))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_has_its_diagonal_and_its_derivative(kernel):
    assert kernel.diagonal(P) == pytest.approx(kernel(P, P).diagonal())
    G = np.random.default_rng(3).normal(size=(12, 5))
    for part, gradient in kernel.linearize(P, Q)[1](G).items():

        def total(flat, part=part):
            return np.vdot(G, kernel(P | {part: flat.reshape(12, -1)}, Q))

        assert gradient.ravel() == pytest.approx(approx_fprime(P[part].ravel(), total), abs=1e-5)


def test_a_process_is_the_conditional_normal():
    process, gain = Process(COMPOSED, P, 0.1, Y[:, 0]), COMPOSED(Q, P) @ inverse(0.1)
    found, covariance = process.predict(Q), COMPOSED(Q, Q) - gain @ COMPOSED(P, Q)
    assert found.mean == pytest.approx(gain @ Y[:, 0])
    assert found.variance == pytest.approx(covariance.diagonal())
    assert process.covariance(found, found.take([1, 3])) == pytest.approx(covariance[:, [1, 3]])


def inverse(noise):
    return np.linalg.inv(K + noise * np.eye(len(K)))


def test_pending_values_change_the_variance_alone():
    known = {part: values[:9] for part, values in P.items()}
    found = Process(COMPOSED, P, 0.1, np.r_[Y[:9, 0], [np.nan] * 3]).predict(Q)
    assert found.mean == pytest.approx(Process(COMPOSED, known, 0.1, Y[:9, 0]).predict(Q).mean)
    assert found.variance == pytest.approx(Process(COMPOSED, P, 0.1, Y[:, 0]).predict(Q).variance)


def test_the_slopes_are_those_of_the_mean_and_the_variance():
    process, point = Process(COMPOSED, P, 0.1, Y[:, 0]), points(1, 4)
    for part, slopes in process.with_slopes(point)[2].items():

        def both(x, part=part):
            return np.concatenate(process.predict(point | {part: x[None]})[1:3])

        assert slopes == pytest.approx(approx_fprime(point[part][0], both), abs=1e-5)


def test_draws_are_correlated_as_the_process_is():
    kernel, rng = Matern("a"), np.random.default_rng(0)
    process, near = Process(kernel, P, 0.05), {"a": Q["a"] / 3}
    draws = process.standard_draws(kernel.random_features(3, 1000, rng), near, 2000, rng)
    found = process.predict(near)
    correlation = process.covariance(found, found) / np.outer(*[found.variance**0.5] * 2)
    assert np.cov(draws) == pytest.approx(correlation, abs=0.12)


def test_leaving_one_out_is_refitting_without_it():
    covariance = Covariance(K, 0.1)
    errors, variances = covariance.leave_one_out(covariance.solve(Y))
    gain = np.linalg.solve(K[1:, 1:] + 0.1 * np.eye(11), K[0, 1:])
    assert errors[0] == pytest.approx(Y[0] - gain @ Y[1:])
    assert variances[0] == pytest.approx(K[0, 0] + 0.1 - gain @ K[0, 1:])


@pytest.mark.parametrize("fitted", [False, True])
def test_the_evidence_is_the_normal_density_at_the_best_level_and_scale(fitted):
    def density(level, scale):
        law = multivariate_normal(np.full(12, level), scale**2 * (K + 0.1 * np.eye(12)))
        return law.logpdf(Y.T).sum() + Y.size / 2 * np.log(2 * np.pi)

    def evidence(noise):
        return Evidence(K, noise, Y, fit_level=fitted, fit_scale=fitted)

    found = evidence(0.1)
    assert found.value + fitted * Y.size / 2 == pytest.approx(-density(found.level, found.scale))
    slopes = approx_fprime([found.level, found.scale], lambda x: density(*x))
    assert (abs(slopes).max() < 1e-4) == fitted
    by_noise = approx_fprime(np.full(12, 0.1), lambda noise: evidence(noise).value)
    assert found.by_covariance().diagonal() == pytest.approx(by_noise, abs=1e-5)


def test_a_covariance_that_is_not_definite_has_no_evidence():
    assert Evidence(K, -100.0, Y).value == np.inf
