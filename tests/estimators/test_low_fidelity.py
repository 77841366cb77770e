"""Fits that learn from cheap runs too."""

import numpy as np
import pandas as pd
import pytest

import fewdim
from fewdim import MultiIndexRegressor
from fewdim._report.words import cheap_runs
from fewdim._solvers.transfer.features import bands
from fewdim._solvers.transfer.posterior import _evidence

D = 12
RNG = np.random.default_rng(0)
V, OTHER = np.split(np.linalg.qr(RNG.normal(size=(D, 4)))[0], 2, axis=1)
X, X_LOW, X_NEW = (
    pd.DataFrame(RNG.uniform(-1.7, 1.7, (n, D)), columns=list("abcdefghijkl"))
    for n in (20, 150, 500)
)

pytestmark = pytest.mark.filterwarnings("ignore::fewdim.DataWarning", "ignore:No direction")


def hill(rows, basis=V):
    z = rows.to_numpy() @ basis
    return np.tanh(z[:, 0]) + 0.5 * z[:, 1] ** 2


def fitted(y, y_low, rows=X, low=X_LOW, **arguments):
    model = MultiIndexRegressor(effort="quick", random_state=0, **arguments)
    return model.fit(rows, y, low_fidelity=(low, y_low))


TILTED = V + 0.1 * OTHER


@pytest.mark.parametrize(
    "costly",
    [
        lambda rows: 3 * hill(rows) + 0.2 * rows.a.to_numpy() - 4,
        lambda rows: (rows.to_numpy() @ V).prod(axis=1),
        lambda rows: hill(rows, TILTED),
    ],
    ids=["its value", "its directions", "tilted directions"],
)
def test_the_costly_model_may_follow_the_cheap_one(costly):
    model = fitted(costly(X), hill(X_LOW))
    alone = MultiIndexRegressor(effort="quick", random_state=0).fit(X, costly(X))
    ours, theirs = (1 - each.score(X_NEW, costly(X_NEW)) for each in (model, alone))
    assert ours < 0.1 and ours < theirs / 4
    assert len(model.cv_predictions_) == len(X)
    assert "helped" in cheap_runs(model)[0]


def test_useless_cheap_runs_do_no_harm_and_give_no_score():
    def costly(rows):
        return rows.a - 2 * rows.b

    model = fitted(costly(X), hill(X_LOW))
    assert model.score(X_NEW, costly(X_NEW)) > 0.9999 and "did not help" in cheap_runs(model)[0]
    noise = fitted(np.random.default_rng(1).normal(size=len(X)), hill(X_LOW))
    assert noise.rank_ == 0 and noise.cv_score_ < 0.1


def test_columns_are_matched_by_name_and_an_output_may_be_absent(tmp_path):
    def outputs(rows):
        return pd.DataFrame({"lift": hill(rows), "drag": (rows.to_numpy() @ V).prod(axis=1)})

    low = X_LOW.iloc[:, ::-1].assign(mesh=1)
    model = fitted(outputs(X), outputs(X_LOW)[["lift"]] * 0.8, low=low)
    assert model.score(X_NEW, outputs(X_NEW)) > 0.9
    model.save(tmp_path / "model")
    loaded = fewdim.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(X_NEW), model.predict(X_NEW))
    assert cheap_runs(loaded) == cheap_runs(model)


def test_the_cheap_runs_choose_the_logarithms():
    def law(rows):
        return (rows.iloc[:, :6] ** [1, -2, 0.5, 1, -1, 0.3]).prod(axis=1)

    rows, low, new = (np.exp(each / 2) for each in (X.iloc[:8], X_LOW, X_NEW))
    model = fitted(2 * law(rows) ** 1.1, law(low), rows, low)
    assert model.score(new, 2 * law(new) ** 1.1) > 0.99 and "a" in model.logarithms_


