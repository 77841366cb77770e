import numpy as np
import pandas as pd
import pytest

from fewdim import DataWarning, MultiIndexRegressor
from fewdim._diagnostics.outliers import lie_apart

pytestmark = pytest.mark.filterwarnings("ignore:No direction")


def table(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=["a", "b", "c"])
    return X, pd.Series(np.sin(X.a + X.b) + 0.05 * rng.normal(size=n), name="lift")


def fit(X, y, *arguments, **settings):
    model = MultiIndexRegressor(effort="quick", width=4, random_state=0, **settings)
    return model.fit(X, y, *arguments)


@pytest.mark.parametrize("n", [150, 30_000])
@pytest.mark.parametrize("column", ["lift", "a"])
def test_a_placeholder_is_named_once_and_more_rows_are_not_advised(n, column):
    X, y = table(n)
    if column == "lift":
        y[7] = -9999
    else:
        X.loc[7, column] = -9999
    with pytest.warns(DataWarning) as caught:
        (finding,) = fit(X, y).diagnostics_
    assert (finding.code, finding.rows, finding.columns) == ("outliers", (7,), (column,))
    assert f"'{column}' is -9999 on row 7" in finding.message
    assert "--na -9999" in finding.message
    assert [str(w.message) for w in caught if w.category is DataWarning] == [finding.message]


def test_a_clean_table_and_a_row_without_weight_give_no_finding():
    X, y = table(150)
    assert fit(X, y).diagnostics_ == []
    y[7] = -9999
    assert fit(X, y, np.arange(150) != 7).diagnostics_ == []


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_an_outlier_is_shown_in_its_own_units_beside_missing_cells():
    X, y = table(150)
    X["a"] += 2
    X.loc[7, "a"], X.loc[[3, 9], "a"] = 1e30, np.nan
    finding = fit(X, y, log_features=["a"], missing="impute").diagnostics_[0]
    assert finding.rows == (7,)
    assert "'a' is 1e+30 on row 7" in finding.message


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_single_precision_is_shown_as_it_was_written():
    X, y = table(150)
    X.loc[7, "a"] = -999.9
    assert "'a' is -999.9 on row 7" in fit(X.astype(np.float32), y).diagnostics_[0].message


@pytest.mark.parametrize(
    ("draw", "wrong"),
    [
        (lambda rng: rng.normal(size=150), [1e5, -1e9, 1e30]),
        (lambda rng: rng.normal(size=150), [-9999] * 40),
        (lambda rng: rng.normal(size=150), [1.7e308, -1.7e308]),
        (lambda rng: rng.uniform(9e4, 11e4, 150), [0]),
        (lambda rng: rng.uniform(0.1, 0.3, 40), [250]),
        (lambda rng: rng.lognormal(3, 1, 150), [-999]),
        (lambda rng: rng.integers(0, 2, 150), [999]),
        (lambda rng: rng.integers(1, 4, 12), [-9999]),
    ],
)
def test_the_wrong_values_lie_apart_and_no_others(draw, wrong):
    values = draw(np.random.default_rng(0)).astype(float)
    values[: len(wrong)] = wrong
    assert np.flatnonzero(lie_apart(values)).tolist() == list(range(len(wrong)))


@pytest.mark.parametrize("n", [30, 150, 2000])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.standard_cauchy(n),
        lambda rng, n: rng.lognormal(0, 3, n),
        lambda rng, n: rng.pareto(0.7, n),
        lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
        lambda rng, n: rng.choice([1e-3, 1e-2, 1e-1, 1, 10], n),
        lambda rng, n: 1000 * (rng.random(n) < 0.5) + rng.normal(size=n),
        lambda rng, n: 1.0 * (np.arange(n) == 3),
    ],
)
def test_a_heavy_tail_or_a_second_regime_is_no_outlier(draw, n):
    rng = np.random.default_rng(0)
    assert sum(lie_apart(draw(rng, n)).any() for _ in range(100)) <= (10 if n < 100 else 3)
