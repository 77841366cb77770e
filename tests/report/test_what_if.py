"""The sliders of a model's report, in a browser. The model's own methods judge what they show."""

import base64
import json
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewdim
from fewdim._estimators.base import fitted_model
from fewdim._report import drawing

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STORED = Path(__file__).parents[1] / "files" / "stored"
SPAN, LOAD, ALLOY = "</script><b>span", "<!--load", "a\"l'loy"
ALLOYS = ["</option>tin", "brass", "{{ steel }}"]

# Types each row into the fields, and reads what the page then shows.
TYPE_ROWS = """rows => rows.map(row => {
  row.forEach((value, at) => {
    const field = document.getElementById(`input-${at}`);
    field.value = field.options ? [...field.options].find(o => o.text === value).value : value;
  });
  document.getElementById("input-0").dispatchEvent(new Event("input", { bubbles: true }));
  const texts = selector => [...document.querySelectorAll(selector)].map(e => e.textContent);
  return [".tile b", ".tile .interval", "[role=status]", "#likeliest"].map(texts);
})"""


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """Drawing is most of a report's time, and has tests of its own."""
    monkeypatch.setattr(drawing, "_address", lambda draw: "data:,")


@pytest.fixture(scope="module")
def beams():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({SPAN: rng.uniform(1, 2, 150), LOAD: 10 ** rng.uniform(1, 4, 150)})
    X = X.assign(
        **{ALLOY: pd.Categorical(rng.choice(ALLOYS, 150)), "ribs": rng.integers(2, 7, 150)}
    )
    noise = rng.normal(0, 0.05, 150) * X[SPAN] ** 3
    y = X[LOAD] * np.exp(X[SPAN] ** 2 - (X[ALLOY] == "brass") + noise) / X.ribs
    return fewdim.MultiIndexRegressor(effort="quick", random_state=0).fit(X, y), X, y


def written(model, X, y, tmp_path):
    fewdim.report(model, X, y, tmp_path / "page.html")
    return tmp_path / "page.html"


def assert_printed(text, value):
    """A value is right to its last printed digit, of which there are four or more."""
    shown = Decimal(text)
    unit = 10.0 ** min(shown.normalize().as_tuple().exponent, shown.adjusted() - 3)
    assert abs(float(shown) - value) <= 0.5001 * unit, (text, value)


def assert_agrees(tab, model, X, warns=True):
    """Returns whether each row was called unlike the training rows."""
    encoder = fitted_model(model).encoder
    typed = encoder.select(X).astype(object)
    for column in encoder.inputs:
        if column.levels:
            codes = column.codes(typed[column.name])
            typed[column.name] = np.array([*column.labels, "(none)"])[codes]
    shown = tab.evaluate(TYPE_ROWS, typed.fillna("").to_numpy().tolist())
    values, intervals, cautions, labels = zip(*shown, strict=True)
    if hasattr(model, "classes_"):
        assert [label for (label,) in labels] == list(map(str, model.predict(X)))
        assert list(values) == [[f"{p:.1%}" for p in row] for row in model.predict_proba(X)]
    else:
        names = tab.locator(".tile span").all_text_contents()
        outputs = [encoder.target_names.index(name) for name in names]
        true = np.reshape([model.predict(X), *model.predict_interval(X)], (3, len(X), -1))
        ends = np.array([[text.split(" to ") for text in row] for row in intervals])
        texts = np.array([values, ends[..., 0], ends[..., 1]])
        for text, value in zip(texts.ravel(), true[..., outputs].ravel(), strict=True):
            assert_printed(text, value)
    unlike = [text == "This point is unlike the training rows." for (text,) in cautions]
    assert unlike == (model.extrapolates(X).tolist() if warns else [False] * len(X))
    return unlike


def stretched(X, count=24):
    """Rows that go from among those of X to far outside, and stay positive where those are."""
    X, rng = X.iloc[:count].copy(), np.random.default_rng(0)
    for name in X.select_dtypes(float):
        X[name] *= np.exp(rng.normal(size=len(X)) * np.linspace(0, 1.5, len(X)) ** 2)
    return X


def test_the_page_agrees_with_the_model_and_keeps_names_as_text(beams, opened, tmp_path):
    model, X, y = beams
    assert {LOAD, "y"} <= set(model.logarithms_)
    tab, rows = opened(written(model, X, y, tmp_path)), stretched(X, 60)
    rows.loc[0, LOAD] = X[LOAD].min() / 2.1  # under the knot of its logarithm
    assert 10 < sum(assert_agrees(tab, model, rows)) < 50
    assert set(tab.locator(".control label").all_text_contents()) == set(X)
    assert set(tab.locator("option").all_text_contents()) == set(ALLOYS)
    assert tab.locator("script").count() == 2