@pytest.mark.parametrize(
    ("low_fidelity", "message"),
    [
        ((X_LOW.drop(columns="c"), hill(X_LOW)), "In the cheap runs: .*'c'"),
        ((X_LOW.assign(d=1000 * X_LOW.d), hill(X_LOW)), "'d' is from .* same units"),
        ((X_LOW.assign(e=X_LOW.e + 273), hill(X_LOW)), "'e' is from .* same units"),
        ((X, hill(X)), "very same rows"),
        ((X_LOW, hill(X)), "150 rows of inputs, but 20 of outputs"),
        ((X_LOW[:5], hill(X_LOW)[:5]), "At least 10"),
        ((X_LOW.iloc[[0] * 20], hill(X_LOW)[:20]), "At least 10 .* there is 1"),
        (X_LOW, "must be a pair"),
    ],
)
def test_a_wrong_cheap_table_is_named(low_fidelity, message):
    with pytest.raises(ValueError, match=message):
        MultiIndexRegressor().fit(X, hill(X), low_fidelity=low_fidelity)


def test_cheap_runs_that_the_settings_rule_out_are_named():
    with pytest.raises(ValueError, match="Cheap runs cannot be used with a fixed alpha"):
        fitted(hill(X), hill(X_LOW), alpha=0.01)
    with pytest.raises(ValueError, match=r"In the cheap runs: A logarithm .* on row"):
        fitted(hill(X) + 2, hill(X_LOW), log_target=True)


@pytest.mark.parametrize("digits", [17, 5])
def test_costly_rows_among_the_cheap_ones_do_not_reach_the_score(digits):
    y = np.random.default_rng(2).normal(size=len(X))
    y_low, low = np.r_[y, hill(X_LOW)].round(digits), pd.concat([X, X_LOW]).round(digits)
    with pytest.warns(UserWarning, match="Left out 20 cheap runs that the costly runs") as caught:
        model = fitted(y, y_low, low=low)
    assert model.cv_score_ < 0.1 and caught[0].filename == __file__


def test_the_order_of_the_cheap_rows_does_not_matter():
    y_low = hill(X_LOW)  # once, as a product's last digit depends on the order of the rows
    first, second = (fitted(hill(X, TILTED), y_low[::k], low=X_LOW[::k]) for k in (1, -1))
    np.testing.assert_allclose(first.predict(X_NEW), second.predict(X_NEW), atol=1e-6)


def test_a_costly_value_under_zero_rules_out_only_its_own_logarithm():
    def law(rows):
        return (rows.iloc[:, :6] ** [1, -2, 0.5, 1, -1, 0.3]).prod(axis=1)

    rows, low, new = (np.exp(each / 2) for each in (X.iloc[:6], X_LOW, X_NEW))
    rows.loc[0, "l"] = -0.1
    model = fitted(2 * law(rows) ** 1.1, law(low), rows, low)
    assert model.score(new, 2 * law(new) ** 1.1) > 0.99
    assert "a" in model.logarithms_ and "l" not in model.logarithms_


def test_failed_runs_and_unknown_categories_are_left_out():
    rows, low = (
        X.assign(alloy=["tin", "steel"] * 10),
        X_LOW.assign(alloy=["tin", "steel", "lead"] * 50),
    )
    with pytest.warns(UserWarning, match="Left out 51 cheap runs"):
        model = fitted(hill(X), np.r_[np.nan, hill(X_LOW)[1:] + 1], rows, low)
    assert model.score(X_NEW.assign(alloy="tin"), hill(X_NEW)) > 0.9


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_turning_bands_give_a_squared_exponential_kernel(rank):
    rng = np.random.default_rng(rank)
    Z = rng.normal(size=(200, rank))
    (F,) = bands(np.eye(rank), (2.0,), Z, rng).at(Z[:40])
    K, centring = np.exp(-np.square(Z[:40, None] - Z[:40]).sum(axis=2) / 8), np.eye(40) - 1 / 40
    np.testing.assert_allclose(centring @ F @ F.T @ centring, centring @ K @ centring, atol=0.06)


def test_the_bordered_factor_gives_the_evidence():
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(3, 6, 9)), rng.normal(size=6)
    obvious = [-(y @ np.linalg.solve(K, y) + np.linalg.slogdet(K)[1]) / 2 for K in A @ A.mT]
    np.testing.assert_allclose(_evidence(A @ A.mT, y), obvious)
