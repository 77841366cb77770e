"""Links that are linear in their coefficients, and quadratic surfaces."""

import numpy as np
import pytest

from fewdim._solvers import native
from fewdim._solvers.links import descent
from fewdim._solvers.links.families import Family, Shape
from fewdim._solvers.links.fit import LinkPlan, fit_link
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Sample
from fewdim._solvers.quadratic import fit_quadratic

FAMILIES = [
    Family(Shape.POLYNOMIAL, 1, 5),
    Family(Shape.POLYNOMIAL, 3, 3),
    Family(Shape.BOUNDED, 2, 4),
    Family(Shape.WAVE, 1, 2),
    Family(Shape.WAVE, 2),
    Family(Shape.KINKS, 2),
]


def sample_of(X, y, weights=None):
    n, d = X.shape
    dataset = Dataset(X, np.zeros(d), 1.0 * (np.ptp(X, axis=0) > 0), y[:, None], Squared())
    return Sample(dataset, np.arange(n), np.ones(n) if weights is None else weights)


def noisy_rows(rng, n=80, d=5):
    X = rng.normal(size=(n, d))
    y = np.sin(X[:, 0] + X[:, 1]) * X[:, 2] + 0.1 * rng.normal(size=n)
    return descent.Rows.of(sample_of(X, y, rng.uniform(1, 3, n)))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_slopes_of_the_terms_are_their_derivatives(family):
    Z, step = np.random.default_rng(0).normal(size=(family.rank, 9)), 1e-6
    for slopes, along in zip(family.terms(Z)[1], np.eye(family.rank)[:, :, None], strict=True):
        change = family.terms(Z + step * along)[0] - family.terms(Z - step * along)[0]
        np.testing.assert_allclose(slopes, change / (2 * step), atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_compiled_descent_ends_where_the_numpy_one_does(family, monkeypatch):
    if not native.solver:
        pytest.skip("this install has no compiled solver")
    rng = np.random.default_rng(1)
    rows, starts = noisy_rows(rng), rng.normal(size=(3, family.rank, 6)) / 2.5
    compiled = descent.descend(family, starts, rows, 0.05)
    monkeypatch.setattr(native, "solver", None)
    for ours, obvious in zip(compiled, descent.descend(family, starts, rows, 0.05), strict=True):
        np.testing.assert_allclose(ours, obvious, rtol=1e-5, atol=1e-6)
    first = [descent.Point(family, V, rows, 0.05).objective for V in starts]
    assert (compiled[1] < first).all()


def test_the_leave_one_out_error_is_near_that_of_refits():
    rng, family = np.random.default_rng(2), Family(Shape.POLYNOMIAL, 1, 2)
    X = rng.normal(size=(40, 4))
    y = (X @ [0.5, 0.5, -0.5, 0.5]) ** 2 + 0.05 * rng.normal(size=40)
    rows = descent.Rows.of(sample_of(X, y))
    link = descent.most_probable(family, np.array([[0.5, 0.5, -0.5, 0.5, 0]]), rows, 0.07)
    errors = []
    for i in range(40):
        others = descent.Rows.of(sample_of(np.delete(X, i, axis=0), np.delete(y, i)))
        refit = descent.most_probable(family, link.V, others, link.noise)
        errors.append(refit.predict(refit.V @ rows.X[:, [i]])[0] - y[i])
    assert link.loss == pytest.approx(np.mean(np.square(errors)), rel=0.1)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z[:, 0] ** 3 - 3 * z[:, 0],
        lambda z: np.cos(3.5 * z[:, 0] + 1),
        lambda z: z[:, 0] * z[:, 1] ** 2,
    ],
)
def test_a_link_becomes_a_network_that_is_as_exact(function):
    rng = np.random.default_rng(3)
    X, V = rng.uniform(-1.7, 1.7, (590, 6)), np.linalg.qr(rng.normal(size=(6, 2)))[0]
    y, X = function(X @ V), np.c_[X, np.zeros(590)]
    layers = fit_link(sample_of(X[:90], y[:90]), None, LinkPlan(1e9), rng)
    assert np.mean((layers.outputs(X)[:, 0] - y) ** 2) < 1e-6 * y.var()
    assert not layers.W[:, -1].any()


@pytest.mark.parametrize(("sparse", "n"), [(True, 30), (False, 60)])
def test_a_surface_is_exact_for_a_quadratic(sparse, n):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(300, 8))
    y = 2 + X[:, 0] * X[:, 3] - 2 * X[:, 1] * X[:, 5] + X[:, 2] ** 2 + X[:, 4]
    layers = fit_quadratic(sample_of(X[:n], y[:n], rng.uniform(1, 2, n)), sparse=sparse)
    np.testing.assert_allclose(layers.outputs(X)[:, 0], y, atol=5e-3)
    assert not sparse or not layers.W[:, 6:].round(12).any()


def test_a_sparse_surface_keeps_no_term_for_noise():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(60, 10)), rng.normal(size=60)
    np.testing.assert_allclose(fit_quadratic(sample_of(X, y), sparse=True).outputs(X), y.mean())
