"""Workbooks, Parquet, and files as their authors published them."""

import datetime
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fewdim._data.tables import parquet, sheets
from fewdim._data.tables.grid import read_grid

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


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_CELLS"])
def test_a_workbook_past_a_limit_is_refused(read, workbook, monkeypatch, limit):
    monkeypatch.setattr(sheets, limit, 10)
    with pytest.raises(ValueError, match="the limit is 10"):
        read(workbook(Runs=ROWS))


def edited(path, *changes):
    """The workbook with each (old, new) pair replaced in its XML."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for old, new in changes:
                content = re.sub(old, new, content)
            archive.writestr(name, content)
    return path


FORMULAS = [["x", "z", "y"], *([x, f"={x}*2", x**2] for x in (1.5, 2.5, 0.5, 4.0))]
EMPTY_VALUE = rb"<v ?/>|<v></v>"


@pytest.mark.parametrize("stand_in", [b"<v/>", b"<v>0</v>"])
@pytest.mark.parametrize("choice", [{}, {"targets": ["z"]}, {"groups": "z"}])
def test_formulas_that_were_never_calculated_are_an_error(train, workbook, stand_in, choice):
    path = edited(workbook(Runs=FORMULAS), (EMPTY_VALUE, stand_in))
    with pytest.raises(ValueError, match=r"'z' .* never calculated on row 2.*Open .* save it"):
        train(path, drop_missing=True, **choice)
    assert train(path, drop=["z"])[0].X.shape == (4, 1)


@pytest.mark.parametrize(("value", "stale"), [(0, b"0"), (3, b"1")])
def test_formulas_give_their_saved_values(read, workbook, value, stale):
    changes = (EMPTY_VALUE, b"<v>%d</v>" % value), (rb'(?<=fullCalcOnLoad=")1', stale)
    assert list(read(edited(workbook(Runs=FORMULAS), *changes))[0].z) == [value] * 4


def test_a_formula_that_gave_no_text_is_an_empty_cell(read, workbook):
    path = edited(workbook(Runs=FORMULAS), (rb'(<c r="B\d")>', rb'\1 t="str">'))
    assert read(path)[0].z.isna().all()


def test_a_sheet_of_formulas_is_not_passed_over_for_another(train, workbook):
    with pytest.raises(ValueError, match="never calculated"):
        train(workbook(Runs=[["x", "y"], *([x, "=1+1"] for x in range(4))], Old=ROWS))


def test_a_sheet_that_states_too_small_a_range_loses_no_row(read, workbook):
    path = edited(workbook(Runs=ROWS), (rb'ref="A1:C4"', b'ref="A1:B2"'))
    assert read(path)[0].to_numpy().tolist() == ROWS[1:]


@pytest.mark.parametrize("column", ["A", "C"])
def test_every_row_of_a_merge_has_its_value(read, workbook, column):
    rows = [["Runs"], ["a", "y", "c"], *([f"a{n // 3}", n + 0.5, n // 3] for n in range(6))]
    book = openpyxl.load_workbook(path := workbook(Runs=rows))
    for cells in ("A1:C1", f"{column}3:{column}5", f"{column}6:{column}8"):
        book.active.merge_cells(cells)
    book.save(path)
    cells, _ = read(path)
    assert [list(cells.columns), *cells.to_numpy().tolist()] == rows[1:]


SPANS = [datetime.timedelta(seconds=seconds) for seconds in (600, 90.5, 7200, 45)]


@pytest.mark.parametrize("form", ["workbook", "clock", "parquet", "csv"])
def test_durations_are_seconds(train, workbook, form):
    frame = pd.DataFrame({"x": [1.5, 0.5, 2.5, 4.0], "y": SPANS})
    cells = [(datetime.datetime.min + span).time() for span in SPANS] if form == "clock" else SPANS
    content = workbook(Runs=[["x", "y"], *zip(frame.x, cells, strict=True)])
    if form in ("parquet", "csv"):
        content = getattr(frame, f"to_{form}")(index=False)
    training, notes = train(content)
    assert (training.classify, list(training.y)) == (False, [600, 90.5, 7200, 45])
    assert "durations in 'y' as seconds" in notes


def test_a_workbooks_escapes_are_undone(read, workbook):
    path = workbook(Runs=[["Temp_x000D_\n(C)", "alloy", "y"], [1.5, "tin_x000D_", 2]])
    assert read(path)[0].to_dict("list") == {"Temp (C)": [1.5], "alloy": ["tin"], "y": [2]}


@pytest.mark.parametrize("form", ["csv", "parquet", "workbook"])
def test_long_group_numbers_stay_apart(train, workbook, form):
    ids = pd.array([2**60 + n // 2 for n in range(6)] + [None], dtype="Int64")
    frame = pd.DataFrame({"x": np.sqrt(np.arange(7)), "y": np.arange(7) ** 2, "g": ids})
    if form == "workbook":  # a spreadsheet keeps such numbers as text
        content = workbook(Runs=[list(frame), *frame.astype({"g": str}).to_numpy().tolist()])
    else:
        content = getattr(frame, f"to_{form}")(index=False)
    assert list(train(content, groups="g", drop_missing=True)[0].groups) == [0, 0, 1, 1, 2, 2]


def test_a_folder_that_dask_wrote_is_one_table_in_order(read, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"x": np.arange(24.0), "k": ["a"] * 12 + ["b"] * 12})
    parts = dask.from_pandas(frame, npartitions=12)
    parts.to_parquet(tmp_path / "plain")
    parts.to_parquet(tmp_path / "by_k", partition_on="k")
    for folder in ("plain", "by_k"):
        assert read(tmp_path / folder)[0].to_dict("list") == frame.to_dict("list")
    assert read(tmp_path / "plain" / "part.0.parquet")[1].names == ["x", "k"]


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


def test_a_repeated_name_in_parquet_shifts_no_column(read, tmp_path):
    values, names = np.arange(15.0).reshape(5, 3), ["t", "a", "t", "b", "y"]
    pq.write_table(pa.table(list(values), names=names), tmp_path / "t.parquet")
    cells, table = read(tmp_path / "t.parquet")
    assert list(cells) == names
    np.testing.assert_array_equal(cells, values.T)
    ((block,),) = (piece.blocks([4, 2, 1]) for piece in table.pieces())
    np.testing.assert_array_equal(block, values[[4, 2, 1]].T)


TICKS = [k * 10**11 + 1 for k in range(8)]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(TICKS, pa.time64("ns")),
        pa.array([*TICKS[1:], 2**63 - 1], pa.timestamp("us", "UTC")),  # a database's infinity
        pa.array(TICKS, pa.timestamp("us", "No/Such_Zone")),
        pa.array([*range(7), 2**31 - 1], pa.date32()),
        pa.array([{"at": [t]} for t in TICKS], pa.struct({"at": pa.list_(pa.time64("ns"))})),
    ],
    ids=lambda column: str(column.type),
)
def test_times_that_python_cannot_hold_are_left_out(train, tmp_path, column):
    x = np.sqrt(np.arange(8))
    pq.write_table(pa.table({"x": x, "when": column, "y": 2 * x}), tmp_path / "t.parquet")
    training, notes = train(tmp_path / "t.parquet")
    assert (list(training.X), list(training.y)) == (["x"], list(2 * x))
    assert "Left out 'when'" in notes


def test_periods_are_dates_in_a_process_that_has_not_met_one(tmp_path):
    months = pd.period_range("2020-01", periods=3, freq="M")
    pd.DataFrame({"month": months}).to_parquet(tmp_path / "t.parquet")
    script = """
