"""A study's page: what it says of each kind of study, and how it answers in a browser."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fewdim import MultiIndexRegressor, Space, Study
from fewdim._design.campaign import Campaign
from fewdim._report import drawing
from fewdim._report.study import page

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

A, COST = "</script><i>a", '<!--"cost'
SPACE = Space({A: (1.0, 3.0), "b": (1.0, 3.0), "n": [1, 2, 5], "kind": ["<b>x", "y", None]})
PLAIN = Space({"a": (-1.0, 1.0), "b": (-1.0, 1.0)})


@pytest.fixture(autouse=True)
def quick_fits(monkeypatch):
    fit = MultiIndexRegressor.fit

    def quick(model, *arguments, **keywords):
        return fit(model.set_params(effort="quick", cv=3), *arguments, **keywords)

    monkeypatch.setattr(MultiIndexRegressor, "fit", quick)


@pytest.fixture
def said(tmp_path, monkeypatch):
    """The words of a study's page, which is written without its pictures."""
    monkeypatch.setattr(drawing, "_address", lambda draw: "data:,")

    def text_of(study):
        study.report(tmp_path / "page.html")
        text = (tmp_path / "page.html").read_text(encoding="utf-8")
        text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", text, flags=re.DOTALL)
        assert not re.search(r"\b(nan|inf)\b", text)
        return " ".join(html.unescape(text).split())

    return text_of


def told(rows, space=PLAIN, **arguments):
    study = Study(space, random_state=0, **arguments)
    study.tell(rows)
    return study


def beams(**arguments):
    """Runs fail where b is over 2.6."""
    X = SPACE.sample(40, 0)
    rows = X.assign(
        **{COST: X[A] + X.b / X.n + (X.kind == "y")}, sag=9 / X[A] ** 2, load=X[A] * X.b
    )
    rows.loc[X.b > 2.6, COST] = np.nan
    rows["run_error"] = [f"<u>No mesh at {b:.2f}" if b > 2.6 else None for b in X.b]
    return told(rows, SPACE, limits={"load": (3, None)}, **arguments)


