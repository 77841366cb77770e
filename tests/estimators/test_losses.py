"""Huber's loss and the Poisson loss, against known truths."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor

import fewdim
from fewdim import DataWarning, MultiIndexRegressor
from fewdim._solvers.losses import Poisson

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N, WRONG = 240, (3, 50, 97, 140, 188, 231)
RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(N, 4)), RNG.normal(size=(3000, 4))


def quick(loss="squared_error", **arguments):
    return MultiIndexRegressor(loss=loss, effort="quick", random_state=0, **arguments)


def smooth(X):
    return np.tanh(X[:, 0] + X[:, 1])


def log_linear(X):
    return np.exp(0.3 + 0.7 * X[:, 0] - 0.4 * X[:, 1])


Y = smooth(X) + 0.2 * RNG.normal(size=N)
SPOILED = Y.copy()
SPOILED[list(WRONG)] += [5, -6, 7, -4, 6, 5]
COUNTS = RNG.poisson(log_linear(X))


def error(model):
    return np.mean(np.square(model.predict(X_NEW) - smooth(X_NEW)))


def coverage(model, y):
    lower, upper = model.predict_interval(X_NEW)
    return np.mean((lower <= y) & (y <= upper))


@pytest.fixture(scope="module")
def plain():
    return quick().fit(X, Y)


@pytest.fixture(scope="module")
def robust():
    with pytest.warns(DataWarning, match="left out 6 values"):
        return quick("huber").fit(X, SPOILED)


@pytest.fixture(scope="module")
def counting():
    return quick("poisson").fit(X, COUNTS)


def test_huber_leaves_out_the_wrong_values_and_fits_the_rest(robust):
    assert [(found.code, found.rows) for found in robust.diagnostics_] == [("outliers", WRONG)]
    assert error(robust) < 0.01  # a quarter of the noise
    assert robust.cv_score_ > 0.85
    np.testing.assert_allclose(
        robust.cv_predictions_[list(WRONG)], smooth(X[list(WRONG)]), atol=0.3
    )


def test_its_intervals_are_those_of_the_other_values(robust):
    y = smooth(X_NEW) + 0.2 * np.random.default_rng(1).normal(size=len(X_NEW))
    assert coverage(robust, y) == pytest.approx(0.9, abs=0.06)
    assert np.median(robust.predict(X_NEW, return_std=True)[1]) == pytest.approx(0.2, rel=0.25)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_its_answers_do_not_depend_on_the_units(robust, unit):
    model = quick("huber").fit(X, SPOILED * unit)
    assert model.diagnostics_[0].rows == WRONG
    assert model.cv_score_ == pytest.approx(robust.cv_score_, abs=0.02)
    ends = np.divide(model.predict_interval(X[:20]), unit)
    np.testing.assert_allclose(ends, robust.predict_interval(X[:20]), atol=0.1)


def test_on_clean_rows_it_is_least_squares(plain):
    model = quick("huber").fit(X, Y)
    assert model.diagnostics_ == []
    np.testing.assert_array_equal(model.predict(X_NEW), plain.predict(X_NEW))


def test_large_values_at_the_edge_of_the_rows_are_not_outliers():
    y = X[:, 0] ** 2 + 0.3 * (SPOILED - smooth(X))
    found = []
    for seed in range(3):
        model = quick("huber").set_params(random_state=seed).fit(X, y)
        found.append(model.diagnostics_[0].rows)
        assert set(found[-1]) <= set(WRONG) and model.score(X_NEW, X_NEW[:, 0] ** 2) > 0.99
    assert found.count(WRONG) >= 2  # row 3 is both wrong and at the edge, so a seed may keep it


def test_a_lone_row_past_a_bend_is_kept():
    def bent(X):
        return X[:, 0] - 0.9 * np.maximum(X[:, 0] - 2, 0)

    rows = np.r_[X.clip(-2, 2), [[3, 0, 0, 0]]]
    y = bent(rows) + 0.25 * np.r_[SPOILED - smooth(X), 0]
    assert quick("huber").fit(rows, y).diagnostics_[0].rows == WRONG


def test_values_above_a_floor_of_zeros_are_not_outliers():
    def excess(X):
        return np.maximum(X[:, 0] + X[:, 1] - 1.3, 0)

    y = excess(X) * np.exp(Y - smooth(X)) + SPOILED - Y
    assert quick("huber").fit(X, y).score(X_NEW, excess(X_NEW)) > 0.85  # a constant gets 0


def test_least_squares_names_the_same_rows_and_the_robust_loss():
    (finding,) = quick().fit(X, SPOILED).diagnostics_
    assert finding.code == "outliers"
    assert len(finding.rows) >= 4 and set(finding.rows) <= set(WRONG)
    assert 'loss="huber"' in finding.message


def test_a_value_that_stands_apart_does_not_hide_the_other_gross_errors():
    y = Y.copy()
    y[:6] = -25, 4, 8, 14, 22, 30  # the high ones thin out as a long tail does
    first, second = (f.rows for f in quick().fit(X, y).diagnostics_ if f.code == "outliers")
    assert first == (0,)
    assert {3, 4, 5} <= set(second) <= {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=N),
        lambda rng: rng.lognormal(0, 0.8, N),
        lambda rng: rng.poisson(0.1, N),
        lambda rng: np.maximum(rng.normal(-1, 1, N), 0),
    ],
)
def test_noise_or_a_long_tail_is_no_gross_error(draw):
    model = quick(width=4).fit(X, draw(np.random.default_rng(2)))
    assert "outliers" not in [finding.code for finding in model.diagnostics_]


def test_the_deviances_derivatives_match_finite_differences():
    loss, step = Poisson((0.5,)), 1e-5
    F, Y = np.linspace(-2, 2, 5)[:, None], np.array([[-2.0], [0], [3], [-1], [1]])  # -2 is none
    slope = (loss.value(F + step, Y) - loss.value(F - step, Y)) / (2 * step)
    bend = (loss.residual(F + step, Y) - loss.residual(F - step, Y)) / (2 * step)
    np.testing.assert_allclose(loss.residual(F, Y)[:, 0], -slope / 2, atol=1e-7)
    np.testing.assert_allclose(loss.curvature(F, Y), -bend, atol=1e-7)


def test_a_log_linear_mean_is_fitted_as_a_generalised_linear_model_would(counting):
    theirs = PoissonRegressor(alpha=0).fit(X, COUNTS).predict(X_NEW)
    assert counting.rank_ == 1
    assert np.log(counting.predict(X_NEW) / theirs).std() < 0.15
    np.testing.assert_allclose(np.exp(counting.network_.predict(X)), counting.predict(X))


def test_a_curved_mean_is_followed():
    def mean(X):
        return np.exp(1.5 + np.sin(2 * X[:, 0]))

    model = quick("poisson").fit(X, np.random.default_rng(3).poisson(mean(X)))
    assert model.score(X_NEW, mean(X_NEW)) > 0.8  # a log-linear fit gets under 0.1


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, mean: rng.poisson(mean),
        lambda rng, mean: rng.poisson(1000 * mean),
        lambda rng, mean: rng.poisson(5 * mean * rng.gamma(2, 0.5, len(mean))),
        lambda rng, mean: rng.poisson(mean) / 1e6,
    ],
    ids=["few", "many", "overdispersed", "rates"],
)
def test_intervals_of_counts_cover_and_are_never_negative(draw):
    rng = np.random.default_rng(4)
    model = quick("poisson").fit(X, draw(rng, log_linear(X)))
    assert coverage(model, draw(rng, log_linear(X_NEW))) == pytest.approx(0.9, abs=0.06)
    assert model.predict_interval(10 * X_NEW[:200], 0.99)[0].min() >= 0
    middle = np.median(model.sample_y(X_NEW[:50], 200), axis=1)
    np.testing.assert_allclose(middle, model.predict(X_NEW[:50]), rtol=0.1)


@pytest.mark.parametrize(("loss", "y"), [("huber", SPOILED), ("poisson", COUNTS)])
def test_a_weight_is_a_repeated_row_in_groups_too(loss, y):
    weights, groups = np.arange(100) % 3, np.arange(100) // 4
    rows = np.arange(100).repeat(weights)
    weighted = quick(loss).fit(X[:100], y[:100], weights, groups=groups)
    repeated = quick(loss).fit(X[rows], y[rows], groups=groups[rows])
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["robust", "counting"])
def test_a_model_file_keeps_the_loss_and_its_answers(name, request, tmp_path):
    model = request.getfixturevalue(name)
    model.save(tmp_path / "m.fewdim")
    loaded = fewdim.load(tmp_path / "m.fewdim")
    assert (loaded.loss, loaded.diagnostics_) == (model.loss, model.diagnostics_)
    np.testing.assert_allclose(loaded.predict(X, return_std=True), model.predict(X, True))
    np.testing.assert_allclose(loaded.predict_interval(X), model.predict_interval(X))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ({"loss": "absolute_error"}, COUNTS, 'must be "squared_error", "huber" or "poisson"'),
        ({"loss": "poisson"}, np.r_[COUNTS[1:], -2], "is -2 on row 239"),
        ({"loss": "poisson"}, 0 * COUNTS, "at least one count above 0"),
        ({"loss": "poisson"}, np.r_[COUNTS[1:], 1e300], r"that of 'y' is 1e\+300"),
        ({"loss": "poisson"}, 1e-200 * COUNTS, "change the units"),
        ({"loss": "poisson", "log_target": True}, COUNTS + 1, "already fits the logarithm"),
    ],
)
def test_what_a_loss_cannot_fit_is_refused(arguments, y, message):
    with pytest.raises(ValueError, match=message):
        quick(**arguments).fit(X, y)
