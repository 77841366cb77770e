"""Workbooks, Parquet, and files as their authors published them."""

import datetime
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fewdim._tables import parquet, sheets

ROWS = [["x", "alloy", "y"], [1.234, "a", 2], [2.501, "b", 0.1 + 0.25], [3.125, "a", 1e-20]]


@pytest.fixture
def workbook(tmp_path):
    def save(**named_rows):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in named_rows.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"header": 3}])
def test_a_sheet_with_a_title_and_margins(read, workbook, options):
    path = workbook(Runs=[["Tunnel runs"], [], *([None, *row] for row in ROWS)])
    cells, _ = read(path, **options)
    assert [list(cells.columns), *cells.to_numpy().tolist()] == ROWS
    assert list(cells.index) == [4, 5, 6]


def test_the_sheet_with_the_table_is_found_and_others_are_named(read, workbook):
    path = workbook(Cover=[["Report"]], May=ROWS, June=[*ROWS, [9, "b", 9]])
    cells, table = read(path)
    assert len(cells) == 3
    assert "'June'" in table.notes[0]
    assert len(read(path, sheet="june")[0]) == 4
    with pytest.raises(ValueError, match="--sheet: 'Cover', 'May' and 'June'"):
        read(path, sheet="July")


def test_errors_dates_and_numbers_as_text_in_a_sheet(train, workbook):
    day = datetime.datetime(2024, 3, 1)
    rows = [["when", "x", "y"], [day, "1.5", 2], [day, 2.5, "#DIV/0!"], [day, 0.5, 7], [day, 4]]
    training, notes = train(workbook(Runs=rows), drop_missing=True)
    assert training.X.to_numpy().tolist() == [[1.5], [0.5]]
    assert "'when': dates" in notes
    assert "rows 3 and 5" in notes


def test_a_workbook_past_the_limit_is_refused(read, workbook, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        read(workbook(Runs=ROWS))


def test_parquet_gives_what_csv_gives(read, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 8)
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0], index=[5, 2, 9]).astype({"alloy": "category"})
    frame["ok"] = [True, False, True]
    frame["n"] = pd.array([1, None, 3], dtype="Int64")
    frame["z"] = [1, np.inf, 2]
    frame.to_parquet(tmp_path / "runs.parquet")
    stored, _ = read(tmp_path / "runs.parquet")
    assert list(stored.index) == [1, 2, 3]
    pd.testing.assert_frame_equal(
        stored.set_axis(pd.Index([2, 3, 4], name="line")), read(frame.to_csv(index=False))[0]
    )


def test_parquet_without_its_extra_says_what_to_install(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ValueError, match=r"fewdim\[parquet\]"):
        read(b"PAR1\x15")


@pytest.mark.parametrize(
    ("name", "target", "inputs", "shape", "first"),
    [
        ("HyShotII30.txt", "7", [], (52, 7), 2.3922),
        ("MHD_Generator_Data_Uavg.txt", "5", ["0,1,2,3,4"], (483, 5), 2.97582395),
        ("Auto.data", "mpg", [], (392, 7), 18),
        ("Hitters.csv", "Salary", [], (263, 19), 475),
    ],
)
def test_published_files_read_as_they_are(train, data, name, target, inputs, shape, first):
    training, _ = train(data / "raw" / name, [target], inputs=inputs, drop_missing=True)
    assert training.X.shape == shape
    assert training.y[0] == first
