"""`fewdim report` and `fewdim fit --report`."""

import re

import numpy as np
import pytest

from fewdim import MultiIndexRegressor, load
from fewdim._report import pictures
from fewdim._tools import bootstrap


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    """Drawing is most of a report's time, and has tests of its own."""
    monkeypatch.setattr(pictures, "_picture", lambda draw, *texts: pictures.Picture("", *texts))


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


def test_new_rows_are_a_fair_test(report, beams):
    new = beams.frame.assign(span=beams.frame.span + 0.3)
    page = report(new)
    errors = np.log(load(beams.model).predict(new) / new.sag)
    (told,) = re.findall(r"new to the model.* on them is (\d\.\d+)", page)
    assert float(told) == pytest.approx(1 - np.mean(errors**2) / np.var(np.log(new.sag)), abs=1e-3)
    assert "training rows." not in page


def test_a_mixed_table_with_gaps_says_both(report, beams):
    mixed = beams.frame.copy()
    mixed.loc[:19, "span"] += 0.01
    mixed.loc[50:, "sag"] = np.nan
    page = report(mixed)
    assert "About 60% of these rows are training rows" in page
    assert "Left out 10 rows with a missing or infinite value in &#39;sag&#39;" in page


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
    assert "+1.00 (+1.00 to +1.00)" in page
    np.testing.assert_allclose(calls[0]["sample_weight"], beams.frame.span)
    assert calls[0]["groups"].tolist() == list(range(60))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit beams.csv --target sag --bootstrap 5", "add --report"),
        ("fit beams.csv --target sag --report beams.csv", "also an input"),
        ("fit beams.csv --target sag --report same -o ./same", "its own file"),
        ("fit beams.csv --target sag --report absent/page.html", "No such file"),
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
