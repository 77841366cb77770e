"""The compiled solver, judged by the numpy one."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fewdim import MultiIndexRegressor, datasets
from fewdim._solvers import moves, native
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.layers import balanced
from fewdim._solvers.losses import Deviance, Squared
from fewdim._solvers.problem import Hyperparameters

KINDS = [
    Hyperparameters(2, 1e-2, 1.0),
    Hyperparameters(2, 1e-2, 0.0, gates=2),
    Hyperparameters(3, 1e-2, 0.0, rank=2),
    Hyperparameters(4, 1e-2, 0.3, gates=1),
    Hyperparameters(6, 1e-2, 1.0),
]


@pytest.fixture
def both_ways(monkeypatch):
    """Calls a function with the compiled solver, and then without it."""
    if not native.solver:
        pytest.skip("this install has no compiled solver")

    def call(function, *arguments):
        compiled = function(*arguments)
        with monkeypatch.context() as patch:
            patch.setattr(native, "solver", None)
            return compiled, function(*arguments)

    return call


def assert_same_layers(first, second, tolerance):
    """The factors of W are compared by their size, since their signs are free."""
    for name in ("W", "T", "g", "b", "a", "c"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), atol=tolerance)
    assert first.penalty() == pytest.approx(second.penalty(), rel=tolerance)


@pytest.mark.parametrize("hyper", KINDS)
@pytest.mark.parametrize(("K", "d", "rank"), [(5, 3, 3), (4, 9, 4), (6, 8, 1), (1, 1, 1)])
def test_balancing_agrees(both_ways, hyper, K, d, rank):
    rng = np.random.default_rng(0)
    V = rng.normal(size=(K, rank)) @ rng.normal(size=(rank, d))
    rest = rng.uniform(0.5, 2, d), rng.normal(size=K), rng.normal(size=(K, 2)), np.zeros(2)
    assert_same_layers(*both_ways(balanced, hyper, V, *rest), tolerance=1e-8)


@pytest.mark.parametrize("hyper", KINDS)
@pytest.mark.parametrize("loss", [Squared(), Deviance()])
@pytest.mark.parametrize(("n", "outputs"), [(12, 1), (9, 3), (90, 1), (60, 3)])
def test_steps_agree_by_either_gram_matrix(both_ways, problem, hyper, loss, n, outputs):
    compiled, plain = both_ways(gauss_newton, *problem(hyper, n, outputs=outputs, loss=loss), 3)
    assert compiled.reason == plain.reason
    assert compiled.objective == pytest.approx(plain.objective, rel=1e-3)
    assert_same_layers(compiled.layers, plain.layers, tolerance=5e-3)  # single precision


@pytest.mark.parametrize("hyper", [KINDS[0], KINDS[3]])
@pytest.mark.parametrize("n", [30, 90])
def test_steps_agree_closely_in_double_precision(both_ways, problem, hyper, n):
    layers, sample = problem(replace(hyper, alpha=1e-7), n)
    Y = layers.network().predict(sample.X) + 1e-3 * sample.Y
    sample = replace(sample, dataset=replace(sample.dataset, Y=Y))
    compiled, plain = both_ways(gauss_newton, layers, sample, 3)
    assert np.abs(compiled.layers.W - layers.W).max() > 1e-3
    assert_same_layers(compiled.layers, plain.layers, tolerance=1e-6)


@pytest.mark.parametrize("hyper", KINDS)
@pytest.mark.parametrize(("loss", "outputs"), [(Squared(), 1), (Deviance(), 3)])
def test_the_moves_agree(both_ways, problem, hyper, loss, outputs):
    layers, sample = problem(hyper, 40, outputs=outputs, loss=loss)

    def grow():
        return moves.with_new_units(layers, sample, 3, np.random.default_rng(0))

    assert_same_layers(*both_ways(grow), tolerance=1e-8)
    dying = replace(layers, a=layers.a * np.c_[[1, 1e-5, 1e-5, 1e-5, 1]])
    compiled, plain = both_ways(moves.without_dead_units, dying)
    assert len(compiled.b) == 2
    assert_same_layers(compiled, plain, tolerance=1e-8)


def test_a_fit_needs_no_compiled_solver_and_says_once_that_it_is_slower(monkeypatch):
    monkeypatch.setattr(native, "solver", None)
    monkeypatch.setattr(native, "warn_if_missing", cache(native.warn_if_missing.__wrapped__))
    X, y = datasets.planted(5, 1, random_state=0).sample(80, random_state=0)
    model = MultiIndexRegressor(effort="quick", random_state=0)
    with pytest.warns(UserWarning, match="slower.*C compiler") as caught:
        assert model.fit(X, y).fit(X, y).cv_score_ > 0.95
    assert len(caught) == 1
