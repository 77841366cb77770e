"""Values under the training range, zero and less among them, where the fit chose a logarithm."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import fewdim
from fewdim import MultiIndexClassifier, MultiIndexRegressor, Space
from fewdim.plot import PredictionDisplay, SummaryDisplay

pytestmark = pytest.mark.filterwarnings("ignore::fewdim.DataWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"area": RNG.uniform(2, 6, 60), "load": 10 ** RNG.uniform(0, 6, 60)})
Y = (X.area**2 * X.load**0.5).rename("sag")
KNOT = X.load.min() / 2
LOW = pd.DataFrame({"area": 4.0, "load": KNOT * np.array([1.5, 1, 0.5, 0, -1, -3])})


def quick(kind=MultiIndexRegressor, **settings):
    return kind(effort="quick", random_state=0, **settings)


def continued_law(rows):
    """The law, with the load's logarithm going on as its tangent under the knot."""
    logs = [np.log(x) if x > KNOT else np.log(KNOT) + (x - KNOT) / KNOT for x in rows.load]
    return np.asarray(rows.area**2 * np.exp(np.array(logs) / 2))


@pytest.fixture(scope="module")
def law():
    model = quick().fit(X, Y)
    assert model.logarithms_ == ["sag", "area", "load"]
    return model


def test_the_logarithm_goes_on_as_its_tangent(law):
    np.testing.assert_allclose(law.predict(LOW), continued_law(LOW), rtol=1e-3)
    np.testing.assert_allclose(law.link(law.transform(LOW)), law.predict(LOW))
    lower, upper = law.predict_interval(LOW)
    assert ((lower > 0) & (lower <= law.predict(LOW)) & (law.predict(LOW) <= upper)).all()


def test_such_rows_are_flagged_however_many_decades_the_training_rows_span(law):
    least = X.nsmallest(1, "load")
    assert not law.extrapolates(least)[0]
    assert law.extrapolates(least.assign(load=0.9 * KNOT))[0]
    assert law.extrapolates(LOW[2:]).all()


def test_the_gradient_is_the_slope_of_the_predictions(law):
    step = 1e-6
    above, below = (law.predict(LOW.assign(load=LOW.load + s)) for s in (step, -step))
    slopes = (above - below) / (2 * step)
    np.testing.assert_allclose(law.predict_gradient(LOW)[:, 1], slopes, rtol=1e-4)


def test_a_file_keeps_the_tangent(law, tmp_path):
    law.save(tmp_path / "model")
    loaded = fewdim.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(LOW), law.predict(LOW))
    assert loaded.extrapolates(LOW[2:]).all()
    assert loaded.logarithms_ == law.logarithms_


def test_only_a_named_input_must_be_positive():
    model = quick(log_features=["auto", "area"]).fit(X, Y)
    np.testing.assert_allclose(model.predict(LOW), continued_law(LOW), rtol=1e-3)
    with pytest.raises(ValueError, match=r"positive.*'area'"):
        model.predict(LOW.assign(area=0))


def test_a_missing_input_is_imputed_beside_a_zero():
    model = quick(missing="impute").fit(X, Y)
    predicted = model.predict(LOW.assign(area=np.nan))
    assert (np.diff(predicted) < 0).all()
    assert predicted[-1] > 0


def test_a_classifier_takes_a_zero():
    more = pd.concat([X, X.assign(load=X.load.to_numpy()[::-1])], ignore_index=True)
    model = quick(MultiIndexClassifier).fit(more, more.area**4 * more.load > 1e5)
    assert "load" in model.logarithms_
    assert not model.predict(LOW).any()
    assert model.extrapolates(LOW[2:]).all()


@pytest.mark.parametrize("bounds", [[(2, 4), (0, 50)], Space({"area": (2, 4), "load": (-1, 50)})])
def test_suggestions_reach_bounds_of_zero_and_less(law, bounds):
    least = fewdim.suggest(law, "min", bounds=bounds, random_state=0)
    assert least.X.to_numpy().tolist() == [[2, -1 if isinstance(bounds, Space) else 0]]
    found = fewdim.suggest(law, 1.2 * least.prediction[0], bounds=bounds, n=3, random_state=0)
    assert (found.X.load < KNOT).all()
    np.testing.assert_allclose(law.predict(found.X), [1.2 * least.prediction[0]] * 3, rtol=1e-6)


def test_suggestions_keep_a_rule_on_the_tangent(law):
    space = Space({"area": (2, 4), "load": (0, 50)}, ["area + 10*load >= 5"])
    area = np.linspace(2, 4, 2001)
    best = law.predict(pd.DataFrame({"area": area, "load": (5 - area) / 10})).min()
    found = fewdim.suggest(law, "min", bounds=space, random_state=0)
    assert found.prediction[0] == pytest.approx(best, rel=1e-3)


def test_questions_take_a_space_that_reaches_below_zero(law):
    space = Space({"area": (3, 4), "load": (-1, 2)})
    rows = space.sample(4096, random_state=0)
    mean = fewdim.propagate(law, space, random_state=0).mean["estimate"]
    assert mean == pytest.approx(continued_law(rows).mean(), rel=0.01)
    assert fewdim.sensitivity(law, space, random_state=0).first.estimate["load"] > 0.8


def test_calibration_finds_a_negative_value(law):
    space = Space({"area": (3, 4), "load": (-1, 2)})
    rows = pd.DataFrame({"area": np.linspace(3, 4, 5), "load": -0.3})
    measured = rows[["area"]].assign(sag=continued_law(rows))
    found = fewdim.calibrate(law, space, measured, noise=0.01, random_state=0)
    assert found.summary.estimate["load"] == pytest.approx(-0.3, abs=0.02)


def test_a_report_scores_and_draws_rows_with_zeros(law, tmp_path):
    rows = X.assign(area=X.area * 1.01, load=np.r_[0, -KNOT, X.load[2:]])
    y = np.r_[0, continued_law(rows)[1:]]
    fewdim.report(law, rows, y, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Its R² on them is 0.98" in page  # only the sag of 0 is missed
    assert "1 row is far from its prediction" in page
    for display in PredictionDisplay, SummaryDisplay:
        assert display.from_estimator(law, rows, y).ax_.get_yscale() == "linear"
        assert display.from_estimator(law, X, Y).ax_.get_yscale() == "log"
    pyplot.close("all")
