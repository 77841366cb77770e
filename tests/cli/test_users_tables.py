"""A study neither damages nor misreads the table that is also the user's own."""

import errno
import os
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

from fewdim._data.tables.grid import TextGrid

STUDY = ["--space", "space.csv", "--minimize", "y"]
HEADER = ["run", "a", "b", "y"]
RUNS = [[1, 0.64, 0.27, 0.3], [2, 0.04, 0.72, 0.54], [3, 0.31, 0.42, 0.08], [4, 0.81, 0.19, 0.4]]
NAMED = [[name, *run[1:]] for name, run in zip(["one", "two", "six", "ten"], RUNS, strict=True)]
UNNUMBERED = [[None, *run[1:]] for run in RUNS]
MINIMA, MEANS = [0.04, 0.19, 0.08], [0.45, 0.4, 0.33]
BEST = "y = 0.08\nIts inputs: a = 0.31, b = 0.42"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text("input,lower,upper\na,0,1\nb,0,1\n")


def save_text(rows):
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    Path("runs.csv").write_text(text := "\n".join(lines) + "\n")
    return text


def save_book(table=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if table:
        sheet.add_table(table)
    book.save("runs.xlsx")


def calculate_to_zero():
    """Leave the workbook as Excel would, if its formulas all gave 0."""
    with zipfile.ZipFile("runs.xlsx") as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile("runs.xlsx", "w") as new:
        for name, xml in parts.items():
            for empty in b"<v />", b"<v/>", b"<v></v>":
                xml = xml.replace(empty, b"<v>0</v>")
            new.writestr(name, xml.replace(b' fullCalcOnLoad="1"', b""))


@pytest.mark.parametrize(
    "rows",
    [
        [["Min", *MINIMA], *RUNS],
        [*RUNS, [], ["MIN:", *MINIMA], ["Average", *MEANS], ["Std. dev.", 0.34, 0.23, 0.19]],
        [*RUNS, ["Median", 0.5, 0.5, 0.01]],  # out of date
        [*RUNS, ["Gemiddelde", *MEANS], ["Kleinste", *MINIMA]],
        [*NAMED, ["Minimum", *MINIMA]],
        [*UNNUMBERED, ["Max", 0.9, 0.9, None]],
        [*RUNS, [None, "Min", 0.19, 0.08]],
    ],
)
def test_summary_rows_are_no_runs_and_stay_as_they_are(run, rows):
    before = save_text([HEADER, *rows])
    for pending in 1, 2:
        said = run("next", "runs.csv", *STUDY).err
        assert f"4 done, 0 failed and {pending} pending" in said and BEST in said
    assert Path("runs.csv").read_text().startswith(before)


def test_a_run_may_have_a_name_and_an_operator_called_max(run):
    rows = [[*row, who] for row, who in zip(RUNS, ["Max", "Ann", "Max", None], strict=True)]
    save_text([[*HEADER, "who"], *rows, ["baseline", 0.5, 0.5, 0.2, "Ann"]])
    assert "5 done" in run("next", "runs.csv", *STUDY).err


@pytest.mark.parametrize("at", [0, 4])
def test_a_note_beside_a_run_makes_no_summary(run, at):
    notes = ["note", "batch 2" if at else None, None, "best", None]
    save_text(
        [[*row[:at], note, *row[at:]] for row, note in zip([HEADER, *RUNS], notes, strict=True)]
    )
    assert "4 done" in run("next", "runs.csv", *STUDY).err


@pytest.mark.parametrize("calculated", [True, False])
def test_summary_formulas_need_no_label(run, calculated):
    formulas = [None, "=MIN(B2:B5)", "=MIN($C$2:$C$5)", "=MIN(D2:D5)"]
    save_book(runs=[HEADER, *RUNS, formulas])
    if calculated:
        calculate_to_zero()
    assert "4 done, 0 failed and 1 pending" in run("next", "runs.xlsx", *STUDY).err
    assert list(openpyxl.load_workbook("runs.xlsx").active.values)[5] == tuple(formulas)


def test_of_two_sheets_with_the_columns_the_user_chooses(run, refused):
    save_book(Best=[HEADER, RUNS[2]], Runs=[HEADER, *RUNS])
    assert "'Best' and 'Runs'. Choose one with --sheet" in refused("next", "runs.xlsx", *STUDY)
    assert "'Best' and 'Runs'" in refused("next", "runs.xlsx", *STUDY, "--sheet", "other")
    assert "4 done" in run("next", "runs.xlsx", *STUDY, "--sheet", "runs").err
    assert [sheet.max_row for sheet in openpyxl.load_workbook("runs.xlsx")] == [2, 6]
    assert "has no sheets" in refused("next", "runs.csv", *STUDY, "--sheet", "runs")


def test_formulas_that_give_zero_are_values_and_new_runs_go_beside_spare_ones(run):
    rows = [[*row, f"=MAX(0,D{at}-5)"] for at, row in enumerate([*RUNS, [None] * 4], 2)]
    save_book(Table(displayName="T", ref="A1:E6"), runs=[[*HEADER, "excess"], *rows])
    calculate_to_zero()
    for pending in 1, 2:
        said = run("next", "runs.xlsx", *STUDY, "--limit", "excess<=0.1").err
        assert f"4 done, 0 failed and {pending} pending" in said
    sheet = openpyxl.load_workbook("runs.xlsx").active
    assert sheet["E6"].value == "=MAX(0,D6-5)" and 0 <= sheet["B6"].value <= 1
    table = sheet.tables["T"]
    assert table.ref == table.autoFilter.ref == "A1:F7"
    assert table.column_names == [cell.value for cell in sheet[1]]


def test_a_workbook_opens_whatever_the_simulator_prints(run):
    given = (
        '{"y": 0.5, "a1": NaN, "a2": -Infinity, "a3": "\\ud800\\uffff", "a4": 1' + "0" * 400 + "}"
    )
    Path("result.json").write_text(given)
    command = [sys.executable, "-S", "-c", "print(open('result.json').read())", "{a}", "{b}"]
    assert run("run", "runs.xlsx", *STUDY, "--budget", 1, "--", *command).status == 0
    row = list(openpyxl.load_workbook("runs.xlsx").active.values)[1]
    assert [cell for cell in row[2:] if not isinstance(cell, str)] == [0.5]


def test_a_file_that_does_not_read_back_replaces_nothing(refused, monkeypatch):
    before = save_text([HEADER, *RUNS])
    monkeypatch.setattr(TextGrid, "content", lambda grid: before.encode() + b",0.123,0.123,\n")
    assert "does not read back" in refused("next", "runs.csv", *STUDY)
    assert Path("runs.csv").read_text() == before


def test_a_number_is_never_written_so_that_it_could_be_a_thousand():
    grid = TextGrid("a;b\n", "utf_8", Path("runs.csv"), ["a", "b"])
    grid.decimal = ","
    grid.put(1, 0, 1.125)
    assert grid.content() == b"a;b\n1,1250\n"


@pytest.mark.skipif(sys.platform == "win32", reason="It has no groups.")
def test_the_file_keeps_its_mode_and_group(run):
    save_text([HEADER, *RUNS])
    group = 4242 if os.geteuid() == 0 else max(os.getgroups())
    os.chown("runs.csv", -1, group)
    os.chmod("runs.csv", 0o660)
    os.utime("runs.csv", (0, 0))
    assert run("next", "runs.csv", *STUDY).status == 0
    status = os.stat("runs.csv")
    assert (status.st_gid, status.st_mode & 0o777) == (group, 0o660) and status.st_mtime > 0


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_without_locks_is_named(refused, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert "cannot lock files" in refused("next", "runs.csv", *STUDY)
