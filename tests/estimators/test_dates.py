"""Dates order the rows in a fit, a bootstrap and a report, and never hinder a prediction."""

import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import fewdim
from fewdim._cli.main import main
from fewdim._data.columns.dates import chronology

KINDS = {
    "times": lambda days: days,
    "text": lambda days: days.dt.strftime("%Y-%m-%d"),
    "dates": lambda days: days.dt.date,
    "periods": lambda days: days.dt.to_period("D"),
}


@pytest.fixture(scope="module")
def walks():
    """Shuffled rows, whose index is their place in time."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 2)).cumsum(axis=0), columns=["a", "b"])
    X = X.assign(day=pd.date_range("2020-01-01", periods=100)).sample(frac=1, random_state=0)
    y = (X.a + 0.1 * rng.normal(size=100)).rename("y")
    with pytest.warns(fewdim.DataWarning, match="in the order of 'day'"):
        return fewdim.MultiIndexRegressor(effort="quick", random_state=0).fit(X, y), X, y


@pytest.fixture
def draws(monkeypatch):
    """It records each resample's call, whose first argument is the rows to draw from."""
    module = sys.modules[fewdim.bootstrap.__module__]
    monkeypatch.setattr(module, "_resampled", spy := Mock(wraps=vars(module)["_resampled"]))
    return spy


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_date_has_the_same_order(walks, kind):
    _, X, _ = walks
    np.testing.assert_array_equal(chronology(KINDS[kind](X.day)), X.index)


@pytest.mark.parametrize("kind", KINDS)
def test_one_dated_row_can_be_predicted(walks, kind):
    model, X, _ = walks
    row = X.assign(day=KINDS[kind](X.day)).iloc[:1]
    assert model.predict(row) == model.predict(row[["a", "b"]])


def test_dates_that_are_declared_a_category_are_an_input():
    days = pd.date_range("2020-01-01", periods=12).strftime("%Y-%m-%d")
    X = pd.DataFrame({"a": np.cos(np.arange(20)), "day": pd.Categorical([*days, *days[:8]])})
    model = fewdim.MultiIndexRegressor(effort="quick", rank=1, random_state=0).fit(
        X, X.a + X.index % 3
    )
    assert list(model.feature_names_in_) == ["a", "day"]


def test_a_bootstrap_draws_blocks_in_the_order_of_the_dates(walks, draws):
    model, X, y = walks
    fewdim.bootstrap(model, X, y, n_resamples=2, random_state=0)
    np.testing.assert_array_equal(draws.call_args.args[0].groups, X.index // 20)


def test_a_bootstrap_without_the_dates_warns(walks):
    model, X, y = walks
    with pytest.warns(UserWarning, match="drawn one by one"):
        fewdim.bootstrap(model, X[["a", "b"]], y, n_resamples=2, random_state=0)


@pytest.mark.parametrize(
    "command",
    ["fit t.csv --target y --effort quick --jobs 1 --report r.html", "report m t.csv -o r.html"],
)
def test_the_commands_draw_blocks_too(walks, draws, command, tmp_path, monkeypatch):
    model, X, y = walks
    monkeypatch.chdir(tmp_path)
    X.assign(y=y).to_csv("t.csv", index=False)
    model.save("m")
    assert main([*command.split(), "--bootstrap", "2"]) == 0
    np.testing.assert_array_equal(draws.call_args.args[0].groups, X.index // 20)
    assert "resamples of the blocks of rows" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_the_ranges_of_slopes_allow_for_errors_that_wander():
    held = []
    for seed in range(8):
        series = np.random.default_rng(seed).normal(size=(120, 4)).cumsum(axis=0)
        model = fewdim.MultiIndexRegressor(effort="quick", random_state=0)
        slopes = model.fit(series[:, :3], series[:, 0] + 0.3 * series[:, 3]).summary()
        held += [*(slopes.lower <= [1, 0, 0]) & (slopes.upper >= [1, 0, 0])]
    assert np.mean(held) >= 0.8  # with independent rows it is 0.6
