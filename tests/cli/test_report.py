"""`fewdim report` and `fewdim fit --report`."""

import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from fewdim import MultiIndexRegressor, load
from fewdim._questions import bootstrap
from fewdim._report import drawing


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    """Drawing is most of a report's time, and has tests of its own."""
    monkeypatch.setattr(drawing, "_address", lambda draw: "")


@pytest.fixture
def report(run, beams, tmp_path):
    def of(frame, model=beams.model):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        result = run("report", model, tmp_path / "rows.csv", "-o", tmp_path / "page.html")
        assert (result.status, result.out) == (0, ""), result
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return of


def test_training_rows_are_labelled_and_the_fits_notes_kept(report, beams):
    page = report(beams.frame.iloc[::-1, ::-1])
    assert "its training R² is" in page
    assert "All 60 training rows" in page
    assert "Left out &#39;run&#39;: a run number" in page


def test_a_page_names_its_tables_without_their_folders(report, beams, tmp_path):
    page = report(beams.frame)
    assert f"columns from {beams.table.name} (" in page
    assert "columns from rows.csv (" in page
    assert beams.table.parent.name not in page
    assert tmp_path.name not in page


def test_new_rows_are_a_fair_test(report, beams):
    new = beams.frame.assign(span=beams.frame.span + 0.3)
    page = report(new)
    errors = np.log(load(beams.model).predict(new) / new.sag)
    (told,) = re.findall(r"new to the model.* on them is (\d\.\d+)", page)
    assert float(told) == pytest.approx(1 - np.mean(errors**2) / np.var(np.log(new.sag)), abs=1e-3)
    assert "All 60 new rows" in page


def test_a_mixed_table_with_gaps_says_both(report, beams):
    mixed = beams.frame.copy()
    mixed.loc[:19, "span"] += 0.01
    mixed.loc[50:, "sag"] = np.nan
    page = report(mixed)
    assert "Some of these rows may be training rows" in page
    assert "Left out 10 rows with a missing or infinite value in &#39;sag&#39;" in page


@pytest.mark.filterwarnings("ignore:The input .* is a copy")
def test_a_model_from_python_takes_the_column_left_over_as_its_target(report, beams, tmp_path):
    rows = beams.frame[["span", "paint"]].assign(reach=beams.frame.span**2)
    model = MultiIndexRegressor(effort="quick", random_state=0)
    model.fit(rows[["span", "paint"]], rows.reach).save(tmp_path / "model")
    assert "reach against the first index" in report(rows, tmp_path / "model")


