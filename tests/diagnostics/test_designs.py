"""Findings on related rows and on designs, and what the folds and suggestions do about them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import fewdim
from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._diagnostics.design import DesignMatrix, dependences, poor_design
from fewdim._diagnostics.observed import Observed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def quick(X, y, groups=None, **settings):
    model = fewdim.MultiIndexRegressor(effort="quick", random_state=0, **settings)
    return model.fit(X, y, groups=groups)


def found(model, code):
    return [finding.columns for finding in model.diagnostics_ if finding.code == code]


def observed(X, y=None):
    y = X.sum(axis=1) if y is None else y
    encoder = Encoder(tuple(Column(str(j)) for j in range(X.shape[1])))
    return Observed(encoder, X, y[:, None], np.ones(len(X)), None, ["y"], False, X, y)


def seeds():
    return map(np.random.default_rng, range(20))


def test_replicated_noise_scores_nothing_unless_the_user_splits_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 5)).repeat(4, axis=0), columns=list("abcde"))
    X, y = X.assign(take=np.arange(120) % 4), rng.normal(size=30).repeat(4)
    model = quick(X, y)
    assert found(model, "clustered_rows") == [("take",)]
    assert model.cv_score_ == quick(X, y, np.arange(120) // 4).cv_score_ < 0.3
    for own in quick(X, y, np.arange(120)), quick(X, y, cv=KFold(shuffle=True, random_state=0)):
        assert own.cv_score_ > 0.7
        assert not found(own, "clustered_rows") + found(own, "serial_rows")


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_walks_score_nothing_and_related_ones_keep_their_score(seed):
    walks = np.random.default_rng(seed).normal(size=(200, 4)).cumsum(axis=0)
    X, y = walks[:, 1:], walks[:, 0]
    model = quick(X, y)
    assert found(model, "serial_rows") and model.cv_score_ < 0.1
    assert quick(X, X[:, 0] + 0.1 * y).cv_score_ > 0.8


def test_intervals_cover_the_later_rows_of_walks():
    covered = []
    for rng in seeds():
        walks = rng.normal(size=(120, 3)).cumsum(axis=0)
        X, y = walks[:, 1:], walks[:, 0]
        lower, upper = quick(X[:100], y[:100]).predict_interval(X[100:])
        covered.append((lower <= y[100:]) & (y[100:] <= upper))
    assert 0.8 <= np.mean(covered) <= 0.98


def test_the_users_own_folds_are_not_cut_into_blocks():
    walks = np.random.default_rng(0).normal(size=(120, 4)).cumsum(axis=0)
    X, y = walks[:, 1:], walks[:, 0]
    assert not found(quick(X, y, np.arange(120) // 24), "serial_rows")
    assert not found(quick(X, y, cv=KFold()), "serial_rows")


@pytest.mark.parametrize("kind", ["column", "text", "index"])
def test_a_frames_dates_order_its_rows_and_are_no_input(kind):
    walks = np.random.default_rng(0).normal(size=(100, 3)).cumsum(axis=0)
    frame, dates = pd.DataFrame(walks, columns=list("aby")), pd.date_range("2024", periods=100)
    dated = frame.assign(when=dates.strftime("%d/%m/%Y") if kind == "text" else dates)
    X = (dated.set_index("when") if kind == "index" else dated).sort_values("y")
    y = X.pop("y")
    model = quick(X, y)
    assert model.cv_score_ == pytest.approx(quick(frame[["a", "b"]], frame.y).cv_score_)
    assert any("in the order of 'when'" in finding.message for finding in model.diagnostics_)
    assert list(model.feature_names_in_) == ["a", "b"]
    np.testing.assert_array_equal(model.predict(X), model.predict(X[["a", "b"]]))


def test_dependent_inputs_are_named_and_others_are_not():
    for rng in seeds():
        X = np.c_[rng.dirichlet([1, 1, 1], 60).round(3), rng.random((60, 2))]
        (finding,) = dependences(DesignMatrix(observed(X)))[1]
        assert finding.columns == ("0", "1", "2")
        assert "sum to about 1." in finding.message
        X = rng.random((60, 3))
        X = np.c_[X, 1e6 * X[:, 1] + 1e3 * rng.normal(size=60)]
        assert [f.columns for f in dependences(DesignMatrix(observed(X)))[1]] == [("1", "3")]


def test_chance_correlation_and_indicators_are_no_dependence():
    for rng in seeds():
        for X in (
            rng.normal(size=(10, 30)),
            rng.normal(size=(34, 30)),
            rng.normal(size=(100, 1)) + 0.2 * rng.normal(size=(100, 6)),
            np.c_[np.eye(3)[rng.integers(3, size=100)], rng.random(100)],
        ):
            design = DesignMatrix(observed(X))
            assert not dependences(design)[1]
            assert not list(poor_design(design, dict.fromkeys(design.names, 1)))


def test_a_category_and_a_row_of_placeholders_are_no_dependence():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((60, 2)), columns=["a", "b"])
    y = X.a + X.b
    X.loc[3] = -9999
    model = quick(X.assign(kind=rng.choice(list("pqr"), 60)), y)
    assert found(model, "outliers")
    assert not found(model, "dependent_inputs") + found(model, "poor_design")


def test_one_at_a_time_is_poor_until_rows_change_several_inputs():
    rng = np.random.default_rng(0)
    X = 5 + np.kron(np.eye(3), np.array([[-2], [-1], [0], [1], [2]]))
    assert found(quick(X, X.sum(axis=1)), "poor_design") == [("0", "1", "2")]
    X = np.r_[X, 3 + 4 * rng.random((10, 3))]
    assert not found(quick(X, X.sum(axis=1)), "poor_design")


def test_two_levels_are_poor_only_in_a_quantity_that_matters():
    X = pd.DataFrame(
        product([20, 80], [1, 3], [0, 1], np.linspace(0, 1, 6)), columns=["heat", "idle", "on", "x"]
    )
    assert found(quick(X, X.heat / 60 + X.on + X.x), "poor_design") == [("heat",)]


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """Four fractions and a free input, by way of a model file. The output runs from 0 to 4."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.dirichlet([1] * 4, 80), rng.random(80)]
    path = tmp_path_factory.mktemp("mixture") / "model.fewdim"
    quick(X, X @ [0, 1, 2, 3, 1]).save(path)
    return fewdim.load(path)


