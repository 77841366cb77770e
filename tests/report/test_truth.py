"""What the report says of a table, against what is known to be in it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fewdim
from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim._data.encoding.column import Column
from fewdim._estimators.base import fitted_model, of_table
from fewdim._questions.partial_dependence import grid_of
from fewdim._report import curve_pictures, drawing
from fewdim._report.curves import find_curves
from fewdim._report.dependence import Dependence, SharedErrors
from fewdim._report.report import render
from fewdim._report.residuals import WrongClasses, residuals
from fewdim._report.rows import ReportRows

pytestmark = pytest.mark.filterwarnings("ignore::fewdim.DataWarning")

N = 200
X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (N, 3)), columns=["step", "ramp", "idle"])
X.index = pd.RangeIndex(2, N + 2, name="line")
NOISE = np.random.default_rng(1).normal(0, 0.1, N)
Y = (0.5 * np.tanh(15 * X.step) + 1.5 * X.ramp).to_numpy() + NOISE


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr(drawing, "_address", lambda draw: "")


def rows_of(X, y, targets=("y",), effort="quick", **arguments):
    model = MultiIndexRegressor(effort=effort, random_state=0, **arguments).fit(X, y)
    return ReportRows(of_table(model, targets), X, y, "")


def effect_of(rows, at):
    return Dependence(rows, at, grid_of(fitted_model(rows.model).encoder, rows.sample.X, at))


@pytest.fixture(scope="module")
def rows():
    return rows_of(X, Y, effort="normal", rank=2)


def test_a_short_steep_effect_swells_the_slopes_but_not_the_shares(rows):
    assert rows.model.feature_importances_[0] > 1.5 * rows.shares.overall[0]
    variances = np.array([0.25 * (1 - 1 / 15), 1.5**2 / 3, 0])
    np.testing.assert_allclose(rows.shares.overall, variances / variances.sum(), atol=0.05)
    lead, idle = rows.shares.sentences()
    assert lead.startswith("By share of variance, the inputs that matter most are ramp (7")
    assert idle == "Under 1%: idle."


def test_the_shares_are_the_total_indices_where_inputs_are_independent(rows):
    space = fewdim.Space(dict.fromkeys(X, (-1.0, 1.0)))
    total = fewdim.sensitivity(rows.model, space, random_state=0).total.estimate[list(X)]
    np.testing.assert_allclose(rows.shares.overall, total / total.sum(), atol=0.04)


def test_inputs_that_nearly_determine_each_other_are_tied():
    rng = np.random.default_rng(2)
    a, b, c, free = rng.normal(size=(4, N))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "sum": a + b + c + 2 * NOISE, "free": free})
    assert np.triu(frame.corr().abs(), 1).max() < 0.7
    shares = rows_of(frame, a + 2 * free + NOISE).shares
    assert [tie.tolist() for tie in shares.effects.ties] == [[0, 1, 2, 3]]
    assert shares.overall[4] == pytest.approx(0.8, abs=0.07)


def test_an_effect_is_the_mean_prediction_in_the_users_units():
    frame = X.assign(ramp=np.exp(X.ramp))
    logged = rows_of(frame, np.exp(Y), log_features=["ramp"], log_target=True)
    effect = effect_of(logged, 1)
    values = effect.column.decode(effect.grid)
    assert (values[0], values[-1]) == pytest.approx((frame.ramp.min(), frame.ramp.max()))
    slow = [np.exp(np.log(logged.model.predict(frame.assign(ramp=v))).mean()) for v in values]
    np.testing.assert_allclose(effect.means[:, 0], slow, rtol=0.02)


def test_a_band_is_no_narrower_than_the_noise_allows_and_is_near_the_truth(rows):
    effect = effect_of(rows, 1)
    lower, upper = effect.band[:, :, 0]
    half, truth = (upper - lower) / 2, 1.5 * effect.grid[:, 0] + 0.5 * np.tanh(15 * X.step).mean()
    assert 1.645 * NOISE.std() / np.sqrt(N) < half.min() < half.max() < 0.2
    assert (np.abs(effect.means[:, 0] - truth) < 2 * half).all()


def test_the_design_effect_is_that_of_the_errors_full_covariance():
    rng, labels = np.random.default_rng(5), np.arange(300).repeat(4)
    shared = SharedErrors.of(
        labels, rng.normal(size=(1200, 2)) + [0, 2] * NOISE[labels % N, None] * 10
    )
    np.testing.assert_allclose(shared.correlations, [0, 0.8], atol=0.07)
    B = np.vander(rng.normal(size=300)[labels] + rng.normal(0, 0.3, 1200), 3)
    H, rho = B[:5] @ np.linalg.pinv(B), shared.correlations[1]
    covariance = rho * (labels[:, None] == labels) + (1 - rho) * np.eye(1200)
    slow = np.diag(H @ covariance @ H.T) / np.diag(H @ H.T)
    np.testing.assert_allclose(shared.design_effect(B[:5], B)[:, 1], slow)


def test_rows_that_share_their_errors_count_as_one_in_a_band():
    first = np.arange(N) // 8 * 8
    swept = X.assign(ramp=X.ramp.to_numpy()[first], idle=X.idle.to_numpy()[first])
    clustered = rows_of(swept, (swept.step + swept.ramp).to_numpy() + 3 * NOISE[first], rank=1)
    lower, upper = effect_of(clustered, 1).band[:, :, 0]
    assert (upper - lower).min() / 2 > 1.645 * 3 * NOISE[first].std() / np.sqrt(N / 8)


def test_held_out_predictions_follow_their_rows_in_any_order(rows):
    errors = residuals(replace(rows, X=X[::-1], y=Y[::-1]))
    assert errors.held_out
    np.testing.assert_array_equal(errors.predicted[::-1, 0], rows.model.cv_predictions_)
    assert not residuals(replace(rows, X=X + 0.01)).held_out


def test_a_mistyped_value_is_named(rows):
    wrong = replace(rows, y=Y + 2 * (np.arange(N) == 40))
    name, _, observed, _ = next(residuals(wrong).table())
    assert (name, float(observed)) == ("line 42", pytest.approx(Y[40] + 2, abs=1e-3))


def test_a_wrong_label_heads_a_classifiers_suspect_rows():
    labels, wrong = np.where(X.ramp > 0, "up", "down"), int(np.abs(X.ramp - 0.6).argmin())
    labels[wrong] = "down"
    model = MultiIndexClassifier(rank=1, effort="quick", random_state=0).fit(X, labels)
    found = WrongClasses(residuals(ReportRows(of_table(model, ["y"]), X, labels, "")))
    assert set(found.suspects) == set(np.flatnonzero(model.cv_predictions_ != labels))
    assert (found.chances["Held out"][found.suspects] <= 0.5).all()
    chances = 1 - fitted_model(model).row_predictions[wrong, 0], model.predict_proba(X)[wrong, 0]
    assert next(found.table()) == [
        f"line {wrong + 2}",
        "down",
        "up",
        *(f"{p:.1%}" for p in chances),
    ]


def test_among_many_small_shares_none_is_called_leading_or_idle(rows):
    values = np.linspace(2, 1, 200)[:, None]
    effects = replace(rows.shares.effects, values=values, ties=[])
    flat = replace(rows.shares, names=[f"x{j}" for j in range(200)], effects=effects)
    lead, needed = flat.sentences()
    assert lead == "By share of variance, no input stands out: the largest is x0 (1%)."
    assert needed.startswith("It takes 17")


@pytest.mark.usefixtures("no_drawing")
def test_a_curves_fixed_start_is_no_failure_and_its_band_holds_whole_errors():
    t = np.linspace(0, 1, 9)
    curves = np.outer(X.ramp, t) + t * np.random.default_rng(4).normal(0, 0.05, (N, 9))
    rows = rows_of(X, curves, [f"t{place:g}" for place in t], rank=1)
    page, errors = render(rows), residuals(rows)
    assert "Not every output" not in page
    assert "least 0.9" in page
    lower, upper = curve_pictures.error_band(rows.curves[0], errors, 0)
    whole = ((lower <= errors.errors) & (errors.errors <= upper)).all(axis=1)
    assert whole.mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.usefixtures("no_drawing")
def test_a_robust_fit_is_not_scored_on_the_values_that_it_left_out():
    dirty = rows_of(X, X.ramp.to_numpy() + NOISE + 50 * (np.arange(N) % 70 == 5), loss="huber")
    kept = residuals(dirty).rows
    assert sorted(kept.set_aside) == [5, 75, 145]
    assert dirty.score() < 0.1 < 0.9 < kept.score()
    assert "leaving out the 3 suspect rows" in render(dirty)


@pytest.mark.usefixtures("no_drawing")
def test_counts_are_compared_with_a_log_linear_fit():
    counts = np.random.default_rng(3).poisson(np.exp(1 + X.ramp))
    assert "A log-linear fit reaches" in render(rows_of(X, counts, loss="poisson"))


@pytest.mark.usefixtures("no_drawing")
def test_a_title_heads_the_page_as_text(rows, tmp_path):
    fewdim.report(rows.model, X, Y, tmp_path / "page.html", title="<b>Rig 4")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<h1>&lt;b&gt;Rig 4</h1>" in page
    assert "<title>&lt;b&gt;Rig 4</title>" in page


def test_a_curve_is_drawn_as_one_with_the_shares_along_it():
    t, few = np.linspace(0, 1, 11), X[:60]
    curves = np.outer(few.step, 1 - t) + np.outer(few.ramp, t) + NOISE[:60, None] / 10
    names = [f"t{place:g}" for place in t]
    rows = rows_of(few, curves[:, ::-1], names[::-1], rank=2)
    (curve,) = rows.curves
    np.testing.assert_allclose(curve.places, t)
    early, late = (1 - t) ** 2 * few.step.var(), t**2 * few.ramp.var()
    along = [rows.shares.of(at)[1] for at in curve.outputs]
    np.testing.assert_allclose(along, late / (early + late), atol=0.02)
    page = render(rows)
    assert "the curve t0 to t1" in page
    assert "The curve as ramp changes" in page
    assert "t0.5 against" not in page

    unrelated = np.random.default_rng(0).normal(size=curves.shape)
    assert not find_curves(fitted_model(rows.model).encoder.targets, unrelated)


@pytest.mark.parametrize(
    ("name", "along"), [("t{}", "t"), ("p(x={})", "x"), ("conc {} h", "conc … h"), ("{}", "point")]
)
def test_a_curves_axis_has_a_name_and_a_scale(name, along):
    for places, geometric in ((range(1, 13), False), (2 ** np.arange(12), True)):
        (curve,) = find_curves([Column(name.format(at)) for at in places], np.ones((3, 12)))
        assert (curve.along, curve.is_geometric) == (along, geometric)