@pytest.mark.parametrize(
    "name",
    [
        "format_1/categories",
        "format_1/outputs",
        "format_2/outputs",
        *(f"format_3/{name}" for name in ("outputs", "counts", "count_curve", "robust")),
        *(f"format_3/{name}" for name in ("classifier", "three_classes", "imputing")),
    ],
)
def test_every_kind_of_model_has_its_answers(name, opened, tmp_path):
    path = STORED / f"{name}.fewdim"
    question = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))["question"]
    model, table = fewdim.load(path), pd.read_csv(path.parent / question["table"])
    X = table[model.feature_names_in_]
    tab = opened(written(model, X, model.predict(X), tmp_path))
    if is_old := name.startswith("format_2"):  # its intervals rest on rows, which no page may hold
        model.save(tmp_path / "again")
        model = fewdim.load(tmp_path / "again")
    assert is_old == ("once it is saved again" in tab.content())
    warns = not name.startswith("format_1")
    assert any(assert_agrees(tab, model, stretched(X), warns)) == warns


def test_a_model_of_many_inputs_agrees_too(opened, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 70))).add_prefix("x")
    y = 1e6 + X.x50.to_numpy() + rng.normal(0, 0.1, 120)
    model = fewdim.MultiIndexRegressor(effort="quick", rank=1, cv=2, random_state=0).fit(X, y)
    tab = opened(written(model, X, y, tmp_path))
    assert 0 < sum(assert_agrees(tab, model, stretched(X))) < 24
    assert tab.locator(".control label").first.text_content() == "x50"


def test_a_page_holds_no_row_of_a_file_that_has_them(tmp_path):
    model = fewdim.load(STORED / "format_2" / "outputs.fewdim")
    X = pd.read_csv(STORED / "format_2" / "runs.csv")[model.feature_names_in_]
    page = written(model, X, model.predict(X), tmp_path).read_text(encoding="utf-8")
    (program,) = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    numbers = np.concatenate([np.frombuffer(base64.b64decode(c)) for c in program["constants"]])

    def share_held(support):
        places = support.anchors @ support.whitener
        held = -2 * (places - places.mean(axis=0))
        return np.isclose(held[..., None], numbers, rtol=1e-9, atol=0).any(axis=2).mean()

    fitted = fitted_model(model)
    assert share_held(fitted.without_rows().support) == 1
    assert share_held(fitted.support) == 0


def test_the_keyboard_moves_a_slider_and_the_curves_follow(beams, opened, tmp_path):
    model, X, y = beams
    tab = opened(written(model, X, y, tmp_path), width=360)
    first = tab.locator(".tile b").text_content()
    tab.locator("#input-3").focus()
    for key in "Tab", "End", "ArrowLeft":
        tab.keyboard.press(key)
    assert tab.locator("#input-3").input_value() == "5"
    point = {name: tab.locator(f"#input-{at}").input_value() for at, name in enumerate(X)}
    point = {k: sorted(ALLOYS)[int(v)] if k == ALLOY else float(v) for k, v in point.items()}
    assert_printed(tab.locator(".tile b").text_content(), model.predict(pd.DataFrame([point]))[0])

    # The height of the curve is linear in the logarithm of the prediction.
    tab.wait_for_timeout(100)
    path = tab.locator('[data-at="0"] .line').get_attribute("d").removesuffix("h0")
    places, heights = np.array(re.findall(r"([^ML,]+),([^L]+)", path), dtype=float).T
    spans = X[SPAN].min() + places / 100 * np.ptp(X[SPAN])
    if SPAN in model.logarithms_:
        spans = X[SPAN].min() * (X[SPAN].max() / X[SPAN].min()) ** (places / 100)
    true = np.log(model.predict(pd.DataFrame(point | {SPAN: spans})))
    assert np.corrcoef(heights, true)[0, 1] == pytest.approx(-1, abs=1e-9)

    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    tab.locator("#input-0").fill("")
    assert tab.locator("[role=status]").text_content() == "The model cannot take these values."
    tab.get_by_text("Reset").press("Enter")
    assert tab.locator(".tile b").text_content() == first


def test_without_scripts_the_page_shows_the_first_answer(beams, opened, tmp_path):
    path = written(*beams, tmp_path)
    live, still = opened(path), opened(path, scripts=False)
    assert still.locator(".tile").inner_text() == live.locator(".tile").inner_text()
    assert still.locator("#input-0").is_disabled()
    assert not still.locator("[type=range]").first.is_visible()