import pathlib, sys
from fewdim._data.tables.opening import TableOptions, open_table
with open_table(pathlib.Path(sys.argv[1]), TableOptions()) as table:
    print(*table.read()[0])
"""
    shown = subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.parquet"])
    assert shown.split() == [b"2020-01", b"2020-02", b"2020-03"]


def test_unmarked_text_in_parquet_is_text(read):
    frame = pd.DataFrame({"x": [b"1.5", b"2"], "alloy": [b"tin", "blé".encode()]})
    assert read(frame.to_parquet())[0].to_dict("list") == {"x": [1.5, 2], "alloy": ["tin", "blé"]}


@pytest.mark.parametrize("sep", [",", ";", "\t", " ", "|"])
@pytest.mark.parametrize(
    "rows",
    ['"1" "2" "3" "4"', '"17" "3" "40" "8"', '"Fiat" "Volvo" "Ford" "Audi"', "1 2 3 4", "a b c d"],
)
def test_row_names_as_r_writes_them(read, sep, rows):
    header = ['"u"', '"v"', '"y"'] if '"' in rows else ["u", "v", "y"]
    values = np.sqrt(np.arange(2, 14)).reshape(4, 3)
    body = ([name, *map(str, row)] for name, row in zip(rows.split(), values, strict=True))
    cells, _ = read("".join(sep.join(line) + "\n" for line in [header, *body]))
    np.testing.assert_array_equal(cells[["u", "v", "y"]], values)


@pytest.mark.parametrize(
    "text",
    [
        "u,v,w\n0.5,1.5,2.5,1\n0.7,1.1,2.2,4\n0.1,1.2,2.9,2\n",
        "run,u,y\n1,2,5,3\n2,4,5,7\n3,1,5,9\n",
    ],
)
def test_a_name_that_may_be_lacking_elsewhere_is_refused(read, text):
    with pytest.raises(ValueError, match="names, but the rows have"):
        read(text)


def test_a_separator_at_the_end_of_each_row_makes_no_row_names(read):
    cells, _ = read("run\tu\ty\n" + "".join(f"{k}\t{k}.5\t{k}.25\t\n" for k in range(1, 5)))
    assert cells.iloc[0].to_dict() == {"run": 1, "u": 1.5, "y": 1.25}


def test_row_names_are_found_though_every_line_ends_with_a_separator(read):
    cells, _ = read("u,y,\n" + "".join(f"{k},{k}.5,{k}.25,\n" for k in range(1, 5)))
    assert cells.iloc[0].tolist() == [1, 1.5, 1.25] and list(cells)[1:] == ["u", "y"]


def test_a_table_of_runs_may_have_row_names(tmp_path):
    grid = read_grid(b'"u","y"\n"1",0.5,2.5\n"2",0.7,3.5\n', tmp_path / "runs.csv", ["u", "y"])
    grid.put(3, grid.rows[0].index("u"), 0.9)
    assert grid.content() == b',"u","y"\n"1",0.5,2.5\n"2",0.7,3.5\n,0.9\n'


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