def cells(tab, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return tab.locator(f"{table} tbody tr").evaluate_all(script)


def test_the_page_leads_with_the_best_design_and_its_table_sorts(said, opened, tmp_path):
    said(study := beams(minimize=COST))
    tab, best, table = opened(tmp_path / "page.html", width=360), study.best, study.table
    assert tab.locator("h1").text_content() == f"The least {COST} found is {best[COST]:.5g}"
    assert [row[:2] for row in cells(tab, "#design")] == [
        [k, str(best[k])] for k in table.columns[:4]
    ]
    ((name, _, limit, margin),) = cells(tab, "#margins")
    assert (name, limit, margin.split()[0]) == ("load", "at least 3", f"{best.load - 3:.3g}")
    assert tab.locator("main i, main u, script").count() == 2
    assert tab.evaluate("document.documentElement.scrollWidth") == 360

    failed = table[table.run_status == "failed"]
    region = f"b is {failed.b.min():.4g} or more: {len(failed)} of the {len(failed)} there"
    assert region in tab.locator("#failures").text_content()
    assert [row[:2] for row in cells(tab, "#failures")] == [
        [failed.run_error.iloc[0], str(len(failed))]
    ]

    (predicted,) = study.model.predict(table.loc[[best.name], table.columns[:4]])
    assert float(tab.locator(".tile b").first.text_content()) == pytest.approx(predicted, rel=5e-4)
    tab.locator("#input-0").fill("1.5")
    for b, standing in ("2.4", "met"), ("2", "in doubt"), ("1.2", "not met"):  # the load is 1.5 b
        tab.locator("#input-1").fill(b)
        assert tab.locator(".tile small").last.text_content() == f"at least 3: {standing}"

    for is_rising in True, False:
        tab.locator("#runs button").nth(2).press("Enter")
        order = table.sort_values(COST, ascending=is_rising, kind="stable").index + 1
        assert [int(row[0]) for row in cells(tab, "#runs")] == order.tolist()


def test_choosing_a_point_of_the_front_shows_its_design(opened, tmp_path):
    study = beams(minimize=[COST, "sag"])
    study.report(tmp_path / "page.html")
    tab, front = opened(tmp_path / "page.html"), study.front
    assert [int(row[0]) - 1 for row in cells(tab, "#front")] == front.index.tolist()

    def assert_shows(shown, at):
        run = front.iloc[at]
        assert [float(row[1]) for row in cells(shown, "#design")[:3]] == run.iloc[:3].tolist()
        assert shown.locator(".scores dd").last.text_content() == f"{run.sag:.5g}"
        assert float(shown.locator("#input-0").input_value()) == run[A]

    # The design of least cost has the most sag, and the last is the nearest to the bottom right.
    picture = tab.locator(".chooser")
    width, height = (picture.bounding_box()[side] for side in ("width", "height"))
    picture.click(position={"x": 1, "y": 1})
    assert_shows(tab, 0)
    picture.click(position={"x": width - 1, "y": height - 1})
    assert_shows(tab, -1)
    tab.locator(".menu select").press("ArrowUp")
    assert_shows(tab, -2)
    live, still = (opened(tmp_path / "page.html", scripts) for scripts in (True, False))
    assert_shows(still, len(front) // 2)
    assert still.locator(".tile em").text_content() == live.locator(".tile em").text_content()


def test_a_thousand_runs_give_a_whole_page_under_five_megabytes(tmp_path, monkeypatch):
    monkeypatch.setattr(Campaign, "_beliefs", lambda *_: None)  # slow, and no part of the size
    space = Space({f"x{k}": (1.0, 3.0) for k in range(30)})
    X = space.sample(1000, 0)
    rows = X.assign(y=X.x0 + X.x1, z=X.x2 - X.x0)
    told(rows, space, minimize="y", limits={"z": (None, 0)}).report(path := tmp_path / "page.html")
    assert path.stat().st_size < 5e6
    assert not re.search("left out|leaves out", path.read_text(encoding="utf-8"))


def test_a_page_that_would_be_too_large_leaves_out_a_model_and_some_inputs(said, monkeypatch):
    monkeypatch.setattr(page, "MOST_BYTES", 1000)
    monkeypatch.setattr(page, "MOST_CELLS", 10)
    X = PLAIN.sample(10, 0)
    text = said(told(X.assign(y=X.a, z=X.b), minimize="y", limits={"z": (None, 5)}))
    assert "The model of the limited outputs is left out here" in text
    assert "at most 5:" not in text
    assert "leaves out the last 1 of the inputs. Run Status y z a 1 " in text


def test_a_study_without_results_says_so(said):
    study = Study(PLAIN, minimize="y", budget=9, random_state=0)
    assert "0 runs · a budget of 9 No run has finished yet" in said(study)
    study.tell(study.ask(4)[:3].assign(y=np.nan))
    text = said(study)
    assert "4 runs: 3 failed and 1 pending" in text
    assert "No run has succeeded" in text
    assert "No reason was recorded. 3 1, 2 and 3" in text


def test_without_an_allowed_run_the_nearest_is_shown(said):
    rows = PLAIN.sample(4, 0).assign(y=[1, 2, 3, 4], z=[9, 6, 7, 8])
    text = said(told(rows, maximize="y", limits={"z": (None, 5)}))
    assert "No run is within the limits yet" in text
    assert "The nearest design: run 2" in text
    assert "z 6 at most 5 misses by 1 (20%)" in text
    assert "A model needs 5 successful runs" in text


@pytest.mark.parametrize(
    ("order", "advice"),
    [(1, "look worthwhile: the last 4 runs improved y by"), (-1, "the last 4 runs found nothing")],
)
def test_more_runs_look_worthwhile_while_the_latest_gain(said, order, advice):
    X = PLAIN.sample(16, 0)
    assert advice in said(told(X.assign(y=X.a + 2 * X.b).sort_values("y")[::order], maximize="y"))


def test_a_noisy_study_gives_the_mean_and_its_range(said):
    X = pd.concat([PLAIN.sample(10, 0)] * 2, ignore_index=True)
    study = told(X.assign(y=X.a + np.random.default_rng(0).normal(0, 0.2, 20)), minimize="y")
    text, best = said(study), study.best
    assert f"The least y found is about {best.y_estimate:.5g}" in text
    assert f"{best.y_lower:.5g} to {best.y_upper:.5g}" in text


def test_a_learning_study_leads_with_its_score_and_names_its_cheap_runs(said):
    X, cheap = PLAIN.sample(12, 0), PLAIN.sample(30, 1)
    study = told(X.assign(y=X.a**2), learn="y", low_fidelity=cheap.assign(y=2 * cheap.a**2 + 1))
    text = said(study)
    score = float(re.search(r"The model explains ([\d.]+)% of the variance", text)[1])
    assert score == pytest.approx(100 * study.model.cv_score_, abs=0.05)
    assert "also learns from 30 cheap runs" in text
    assert "best design" not in text


def test_a_robust_design_has_its_reliability_and_its_margin(said):
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"a": rng.uniform(1, 3, 20), "k": rng.normal(0, 0.2, 20)})
    study = told(
        runs.assign(y=runs.a, z=2 * runs.a + runs.k),
        Space({"a": (1.0, 3.0)}),
        scatter=Space({"k": stats.norm(0, 0.1)}),
        minimize="y",
        limits={"z": (4, None)},
    )
    text, best = said(study), study.best
    assert f"a mean y of about {best.y:.5g}, and {100 * best.reliability:.4g}% good parts" in text
    margin = float(re.search(r"at least 4 ([\d.]+) \(", text)[1])
    assert margin == pytest.approx(2 * best.a - 4, abs=0.005)
