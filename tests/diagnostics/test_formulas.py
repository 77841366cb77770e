"""Inputs that were computed from the target, and honest ones that a formula also ties to it."""

import numpy as np
import pandas as pd
import pytest

import fewdim
from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._diagnostics.formulas import computed_from_target
from fewdim._diagnostics.observed import Observed

FORMULAS = {
    "ratio": lambda y, a, b: y / a,
    "inverse": lambda y, a, b: a / y,
    "product": lambda y, a, b: 1000 * y * a,
    "difference": lambda y, a, b: y - 3 * a,
    "percent": lambda y, a, b: 100 * (y - a) / a,
    "kelvin": lambda y, a, b: y / (100 * a + 273),
    "area": lambda y, a, b: y / (a * b),
    "rate": lambda y, a, b: (y - a) / b,
}


def computed(X, y):
    names = list("abcdz")
    encoder = Encoder(tuple(map(Column, names)), (Column("y"),))
    observed = Observed(encoder, X, y[:, None], np.ones(len(X)), None, ["y"], False, X, y)
    return [name for name, _, _ in computed_from_target(observed, names)]


def measured(rng):
    X = rng.uniform(1, 4, (90, 4))
    return X, 10 + 2 * np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(size=90)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_rounded_formula_of_the_target_is_named_and_its_partners_are_not(name):
    for X, y in (measured(np.random.default_rng(seed)) for seed in range(3)):
        z = [float(f"{value:.3g}") for value in FORMULAS[name](y, X[:, 0], X[:, 1])]
        assert computed(np.c_[X, z], y.round(2)) == ["z"]


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("shared", [0, 2])
def test_a_simulator_of_the_same_formula_is_honest(name, shared):
    rng = np.random.default_rng(0)
    X = np.exp(0.2 * (shared * rng.normal(size=(90, 1)) + rng.normal(size=(90, 5))))
    assert not computed(X, FORMULAS[name](*X.T[:3]))


def test_a_fit_reports_the_leak():
    X, y = measured(np.random.default_rng(0))
    X = pd.DataFrame(X, columns=["dose", "b", "c", "d"]).assign(per_dose=y / X[:, 0])
    with pytest.warns(fewdim.DataWarning, match="'per_dose' looks computed from the target"):
        fewdim.MultiIndexRegressor(effort="quick", random_state=0).fit(X, y)
