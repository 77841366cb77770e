"""The average slopes of `summary`, against least squares and known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fewdim import MultiIndexRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N = 300
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 3)) * [1, 100, 1], columns=["dose", "age", "idle"])
NOISE = RNG.normal(size=N)


def summary(X, y, weights=None, groups=None, **arguments):
    model = MultiIndexRegressor(effort="quick", random_state=0, **arguments)
    return model.fit(X, y, weights, groups=groups).summary()


def assert_near(table, truth, largest_errors):
    assert (np.abs(table.estimate - truth) < 4 * table.std_error).all(), table
    assert (table.std_error < largest_errors).all(), table


@pytest.mark.parametrize("weights", [np.ones(N), RNG.uniform(0.5, 2, N)])
def test_a_linear_mean_gets_the_estimates_and_sandwich_errors_of_least_squares(weights):
    y = X.dose - 0.003 * X.age + 0.5 * NOISE
    A = np.c_[np.ones(N), X]
    projection = np.linalg.solve(A.T * weights @ A, A.T * weights)
    slopes = projection @ y
    errors = np.linalg.norm(projection * (y - A @ slopes).to_numpy(), axis=1)[1:]
    table = summary(X, y, weights)
    assert table.index.tolist() == ["dose", "age", "idle"]
    assert (np.abs(table.estimate - slopes[1:]) < errors).all()
    np.testing.assert_allclose(table.std_error, errors, rtol=0.25)

    z = table.estimate / table.std_error
    np.testing.assert_allclose(table.p_value, 2 * stats.norm.sf(z.abs()), atol=0.01)
    np.testing.assert_allclose((table.upper - table.lower) / table.std_error, 2 * 1.645, rtol=0.03)


def test_a_curved_means_slope_is_its_average():
    table = summary(X, np.sin(X.dose) + (X.age / 100) ** 2 + 0.2 * NOISE)
    assert_near(table, [np.exp(-0.5), 0, 0], [0.05, 0.002, 0.02])


@pytest.mark.parametrize("arguments", [{"log_target": True}, {"loss": "poisson"}])
def test_slopes_are_in_the_users_units(arguments):
    size = np.exp(X.dose / 4)
    y = np.random.default_rng(1).poisson(200 * size**2)
    table = summary(X.assign(dose=size), y, log_features=["dose"], **arguments)
    assert_near(table, [400 * np.exp(1 / 32), 0, 0], [10, 0.02, 2])


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 2.0**-700), (1, 2.0**700), (2.0**700, 1)])
def test_extreme_units_change_no_p_value(x_unit, y_unit):
    rows, y = X[:60], (X.dose + NOISE)[:60]
    np.testing.assert_allclose(
        summary(rows * x_unit, y * y_unit).p_value, summary(rows, y).p_value, atol=0.05
    )


def test_a_category_is_compared_with_its_first_level():
    site = pd.Categorical.from_codes(np.arange(N) % 3, ["east", "north", "west"])
    treated = np.arange(N) % 2 == 0
    y = np.array([0, 1, -2])[site.codes] + treated * (1 + X.dose) + 0.2 * NOISE
    table = summary(X[["dose"]].assign(site=site, treated=treated), y)
    assert table.index.tolist() == ["dose", "site=north", "site=west", "treated"]
    assert_near(table, [0.5, 1, -2, 1], 0.1)


def test_rows_that_share_their_noise_count_as_one():
    groups = np.arange(N) // 6
    rows, y = X.iloc[groups] + 0.3 * X.to_numpy(), X.dose.to_numpy()[groups] + NOISE[groups]
    grouped, apart = summary(rows, y, groups=groups), summary(X, X.dose + NOISE)
    assert (grouped.std_error > 1.5 * apart.std_error).all()


def test_outliers_do_not_blur_the_slopes_of_a_robust_fit():
    y = X.dose + 0.3 * NOISE + 20 * (np.arange(N) % 30 == 0)
    assert_near(summary(X, y, loss="huber"), [1, 0, 0], [0.03, 0.0003, 0.03])


def test_several_outputs_add_a_level():
    table = summary(X, np.c_[X.dose + 0.1 * NOISE, 0.1 * NOISE[::-1] - 3 * X.dose])
    assert table.index.names == ["output", "input"]
    assert_near(table.xs("dose", level="input").loc[["y_1", "y_2"]], [1, -3], 0.02)


def test_a_slope_that_the_rows_cannot_tell_has_no_error():
    with pytest.warns(UserWarning, match="cannot tell the slope of 'age' and 'months'"):
        table = summary(X.assign(months=12 * X.age), X.dose + X.age / 100 + 0.3 * NOISE)
    assert table.p_value.isna().tolist() == [False, True, False, True]
