"""The variance at each row, the functions drawn from it, and the flag for unusual rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import ShuffleSplit

import fewdim
from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim._cli.main import main
from fewdim._fit import select
from fewdim._fit.validation import OutOfFold

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def quick(seed=0, **arguments):
    return MultiIndexRegressor(effort="quick", random_state=seed, **arguments)


def table(n, noise, seed=0, d=5):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d))
    truth = np.sin(X[:, 0] + X[:, 1]) + 0.5 * X[:, 2]
    return X, truth + noise * rng.normal(size=n), truth


def covered(model, X, y):
    lower, upper = model.predict_interval(X)
    return (lower <= y) & (y <= upper)


@pytest.fixture(scope="module")
def noisy():
    return quick().fit(*table(200, 0.1)[:2])


def test_the_deviation_is_the_noise_among_the_rows_and_the_draws_leave_it_out(noisy):
    X, _, truth = table(500, 0, seed=1)
    predictions, std = noisy.predict(X, return_std=True)
    np.testing.assert_array_equal(predictions, noisy.predict(X))
    assert np.median(std) == pytest.approx(0.1, rel=0.25)
    draws = noisy.sample_y(X, 200)
    assert draws.shape == (500, 200)
    assert np.median(draws.std(axis=1)) < 0.06
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=1)
    assert np.mean((lower < truth) & (truth < upper)) > 0.75


@pytest.mark.parametrize("column", [0, 4])  # the fit uses the first, and drops the last
def test_the_deviation_grows_away_from_the_rows_in_any_direction(noisy, column):
    X = np.outer([0, 3, 10, 1e200], np.eye(5)[column])
    std = noisy.predict(X, return_std=True)[1]
    assert np.isfinite(std).all()
    assert (np.diff(std) > 0).all()
    assert std[2] > 5 * std[0]
    assert noisy.extrapolates(X).tolist() == [False, True, True, True]


def test_one_seed_gives_the_same_smooth_functions_at_any_rows(noisy):
    X = np.outer(np.linspace(-1, 1, 200), np.ones(5))
    draws = noisy.sample_y(X, 3, random_state=7)
    np.testing.assert_allclose(noisy.sample_y(X[50:60], 2, random_state=7), draws[50:60, :2])
    offsets = draws - noisy.predict(X)[:, None]
    assert np.abs(np.diff(offsets, axis=0)).mean() < 0.3 * np.abs(offsets).mean()
    assert not np.allclose(noisy.sample_y(X, 3, random_state=8), draws)
    with pytest.raises(ValueError, match="n_samples"):
        noisy.sample_y(X, 0)


@pytest.mark.parametrize("column", [0, 4])
def test_noise_that_grows_tenfold_is_covered_in_each_third(column):
    shares = []
    for seed in range(4):
        X, _, truth = table(3400, 0, seed)
        y = truth + (0.11 + 0.09 * X[:, column]) * np.random.default_rng(9 + seed).normal(size=3400)
        inside = covered(quick(seed).fit(X[:400], y[:400]), X[400:], y[400:])
        thirds = np.digitize(X[400:, column], [-1 / 3, 1 / 3])
        shares.append(np.bincount(thirds, inside) / np.bincount(thirds))
    assert np.all(np.abs(np.mean(shares, axis=0) - 0.9) < 0.06)


def test_rows_off_a_thin_design_are_flagged_and_ordinary_ones_seldom():
    (X, y, _), X_new = table(150, 0.01), table(2000, 0, seed=1)[0]
    rates = [quick().fit(*table(150, 0.01, k)[:2]).extrapolates(X_new).mean() for k in range(4)]
    assert np.mean(rates) < 0.03
    X[:, 3] = X[:, 0] + 0.001 * X[:, 3]
    assert quick().fit(X, y).extrapolates(X_new).mean() > 0.95
    assert MultiIndexClassifier(effort="quick").fit(X, y > 0).extrapolates(X_new).mean() > 0.95


def test_many_inputs_and_a_constant_one():
    X, y, _ = table(400, 0.05, d=90)
    X[:, 5] = 2
    model = quick().fit(X[:120], y[:120])
    assert model.extrapolates(X[120:]).mean() < 0.1
    assert covered(model, X[120:], y[120:]).mean() > 0.75
    assert model.extrapolates(X[120:] + np.eye(90)[5]).all()


def test_several_outputs_with_a_logarithm_and_a_constant():
    X, y, _ = table(900, 0.1)
    Y = np.c_[1e6 * y, np.exp(y), np.full(900, 3.0)]
    model = quick(log_target=[1]).fit(X[:150], Y[:150], 1 + X[:150, 4] ** 2)
    predictions, std = model.predict(X[150:], return_std=True)
    ratios = (Y[150:] - predictions)[:, :2] / std[:, :2]
    np.testing.assert_allclose(ratios.std(axis=0), 1, atol=0.3)
    assert not std[:, 2].any()
    draws = model.sample_y(X[:7], 4)
    assert draws.shape == (7, 3, 4)
    np.testing.assert_allclose(np.median(draws[:, 1], axis=1), model.predict(X[:7])[:, 1], rtol=0.2)
    assert model.cv_predictions_.shape == (150, 3)
    np.testing.assert_allclose(model.cv_predictions_[:, 1], Y[:150, 1], rtol=0.6)


def test_rank_0_has_the_spread_of_y():
    X, y = table(100, 0)[0], np.random.default_rng(1).normal(size=100)
    model = quick(rank=0).fit(X, y)
    assert np.median(model.predict(X, return_std=True)[1]) == pytest.approx(y.std(), rel=0.2)
    assert 0 < model.sample_y(X[:1], 100).std() < 0.4


def test_held_out_predictions_give_the_held_out_score_and_mark_the_rest(noisy):
    X, y, _ = table(200, 0.1)
    assert 1 - np.mean((noisy.cv_predictions_ - y) ** 2) / y.var() == pytest.approx(noisy.cv_score_)
    cv = ShuffleSplit(1, test_size=50, random_state=0)
    held = np.isin(np.arange(200), next(cv.split(X))[1])
    np.testing.assert_array_equal(~np.isnan(quick(cv=cv).fit(X, y).cv_predictions_), held)
    labels = np.where(y > 0, "up", "down")
    found = MultiIndexClassifier(effort="quick", cv=cv).fit(X, labels).cv_predictions_
    np.testing.assert_array_equal(~pd.isna(found), held)
    assert np.mean(found[held] == labels[held]) > 0.8


def test_held_out_rows_follow_folds_that_the_selection_replaced(monkeypatch):
    def reversed_folds(validator, candidates, options):
        out_of_fold = OutOfFold(validator.out_of_fold.folds[::-1])
        flipped = [(c, c.layers[::-1]) for c in candidates]
        moved = [replace(c, layers=nets, F=out_of_fold.outputs(nets)) for c, nets in flipped]
        return out_of_fold, moved, options

    monkeypatch.setattr(select, "on_divided_folds", reversed_folds)
    X, y, _ = table(100, 0.1)
    model = quick().fit(X, y)
    assert 1 - np.mean((model.cv_predictions_ - y) ** 2) / y.var() == pytest.approx(model.cv_score_)


def test_a_file_keeps_the_posterior_and_stays_small(tmp_path, capsys):
    X, y, _ = table(40_000, 0.1)
    model, path = quick().fit(X, y), tmp_path / "m.fewdim"
    model.save(path)
    loaded, rows = fewdim.load(path), 3 * X[:20]
    assert path.stat().st_size < 1e6
    std = model.predict(rows, return_std=True)[1]
    np.testing.assert_array_equal(loaded.predict(rows, return_std=True)[1], std)
    np.testing.assert_array_equal(loaded.sample_y(rows), model.sample_y(rows))
    assert not hasattr(loaded, "cv_predictions_")

    pd.DataFrame(rows, columns=list("abcde")).to_csv(tmp_path / "new.csv", index=False)
    words = ["predict", path, tmp_path / "new.csv", "--std", "--flag-extrapolation", "-o"]
    assert main([*map(str, words), str(tmp_path / "out.csv")]) == 0
    out = pd.read_csv(tmp_path / "out.csv")
    assert list(out) == ["y", "y_std", "extrapolates"]
    np.testing.assert_allclose(out.y_std, std)
    np.testing.assert_array_equal(out.extrapolates, model.extrapolates(rows))


def test_a_model_of_format_1_says_to_refit():
    model = fewdim.load(Path(__file__).parents[1] / "files/stored/format_1/python_array.fewdim")
    for ask in (model.extrapolates, model.sample_y, lambda X: model.predict(X, return_std=True)):
        with pytest.raises(ValueError, match="Refit"):
            ask(np.ones((1, 3)))
