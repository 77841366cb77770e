"""`fewdim predict`, and the command line's models in Python."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fewdim import MultiIndexRegressor, load
from fewdim._cli.main import main
from fewdim._data.tables import parquet, text


@pytest.fixture
def predict(run, tmp_path):
    """Predict a data frame through a file. Returns the results and the notes."""

    def predict_frame(model, frame, *flags, **form):
        frame.to_csv(tmp_path / "new.csv", **{"index": False} | form)
        result = run("predict", model, tmp_path / "new.csv", *flags)
        assert result.status == 0, result
        return pd.read_csv(io.StringIO(result.out)), result.err

    return predict_frame


def test_results_are_in_the_users_units(predict, beams):
    results, notes = predict(beams.model, beams.frame, "--indices", "--interval", 0.9)
    assert list(results.columns) == ["sag", "sag_lower", "sag_upper", "index_1"]
    np.testing.assert_allclose(results.sag, beams.frame.sag, rtol=0.05)
    assert ((results.sag_lower <= results.sag) & (results.sag <= results.sag_upper)).all()
    assert (results.sag_upper < 1.2 * results.sag_lower).all()
    assert notes == ""


def test_columns_in_any_order_case_and_company(predict, beams):
    other = beams.frame.iloc[:, ::-1].drop(columns="sag").rename(columns=str.upper)
    other = other.assign(remark="a, b", ALLOY=other.ALLOY.str.title())
    results, _ = predict(beams.model, other, sep=";", decimal=",")
    pd.testing.assert_frame_equal(results, predict(beams.model, beams.frame)[0], check_exact=True)


def test_the_loaded_model_takes_the_tables_own_columns(predict, beams):
    model, frame = load(beams.model), beams.frame
    results, _ = predict(beams.model, frame, "--indices", "--interval", 0.8)
    ours = [model.predict(frame), *model.predict_interval(frame, 0.8), model.transform(frame)]
    np.testing.assert_allclose(np.column_stack(ours), results, rtol=1e-12)
    np.testing.assert_allclose(model.link(model.transform(frame)), ours[0], rtol=1e-12)
    for other in (pl.DataFrame(frame.to_dict("list")), frame.iloc[:, 1:5].to_numpy()):
        np.testing.assert_array_equal(model.predict(other), ours[0])
    names = ["span", "log(load)", "paint", "alloy=brass", "alloy=steel", "alloy=tin"]
    assert (list(model.encoded_names_), model.components_.shape) == (names, (1, 6))
    assert model.score(frame, frame.sag) > 0.99
    with pytest.raises(ValueError, match="'span' is NaN or infinite in row 3"):
        model.predict(frame.assign(span=frame.span.mask(frame.run == 3)))


def test_a_model_of_plain_numbers_finds_its_inputs_by_name_too(beams, tmp_path):
    table, saved = tmp_path / "plain.csv", tmp_path / "plain.fewdim"
    frame = beams.frame[["span", "load", "sag"]].rename(columns={"sag": "y"})
    frame.to_csv(table, index=False)
    flags = ["--target", "y", "--effort", "quick", "--jobs", "1", "-o", str(saved)]
    assert main(["fit", str(table), *flags]) == 0
    model = load(saved)
    assert list(model.feature_names_in_) == ["span", "load"]
    for other in (frame[["load", "span"]], frame[["span", "load"]].to_numpy()):
        np.testing.assert_array_equal(model.predict(other), model.predict(frame))


def test_slopes_are_in_the_users_units(beams):
    model, frame = load(beams.model), beams.frame
    for j, name in enumerate(["span", "load"]):
        step = 1e-6 * frame[name]
        up, down = (model.predict(frame.assign(**{name: frame[name] + h})) for h in (step, -step))
        slopes = model.predict_gradient(frame)[:, j]
        np.testing.assert_allclose(slopes, (up - down) / (2 * step), rtol=1e-5)


def test_fitting_a_loaded_model_forgets_the_table(beams):
    X = beams.frame[["span"]].to_numpy()
    model = load(beams.model).set_params(log_features=None, log_target=False)
    model.fit(X, X[:, 0])
    np.testing.assert_allclose(model.predict(X), X[:, 0], rtol=0.01)
    np.testing.assert_allclose(model.network_.predict(X), model.predict(X))


def test_incomplete_rows_keep_their_places(predict, refused, beams, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CELLS", 12)
    holed = beams.frame[:9].copy()
    holed.loc[[2, 3], "span"], holed.loc[6, "alloy"], holed.loc[7] = np.nan, None, None
    results, notes = predict(beams.model, holed, "--skip-missing")
    whole = predict(beams.model, beams.frame[:9])[0].sag
    np.testing.assert_allclose(results.sag, whole.mask(whole.index.isin([2, 3, 6, 7])), rtol=1e-12)
    assert "No result for 4 rows" in notes

    holed.to_csv(tmp_path / "holed.csv", index=False)
    (out := tmp_path / "out.csv").write_text("sag\n1.5\n")
    line = refused("predict", beams.model, tmp_path / "holed.csv", "-o", out)
    assert (
        "3 rows with a missing or infinite value in 'span' and 'alloy' (lines 4, 5 and 8)" in line
    )
    assert out.read_text() == "sag\n1.5\n"


def test_a_placeholder_is_missing_in_every_command(run, predict, refused, beams, tmp_path):
    holed = beams.frame.assign(span=beams.frame.span.mask(beams.frame.run == 3, -9999))
    results, _ = predict(beams.model, holed, "--na", "-9999", "--na", "void", "--skip-missing")
    assert list(np.flatnonzero(results.sag.isna())) == [3]
    holed.to_csv(table := tmp_path / "holed.csv", index=False)
    assert "'span' (line 5)" in refused("fit", table, "--target", "sag", "--na", "-9999")
    page = tmp_path / "page.html"
    assert "'span' (line 5)" in run("report", beams.model, table, "--na", -9999, "-o", page).err


def test_rows_outside_the_training_range_are_counted(predict, beams):
    far = beams.frame.assign(load=beams.frame.load.mask(beams.frame.run.isin([0, 5]), 1e9))
    assert "2 of 60 rows (lines 2 and 7)" in predict(beams.model, far)[1]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("span,load,paint,alloy\n1,9,0,gold\n", "", "'alloy' is 'gold' on line 2"),
        ("span,load,paint,alloy\n1,-9,0,tin\n", "", "'load' is -9 on line 2"),
        ("span,load,paint,alloy\n1,9,0,tin\n1,big,0,tin\n1,9,0,tin\n", "", "'big' on line 3"),
        ("spam,load,paint,alloy\n1,9,0,tin\n", "", "no column 'span'. The nearest: 'spam'"),
        ("1,9,0\n", "", "has 3 columns, and no names"),
        ("", "--interval 90", "--interval"),
        ("", "-o new.csv", "also an input"),
    ],
)
def test_a_mistake_is_one_line(refused, beams, tmp_path, monkeypatch, content, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.csv").write_text(content)
    assert message in refused("predict", beams.model, "new.csv", *flags.split())


def test_swapped_arguments_are_named(refused, beams):
    assert "beams.csv is not a fewdim model" in refused("predict", beams.table, beams.model)


def test_classes(run, predict, refused, beams, tmp_path):
    frame = beams.frame[["span", "paint"]].assign(
        kind=np.where(beams.frame.span > 1.5, "=A1", "ok")
    )
    frame.to_csv(table := tmp_path / "kinds.csv", index=False)
    assert "accuracy" in run("fit", table, "--target", "kind", "-o", tmp_path / "model").out
    results, _ = predict(tmp_path / "model", frame.assign(span=[1, 2, None] * 20), "--skip-missing")
    assert list(results.kind.fillna("")) == ["ok", "'=A1", ""] * 20
    assert "classes" in refused("predict", tmp_path / "model", table, "--interval", 0.9)


def test_several_targets_in_a_table_without_a_header(run, predict, beams, tmp_path):
    span, paint = beams.frame.span, beams.frame.paint
    frame = pd.concat([np.exp(span), span, paint, span + paint], axis=1)
    frame.to_csv(table := tmp_path / "bare.csv", index=False, header=False)
    fit = run("fit", table, "--target", 0, "--target", 3, "--log", 0, "-o", tmp_path / "model")
    assert "log(column 0) and column 3 depend on 2 directions" in fit.out
    assert "One direction alone reaches" in fit.out
    for new in (frame, frame.iloc[:, 1:3]):
        results, _ = predict(tmp_path / "model", new, "--interval", 0.9, header=False)
        assert list(results.columns) == ["0", "3", "0_lower", "0_upper", "3_lower", "3_upper"]
        np.testing.assert_allclose(results, frame.iloc[:, [0, 3, 0, 0, 3, 3]], rtol=0.05)


def test_models_fitted_in_python(predict, beams, tmp_path):
    X = beams.frame[["span", "paint"]]
    model = MultiIndexRegressor(effort="quick", random_state=0).fit(X, X.span - X.paint)
    expected = model.predict(X)
    model.save(tmp_path / "named")
    np.testing.assert_allclose(predict(tmp_path / "named", beams.frame)[0].y, expected, rtol=1e-12)
    model.fit(X.to_numpy(), X.span - X.paint).save(tmp_path / "bare")
    results, notes = predict(tmp_path / "bare", X.assign(y=0.5), index=True)
    np.testing.assert_allclose(results.y, expected, rtol=1e-12)
    assert "by position, to the columns 'span' and 'paint'" in notes


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_memory_is_flat_in_the_rows(run, beams, tmp_path, monkeypatch, form):
    for reader in (text, parquet):
        monkeypatch.setattr(reader, "BLOCK_CELLS", 6_000)
    monkeypatch.setattr(text, "HEAD_BYTES", 1_000)
    peaks = []
    for copies in (40, 40, 320):  # the first run pays for imports
        getattr(pd.concat([beams.frame] * copies), f"to_{form}")(tmp_path / "long", index=False)
        tracemalloc.start()
        run("predict", beams.model, tmp_path / "long", "-o", tmp_path / "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(pd.read_csv(tmp_path / "out.csv")) == 60 * copies
    assert peaks[2] < 1.2 * peaks[1]


def test_an_interval_that_uneven_weights_make_infinite_blames_them(run, beams, tmp_path):
    beams.frame.assign(w=[100] + [1] * 59).to_csv(table := tmp_path / "t.csv", index=False)
    run("fit", table, "--target", "sag", "--weights", "w", "-o", model := tmp_path / "m")
    assert "too uneven weights" in run("predict", model, table, "--interval", 0.9).err


@pytest.mark.parametrize("size", [1e160, 1.7e308])
def test_a_prediction_that_overflows_names_its_row(refused, beams, tmp_path, size):
    beams.frame[:3].assign(span=[1.5, size, 1.5]).to_csv(tmp_path / "far.csv", index=False)
    assert "prediction for line 3 of" in refused("predict", beams.model, tmp_path / "far.csv")