@pytest.mark.parametrize("goal", ["min", "max", 2.0])
def test_suggested_fractions_sum_to_one(mixture, goal):
    X = fewdim.suggest(mixture, goal, bounds=[[0, 1]] * 5, n=4, random_state=0).X
    assert len(X) == 4
    np.testing.assert_allclose(X[:, :4].sum(axis=1), 1, atol=1e-6)
    best = {"min": 0, "max": 4}.get(goal, goal)
    np.testing.assert_allclose(X @ [0, 1, 2, 3, 1], best, atol=0.05)


def test_the_other_fractions_make_up_for_one_that_is_fixed(mixture):
    bounds = [[0, 1], [0, 1], [0, 1], [0.3, 0.3], [0, 1]]
    X = fewdim.suggest(mixture, "min", bounds=bounds, random_state=0).X
    np.testing.assert_allclose(X, [[0.7, 0, 0, 0.3, 0]], atol=1e-5)


@pytest.mark.parametrize("upper", [0.4, 1])
def test_bounds_that_break_the_sum_get_a_warning(mixture, upper):
    with pytest.warns(UserWarning, match="cannot depend on each other"):
        X = fewdim.suggest(mixture, "max", bounds=[[0.4, upper]] * 4 + [[0, 1]], random_state=0).X
    np.testing.assert_allclose(X, [[0.4] * 4 + [1]], atol=1e-5)
