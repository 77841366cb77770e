"""Logarithms that the fit chooses."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold

import fewdim
from fewdim import MultiIndexClassifier, MultiIndexRegressor, _progress
from fewdim._estimators import learning
from fewdim._estimators.base import fitted_model
from fewdim._fit.logarithms.search import stay_positive
from fewdim._report.products import is_power_law, products

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def quick(kind=MultiIndexRegressor, **settings):
    return kind(effort="quick", random_state=0, **settings)


def plates(seed=0, n=60, noise=0.01):
    """A power law of two inputs, beside one that does not matter."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(10 ** rng.uniform(0, 1.5, (n, 3)), columns=["area", "load", "paint"])
    return X, X.area**0.76 * X.load**-0.49 * np.exp(noise * rng.normal(size=n))


def logs(model):
    encoder = fitted_model(model).encoder
    return [column.name for column in encoder.inputs + encoder.targets if column.log]


@pytest.fixture(scope="module")
def law():
    return quick().fit(*plates())


def test_a_power_law_is_found_and_an_idle_input_is_left_alone():
    chosen = [logs(quick().fit(*plates(seed))) for seed in range(5)]
    assert chosen.count(["area", "load", "y"]) >= 4


def test_a_linear_law_keeps_its_columns():
    chosen = []
    for seed in range(5):
        X, noise = plates(seed)[0], np.random.default_rng(seed).normal(size=60)
        chosen.append(logs(quick().fit(X, 40 + X.area - X.load + noise)))
    assert chosen.count([]) >= 4


def test_each_input_and_each_output_gets_its_own_scale():
    X, _ = plates()
    index = np.log(X.area) + X.load / 10
    assert logs(quick().fit(X, np.c_[index + 1, np.exp(index)])) == ["area", "y_2"]


def test_each_argument_works_alone():
    X, y = plates(noise=0.001)
    assert logs(quick(log_target=False).fit(X, np.log(y) + 5)) == ["area", "load"]
    assert logs(quick(log_features=None).fit(np.log(X) + 5, y)) == ["y"]


def test_a_column_can_be_forced_and_a_column_named_auto_wins():
    X, y = plates()
    assert logs(quick(log_features=["auto", "paint"]).fit(X, y)) == [*X, "y"]
    X = X.rename(columns={"paint": "auto"})
    assert logs(quick(log_features=["auto"], log_target=False).fit(X, y)) == ["auto"]


def test_without_a_logarithm_it_is_the_plain_fit():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = 9 + X[:, 0] - X[:, 1]
    auto, plain = quick().fit(X, y), quick(log_features=None, log_target=False).fit(X, y)
    assert np.array_equal(auto.predict(X), plain.predict(X))
    assert np.array_equal(auto.components_, plain.components_)
    assert auto.logarithms_ == []
    assert not hasattr(auto, "feature_names_in_")


def test_the_logarithms_are_named_and_can_be_turned_off(law):
    assert law.logarithms_ == ["y", "area", "load"]
    assert list(law.encoded_names_) == ["log(area)", "log(load)", "paint"]
    assert quick(log_features=None, log_target=False).fit(*plates()).logarithms_ == []


def test_a_logarithm_refuses_no_frame_that_the_plain_fit_takes(law):
    X, y = plates()
    assert np.array_equal(law.predict(X.set_axis(range(3), axis=1)), law.predict(X))
    alike = X.set_axis(["a", "a ", "b"], axis=1)
    assert np.array_equal(quick().fit(alike, y).predict(alike), law.predict(X))


def test_a_target_that_is_not_positive_or_is_counted_keeps_its_scale():
    X, y = plates()
    assert "y" not in quick().fit(X, y - y.min()).logarithms_
    assert quick(loss="poisson").fit(X, np.round(100 * y)).logarithms_ == ["area", "load"]


def test_logarithms_do_not_hide_that_inputs_sum_to_a_constant(tmp_path):
    parts = np.random.default_rng(0).uniform(1, 5, (60, 3))
    X = parts / parts.sum(axis=1, keepdims=True)
    quick().fit(X, X[:, 0] ** 2 / X[:, 1] * X[:, 2] ** 0.5).save(tmp_path / "model")
    model = fewdim.load(tmp_path / "model")
    assert model.logarithms_ == ["y", "0", "1", "2"]
    assert "always sum to about 1" in model.diagnostics_[0].message
    for bounds in None, [(0, 1)] * 3:
        found = fewdim.suggest(model, "max", n=3, bounds=bounds, random_state=0)
        np.testing.assert_allclose(found.X.sum(axis=1), 1)


def test_a_product_of_inputs_is_a_dependence_among_their_logarithms():
    X, y = plates()
    X["paint"] = X.area * X.load
    model = quick(log_features=[*X], log_target=True).fit(X, y)
    assert model.logarithms_ == ["y", *X]
    found = fewdim.suggest(model, "max", random_state=0).X
    np.testing.assert_allclose(found.paint, found.area * found.load)


