"""`fewdim fit` on tables that it streams."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import fewdim
from fewdim._cli.main import main
from fewdim._data.columns.large import Resources, prepare_any
from fewdim._data.columns.roles import ColumnRequest
from fewdim._data.columns.training import prepare
from fewdim._data.tables.opening import open_table
from fewdim._data.tables.options import TableOptions

pytestmark = pytest.mark.usefixtures("small_limits")
N = 4000


def truth(frame):
    return np.abs(frame.a - frame.b) + 2 * (frame.kind == "rare")


@pytest.fixture
def frame():
    """Sorted by y, with a run number and a rare category."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(1, 3, (N, 3)), columns=list("abc"))
    frame["kind"] = np.where(np.arange(N) < 12, "rare", np.where(np.arange(N) % 2, "p", "q"))
    frame["y"] = truth(frame) + random.normal(0, 0.1, N)
    return frame.sort_values("y", ignore_index=True).rename_axis("run").reset_index()


def written(frame, folder, form):
    if form == "csv":
        frame.to_csv(path := folder / "table.csv", index=False)
    elif form == "parquet":
        frame.to_parquet(path := folder / "table.parquet", row_group_size=700)
    else:
        (path := folder / "parts").mkdir()
        for k in range(4):
            frame.iloc[1000 * k : 1000 * (k + 1)].to_parquet(path / f"{k}.parquet")
    return path


def fit(capsys, path, *words):
    status = main(["fit", str(path), "--target", "y", "--effort", "quick", *map(str, words)])
    return status, *capsys.readouterr()


@pytest.mark.parametrize("form", ["csv", "parquet", "folder"])
def test_the_passes_see_the_rows_that_a_fit_in_memory_would(frame, tmp_path, form):
    frame["w"], frame["site"] = np.arange(N) % 5, np.arange(N) // 400
    frame.loc[[5, 3333], "b"], frame.loc[[77, 2222], "y"] = np.nan, np.nan
    path = written(frame, tmp_path, form)
    request = ColumnRequest(["y"], weights="w", groups="site", impute=True, drop_missing=True)
    with open_table(path, TableOptions()) as small, open_table(path, TableOptions()) as large:
        expected, found = prepare(small, request), prepare_any(large, request, Resources(0, 2))
    assert found.description == expected.description and found.arguments == expected.arguments
    assert [note.replace(" in the sample", "") for note in large.notes] == small.notes
    used = expected.weights > 0
    assert len(found.X) < 600 and found.n_rows == used.sum()
    blocks = [
        found.streamed.rows_of(block) for part in found.streamed.parts.parts for block in part
    ]
    X, y, weights = zip(*blocks, strict=True)
    pd.testing.assert_frame_equal(
        pd.concat(X).set_axis(found.X.columns, axis=1), expected.X[used], check_index_type=False
    )
    np.testing.assert_array_equal(np.concatenate(y).ravel(), expected.y[used])
    np.testing.assert_array_equal(np.concatenate(weights), expected.weights[used])


def test_a_model_and_a_report_from_a_folder(frame, tmp_path, capsys):
    files = "-o", tmp_path / "m.fewdim", "--report", tmp_path / "r.html"
    status, out, err = fit(capsys, written(frame, tmp_path, "folder"), "--json", *files)
    assert status == 0 and json.loads(out)["n_rows"] == N
    assert "trained it on all 4,000" in err and "Left out 'run': a run number" in err
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "fitted on these rows" in page
    miss = re.search(r"held-out prediction.* y is (\S+) and was predicted as (\S+)\.<", page)
    assert float(miss[2]) == pytest.approx(float(miss[1]), abs=0.7)
    errors = fewdim.load(tmp_path / "m.fewdim").predict(frame) - truth(frame)
    assert np.square(errors).mean() < 0.04**2 and abs(errors[frame.kind == "rare"].mean()) < 0.2
    assert main(["report", str(files[1]), str(tmp_path / "parts"), "-o", str(files[3])]) == 0
    page = files[3].read_text()
    assert "Read 4,000 rows" in page and "on a random sample of 400 of 4,000 rows" in page


def test_a_rare_class_and_a_total_on_the_last_lines(frame, tmp_path):
    frame["y"] = np.where(frame.run >= N - 3, "odd", np.where(frame.y > 0.5, "high", "low"))
    frame.loc[N] = [frame.run.sum(), *frame[list("abc")].sum(), "Total", None]
    with open_table(written(frame, tmp_path, "csv"), TableOptions()) as table:
        training = prepare_any(table, ColumnRequest(["y"]), Resources(0, 1))
    assert training.n_rows == N and (training.y == "odd").sum() == 3


def test_a_word_among_the_numbers_is_found_and_placed(frame, tmp_path, capsys):
    frame["c"] = frame.c.astype(object).mask(frame.run == 3456, "oops")
    status, _, err = fit(capsys, written(frame, tmp_path, "csv"))
    assert status == 2 and "'c' must hold numbers, but has 'oops' on line 3458." in err


def test_a_count_of_bad_cells_is_said_to_be_the_samples(frame, tmp_path, capsys):
    frame["c"] = frame.c.astype(object).mask(frame.run % 4 == 0, "oops")
    status, _, err = fit(capsys, written(frame, tmp_path, "csv"))
    assert status == 2 and "more like it in a sample)" in err


@pytest.mark.parametrize("fault", ["cut short", "overwritten", "other columns", "other type"])
def test_a_bad_file_in_the_folder_is_named_in_one_line(frame, tmp_path, capsys, fault):
    bad = written(frame, tmp_path, "folder") / "2.parquet"
    data, rows = bad.read_bytes(), frame.iloc[2000:3000]
    if fault == "cut short":
        bad.write_bytes(data[:-100])
    elif fault == "overwritten":  # its footer is whole, so only a pass finds out
        bad.write_bytes(data[:100] + b"\xff" * 20_000 + data[20_100:])
    else:
        (rows.drop(columns="b") if fault == "other columns" else rows.assign(b="x")).to_parquet(bad)
    status, out, err = fit(capsys, bad.parent)
    assert (status, out, len(err.splitlines())) == (2, "", 1) and "2.parquet" in err