def test_fit_resamples_with_its_own_weights_and_groups(run, beams, tmp_path, monkeypatch):
    calls, real = [], bootstrap.bootstrap

    def watched(*arguments, **keywords):
        calls.append(keywords)
        return real(*arguments, **keywords)

    monkeypatch.setattr(bootstrap, "bootstrap", watched)
    flags = "--target sag --inputs load --log load,sag --weights span --groups run --bootstrap 2"
    result = run("fit", beams.table, *flags.split(), "--json", "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (result.status, len(result.out.splitlines())) == (0, 1)
    assert "2 resamples" in page
    assert "+1.00<small>+1.00 to +1.00</small>" in page
    np.testing.assert_allclose(calls[0]["sample_weight"], beams.frame.span)
    assert calls[0]["groups"].tolist() == list(range(60))


def test_both_commands_take_a_title(run, refused, beams, tmp_path):
    page, fit = tmp_path / "page.html", ["fit", beams.table, "--target", "sag"]
    for command in [*fit, "--report", page], ["report", beams.model, beams.table, "-o", page]:
        assert run(*command, "--title", command[0]).status == 0
        assert f"<h1>{command[0]}</h1>" in page.read_text(encoding="utf-8")
    assert "add --report" in refused(*fit, "--title", "Beams")


def test_the_terminal_and_the_page_lead_with_the_same_share(report, beams):
    (share,) = re.findall(r"share of the variance:\n +([\d.]+)%  load", beams.result.out)
    (told,) = re.findall(r"matters? most \w+ load \((\d+)%\)", report(beams.frame))
    assert float(share) == pytest.approx(int(told), abs=0.6)


def test_a_model_that_fails_on_the_table_is_called_out_at_the_top(report, beams):
    def top(frame):
        return report(frame).partition("</header>")[0]

    assert "much worse" not in top(beams.frame)
    assert "much worse" not in top(beams.frame.assign(paint=beams.frame.paint.to_numpy()[::-1]))
    broken = top(beams.frame.assign(load=beams.frame.load.to_numpy()[::-1]))
    assert "does much worse: its R² is -" in broken


def test_weights_count_in_the_score_and_rows_without_any_are_left_out(run, beams, tmp_path):
    frame = beams.frame.assign(w=np.r_[np.zeros(10), np.ones(25), np.full(25, 4)])
    frame.loc[:9, "sag"] = 1e30
    table, model, page = (tmp_path / name for name in ("t.csv", "m", "page.html"))
    frame.to_csv(table, index=False)
    flags = "--target sag --inputs load --log load,sag --weights w --bootstrap 2"
    result = run("fit", table, *flags.split(), "-o", model, "--report", page)
    text, kept = page.read_text(encoding="utf-8"), frame[10:]
    (told,) = re.findall(r"its training R² is (\d\.\d+)", text)
    expected = r2_score(np.log(kept.sag), np.log(load(model).predict(kept)), sample_weight=kept.w)
    assert float(told) == pytest.approx(expected, abs=1e-3)
    assert "All 50 training rows" in text
    assert "Left out 10 rows of weight 0" in text
    assert "mislead" not in text + result.err

    again = run("report", model, table, "-o", page, "--bootstrap", 2)
    assert "fitted with weights, but the bootstrap has none" in again.err
    assert "The fit had weights, but the resamples had none" in page.read_text(encoding="utf-8")


def test_a_bootstrap_on_part_of_the_training_table_says_so(run, beams, tmp_path):
    beams.frame[:30].to_csv(table := tmp_path / "t.csv", index=False)
    run("report", beams.model, table, "-o", page := tmp_path / "page.html", "--bootstrap", 2)
    assert "not the one that the model was fitted on" in page.read_text(encoding="utf-8")


def test_a_rare_class_is_judged_by_its_probabilities(run, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(0, 1, (400, 3)), columns=list("abc"))
    for chance, headline in [
        (0.4 * (frame.a + frame.b > 1.4), "shifts the odds"),
        (0.07, "No low"),
    ]:
        frame["y"] = np.where(random.random(400) < chance, "fail", "pass")
        frame.to_csv(table := tmp_path / "t.csv", index=False)
        run("fit", table, "--target", "y", "--report", page := tmp_path / "page.html")
        assert headline in re.findall("<h1>.*</h1>", page.read_text(encoding="utf-8"))[0]


def test_an_output_that_is_noise_gets_a_caution_and_no_inputs(run, beams, tmp_path):
    noise = np.random.default_rng(1).normal(size=60)
    frame = beams.frame.assign(square=beams.frame.span**2, noise=noise)
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    flags = "--target sag,square,noise --log load,sag"
    run(
        "fit",
        table,
        *flags.split(),
        "--report",
        page := tmp_path / "page.html",
        "-o",
        tmp_path / "m",
    )
    text = page.read_text(encoding="utf-8")
    assert "the held-out R² is low for noise (" in text
    assert re.findall(r">(\w+)</span>.*None found", text) == ["noise"]
    for target in ("noise", "square"):
        result = run("suggest", tmp_path / "m", "--maximize", "--target", target)
        assert ("poorly" in result.err) == (target == "noise")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit beams.csv --target sag --bootstrap 5", "add --report"),
        ("fit beams.csv --target sag --report beams.csv", "also an input"),
        ("fit beams.csv --target sag --report same -o ./same", "its own file"),
        ("fit beams.csv --target sag --report absent/page.html", "No such file"),
        ("fit beams.csv --target sag --report page --bootstrap 10001", "10000"),
        ("report beams.fewdim beams.csv", "-o"),
        ("report beams.fewdim beams.csv -o beams.fewdim", "also an input"),
        ("report beams.fewdim beams.csv -o page.html --bootstrap 1", "--bootstrap"),
    ],
)
def test_a_mistake_is_refused_before_the_work(refused, beams, monkeypatch, command, message):
    monkeypatch.chdir(beams.table.parent)
    monkeypatch.delattr(MultiIndexRegressor, "fit")
    assert message in refused(*command.split())


def test_a_table_without_the_target_is_refused(refused, beams, tmp_path):
    beams.frame.drop(columns="sag").to_csv(tmp_path / "rows.csv", index=False)
    line = refused("report", beams.model, tmp_path / "rows.csv", "-o", tmp_path / "page.html")
    assert "needs the true values of the target" in line
    assert not (tmp_path / "page.html").exists()


def test_a_model_from_a_gpu_is_resampled_on_the_cpu(run, beams, tmp_path, monkeypatch, no_drawing):
    monkeypatch.setitem(sys.modules, "torch", None)
    load(beams.model).set_params(device="cuda").save(model := tmp_path / "model")
    result = run("report", model, beams.table, "-o", tmp_path / "page.html", "--bootstrap", 2)
    assert (result.status, "run on the CPU" in result.err) == (0, True)
