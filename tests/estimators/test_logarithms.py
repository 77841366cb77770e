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
    auto = {"log_features": "auto", "log_target": "auto" if kind is MultiIndexRegressor else False}
    return kind(**{"effort": "quick", "random_state": 0} | auto | settings)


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
    X, y = plates()
    assert logs(quick(log_target=False).fit(X, np.log(y) + 5)) == ["area", "load"]
    assert logs(quick(log_features=None).fit(np.log(X) + 5, y)) == ["y"]


def test_a_column_can_be_forced_and_a_column_named_auto_wins():
    X, y = plates()
    assert logs(quick(log_features=["auto", "paint"]).fit(X, y)) == [*X, "y"]
    X = X.rename(columns={"paint": "auto"})
    assert logs(quick(log_features=["auto"], log_target=False).fit(X, y)) == ["auto"]


def test_without_a_logarithm_it_is_the_default_fit():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = 9 + X[:, 0] - X[:, 1]
    auto, plain = quick().fit(X, y), quick(log_features=None, log_target=False).fit(X, y)
    assert np.array_equal(auto.predict(X), plain.predict(X))
    assert not hasattr(auto, "feature_names_in_")


@pytest.mark.parametrize(
    ("draw", "rate"),
    [
        (lambda rng, shape: rng.uniform(0, 1, shape), 0),
        (lambda rng, shape: np.floor(rng.exponential(100, shape)), 0),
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


def test_a_new_row_must_be_positive(law):
    with pytest.raises(ValueError, match=r"positive.*'load'"):
        law.predict(plates()[0].assign(load=0))


@pytest.mark.parametrize("generator", [False, True])
def test_all_fits_share_their_folds_whatever_is_imputed(generator, monkeypatch):
    X, y = plates(n=80)
    X = X.assign(alloy=["steel", "tin"] * 40, area=X.area.mask(X.index % 20 == 0))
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