@pytest.mark.parametrize(
    ("draw", "rate"),
    [
        (lambda rng, shape: rng.uniform(0, 1, shape), 1 / 16),
        (lambda rng, shape: rng.uniform(1, 9, shape), 1),
        (lambda rng, shape: rng.uniform(1e6, 1e6 + 20, shape), 0),
        (lambda rng, shape: np.floor(rng.exponential(100, shape)), 1 / 8),
        (lambda rng, shape: rng.integers(1, 3, shape), 0),
        (lambda rng, shape: rng.uniform(1, 4, shape), 1),
        (lambda rng, shape: 10 ** rng.uniform(-6, -2, shape), 1),
        (lambda rng, shape: rng.lognormal(0, 1, shape), 1),
        (lambda rng, shape: 10.0 ** rng.integers(0, 3, shape), 1),
    ],
)
def test_only_inputs_that_stay_clear_of_zero_are_considered(draw, rate):
    table = draw(np.random.default_rng(0), (80, 300))
    assert stay_positive(table, np.arange(80)).mean() == pytest.approx(rate, abs=0.04)


def test_repeats_do_not_hide_that_an_input_reaches_zero():
    X = np.random.default_rng(0).uniform([0, 1], [1, 9], (40, 2)).repeat(12, axis=0)
    assert "0" not in logs(quick().fit(X, np.sqrt(X.prod(axis=1))))


def test_a_zero_in_a_row_without_weight_rules_a_column_out():
    X, y = plates()
    X.loc[0, "load"] = 0
    assert "load" not in logs(quick().fit(X, y, np.arange(60) > 0))


@pytest.mark.parametrize("generator", [False, True])
def test_all_fits_share_their_folds_whatever_is_imputed(generator, monkeypatch):
    X, y = plates(n=48)
    X = X.assign(alloy=["steel", "tin"] * 24, area=X.area.mask(X.index % 20 == 0))
    weights, fit_arrays, held = np.where(X.area.isna(), 1e-4, 1), learning.fit_arrays, []

    def recorded(*arguments, **settings):
        result = fit_arrays(*arguments, **settings)
        held.append(result.held_out.rows.tolist())
        return result

    monkeypatch.setattr(learning, "fit_arrays", recorded)
    model = quick(missing="impute", cv=KFold(4).split(X) if generator else 5)
    model.fit(X, y * np.where(X.alloy == "tin", 2, 1), weights, groups=X.index // 2)
    assert len(held) > 1
    assert all(rows == held[0] for rows in held)
    assert {"area", "load", "y"} <= set(logs(model))
    assert np.isfinite(model.predict(X)).all()


def test_gradients_stay_in_the_users_units():
    X, y = plates(n=25, noise=0)
    G = y.to_numpy()[:, None] * [0.76, -0.49, 0] / X.to_numpy()
    model = quick().fit(X, y, gradients=G)
    assert logs(model) == ["area", "load", "y"]
    np.testing.assert_allclose(model.predict_gradient(X), G, rtol=0.01, atol=1e-3)


def test_a_classifier_chooses_for_its_inputs():
    X = 10 ** np.random.default_rng(0).uniform(0, 4, (150, 2))
    labels = np.digitize(X[:, 0] / np.sqrt(X[:, 1]), [3, 30])
    assert logs(quick(MultiIndexClassifier).fit(X, labels)) == ["0", "1"]
    with pytest.raises(ValueError, match="log_target must be False"):
        quick(MultiIndexClassifier, log_target="auto").fit(X, labels)


def test_progress_rises_once():
    seen = []
    with _progress.reporting(seen.append):
        quick().fit(*plates())
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_a_saved_model_keeps_its_choice_and_its_arguments(law, tmp_path):
    law.save(tmp_path / "model")
    loaded, (X, y) = fewdim.load(tmp_path / "model"), plates()
    assert np.array_equal(loaded.predict(X), law.predict(X))
    assert clone(loaded).get_params() == law.get_params()
    assert fewdim.bootstrap(loaded, X, y, n_resamples=2, random_state=0).angle < 0.05


def test_a_product_has_the_exponents_of_the_law(law):
    assert is_power_law(law)
    assert products(law)[0] == (1, "area^0.76 * load^-0.49")


def test_any_other_product_leads_with_an_exponent_of_1():
    X, _ = plates(n=100)
    X = X.rename(columns={"load": "load (kN)"})
    index = np.log(X.area**2 / X["load (kN)"]) + X.paint / 20
    model = quick(log_features=[0, 1], log_target=True, rank=1)
    model.fit(X, np.exp(np.square(index - index.mean()) / 10))
    assert not is_power_law(model)
    assert products(model) == [(1, "area * [load (kN)]^-0.5 * exp(0.025 * paint)")]
