"""`fewdim plan` and `fewdim next`, on tables as people and spreadsheets save them."""

import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import LineChart, Reference

from fewdim import Space, Study
from fewdim._design.campaign import Campaign
from fewdim._design.goal import Goal
from fewdim._design.table.run_file import RunFile
from fewdim._space.space import domain_of

SPACE = (
    "input,lower,upper,kind,choices\nspan,1,9,,\nribs,4,12,integer,\nalloy,,,choice,tin|1.5|=x\n"
)
GOAL = ["--space", "space.csv", "--minimize", "mass"]
TABLE = (
    "id,span,ribs,alloy,mass,notes\n"
    '007,2.50,4,tin,12.25,"dear, ""good""\nand heavy"\n'
    "008,3.5,5,1.5,failed,Jürgen\n"
    "009,4.5,6,'=x,,\n"
    "010,5.5,7,TIN,NaN,\n"
    "011,6.5,8,tin,11.5,\n"
)
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text(SPACE)


def history_in(name):
    """What the search is given for a file."""
    goal = Goal.checked({"minimize": "mass"}, None, [])
    return RunFile(Path(name), Campaign(domain_of(Space.read("space.csv")), goal, None, 0)).history


def assert_is_the_table(history, rows):
    assert len(history.U) == rows
    assert history.U[:5, 0] == pytest.approx((np.arange(2.5, 7) - 1) / 8)
    assert (history.U[:5, 2] * 3).astype(int).tolist() == [0, 1, 2, 0, 0]
    np.testing.assert_equal(history.Y[:5, 0], [12.25, np.nan, np.nan, np.nan, 11.5])
    assert history.pending.tolist() == [False, False, True, False, False] + [True] * (rows - 5)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8"),
        (TABLE.rstrip(), "utf-8-sig"),
        (TABLE.replace("\n", "\r"), "utf-8"),
        (TABLE.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        ("\ufeff" + TABLE, "utf-16-be"),
        ("sep=;\n" + EUROPEAN, "cp1252"),
        (EUROPEAN.replace("12,25", "12.25"), "utf-8"),
        ("Wing, second try\n\n" + TABLE.replace("span,ribs", "Span (m), RIBS", 1), "utf-8"),
        (TABLE.replace("notes\n", "notes\n,m,,,kg,\n,,,,,\n") + "# ask Ann\n", "utf-8"),
        (TABLE + "Mean,4.5,6,tin,11.875,\n", "utf-8"),
        (TABLE.replace("NaN", "#DIV/0!").replace(",'=x,,", ",=x"), "utf-8"),
    ],
)
def test_a_table_is_read_rightly_and_only_added_to(run, text, encoding):
    Path("runs.csv").write_bytes(before := text.encode(encoding))
    first = run("next", "runs.csv", *GOAL, "-n", 6)
    assert "mass = 11.5\nIts inputs: span = 6.5, ribs = 8, alloy = tin" in first.err
    assert Path("runs.csv").read_bytes().startswith(before)
    assert_is_the_table(history := history_in("runs.csv"), 11)
    printed = pd.read_csv(io.StringIO(first.out))
    assert history.U[5:, 0] == pytest.approx((printed.span - 1) / 8, abs=1e-14)
    assert set((history.U[5:, 2] * 3).astype(int)) == {0, 1, 2}


def test_new_rows_are_written_as_the_others_are(run):
    Path("runs.csv").write_bytes(before := EUROPEAN.replace("\n", "\r\n").encode())
    for alloy in ("tin", "1.5", "=x"):
        run("next", "runs.csv", *GOAL, "--fix", f"alloy={alloy}")
    added = Path("runs.csv").read_bytes().removeprefix(before).decode()
    rows = [line.split(";") for line in added.split("\r\n")[:-1]]
    assert sorted(row[3] for row in rows) == ["'=x", "1,5", "tin"]
    assert all(len(row) == 6 and "," in row[1] and row[2].isdecimal() for row in rows)


def test_the_ranges_tell_a_decimal_mark_that_the_numbers_do_not(run):
    Path("runs.csv").write_text("span;ribs;alloy;mass\n2,125;4;tin;3,375\n")
    assert "mass = 3.375" in run("next", "runs.csv", *GOAL).err


def test_a_workbook_keeps_its_other_sheets_formulas_and_charts(run):
    book = openpyxl.Workbook()
    book.active["A1"] = "=MIN(runs!E:E)"
    sheet = book.create_sheet("runs")
    for row in pd.read_csv(io.StringIO(TABLE), header=None, keep_default_na=False).to_numpy():
        sheet.append([float(c) if c[:1].isdecimal() else c or None for c in row])
    sheet["C8"].number_format = sheet["A30"].number_format = "0.00"
    sheet.add_chart(chart := LineChart())
    chart.add_data(Reference(sheet, 5, 2, 5, 6))
    book.save("runs.xlsx")
    with zipfile.ZipFile("runs.xlsx") as old:
        before = {name: old.read(name) for name in old.namelist()}
    for _ in range(2):
        assert run("next", "runs.xlsx", *GOAL, "-n", 3).status == 0
    assert_is_the_table(history_in("runs.xlsx"), 11)
    with zipfile.ZipFile("runs.xlsx") as new:
        assert [n for n in before if new.read(n) != before[n]] == ["xl/worksheets/sheet2.xml"]
    cell = openpyxl.load_workbook("runs.xlsx")["runs"]["C8"]
    assert cell.value in range(4, 13) and cell.number_format == "0.00"


@pytest.mark.parametrize(
    ("name", "read"),
    [("p.csv", pd.read_csv), ("p.tsv", pd.read_table), ("p.xlsx", pd.read_excel)],
)
def test_a_plan_is_the_spaces_sample_and_next_goes_on_from_it(run, refused, name, read):
    rule = "span + ribs <= 12"
    assert run("plan", "space.csv", "-n", 6, "-o", name, "--require", rule, "--seed", 3).status == 0
    expected = Space.read("space.csv", [rule]).sample(6, random_state=3)
    assert read(name).span.tolist() == pytest.approx(expected.span.tolist())
    assert "may hold results" in refused("plan", "space.csv", "-n", 6, "-o", name)
    result = run("next", name, *GOAL, "--limit", "sag<=2", "-n", 5, "--budget", 8)
    assert "budget of 8 runs" in result.err
    assert list(read(name)) == ["span", "ribs", "alloy", "mass", "sag", "run_inputs"]
    assert len(read(name)) == 8


def test_a_saved_study_goes_on_as_it_would_in_python(run):
    study = Study(Space.read("space.csv"), minimize="mass", random_state=0)
    study.tell(study.ask(4)[:3].assign(mass=[1.0, np.nan, 2.0]))
    study.table.to_csv("runs.csv", index=False)
    result = run("next", "runs.csv", *GOAL)
    assert "2 done, 1 failed and 2 pending" in result.err
    printed = pd.read_csv(io.StringIO(result.out), converters={"span": float})
    assert printed[["span", "ribs"]].to_numpy().tolist() == study.ask().to_numpy()[:, :2].tolist()


@pytest.mark.parametrize(
    ("mass", "called", "status"),
    [
        ("2,5", "pending", "done"),
        ("2.5", "failed", "done"),
        ("diverged", "pending", "failed"),
        ("", "failed", "failed"),
        ("", "", "pending"),
    ],
)
def test_a_row_has_the_same_status_in_a_file_and_in_python(run, mass, called, status):
    row = {"span": "2.5", "ribs": "4", "alloy": "TIN", "mass": mass, "run_status": called}
    study = Study(Space.read("space.csv"), minimize="mass")
    study.tell(row)
    assert study.table.run_status.tolist() == [status]
    pd.DataFrame([row]).to_csv("runs.csv", index=False)
    assert f"1 {status}" in run("next", "runs.csv", *GOAL, "--budget", 1).err


def test_a_new_column_leaves_each_cell_as_it_was_written(run):
    Path("runs.csv").write_text(' span , "ribs","alloy"\n2.50 , "4" ,"a, b"\n')
    run("next", "runs.csv", *GOAL)
    assert (
        Path("runs.csv")
        .read_text()
        .startswith(' span , "ribs","alloy",mass,run_inputs\n2.50 , "4" ,"a, b",,span|ribs|alloy\n')
    )


def test_the_best_run_is_within_the_limits_and_names_may_differ_by_case(run):
    Path("space.csv").write_text("input,lower,upper\nt,0,1\n")
    Path("runs.csv").write_text("T,t,sag\n5,0.1,1\n9,0.2,3\n7,0.3,2\n8,0.4,\n99,1.5,1\n")
    result = run("next", "runs.csv", "--space", "space.csv", "--maximize", "T", "--limit", "sag<=2")
    assert "The best is on line 4: T = 7, sag = 2" in result.err
    assert "only some outputs as pending (line 5)" in result.err


def test_a_failure_holds_under_another_goal_until_its_cell_is_emptied(run):
    rows = "2,4,tin,failed,,crash,\n3,4,tin,,,crash,\n4,4,tin,,,,failed\n"
    Path("runs.csv").write_text("span,ribs,alloy,sag,mass,run_error,audit\n" + rows)
    assert "1 failed and 3 pending" in run("next", "runs.csv", *GOAL).err


def test_a_misspelt_choice_is_named(run):
    Path("runs.csv").write_text(TABLE.replace("TIN", "tni"))
    assert "(line 6, where 'alloy' is 'tni')" in run("next", "runs.csv", *GOAL).err


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (TABLE, ["--limit", "mas<=3"], "no column 'mas'. The nearest: 'mass'"),
        (TABLE, ["--maximize", "mass"], "as a goal twice"),
        (TABLE, ["--learn", "notes"], "exactly one to --learn"),
        (TABLE, ["--limit", "span<=3"], "'span' is an input"),
        (TABLE, ["--require", "span>=10"], "No values within"),
        (TABLE.replace("ribs", "rib"), [], "no column 'ribs'"),
        (TABLE.replace("notes", "mass"), [], "Two columns could be 'mass'"),
        (TABLE.replace("11.5", "11.5 kg"), [], "line 7: 'mass' must be a number or 'failed'"),
        (TABLE.replace("6.5", ""), [], "line 7: 'span' is empty"),
        (TABLE.replace("11.5,", "11,5,fine"), [], "line 7: It has 7 cells"),
        (TABLE.replace("Jürgen", '"Jürgen'), [], "line 4 is never closed"),
        (TABLE.replace("Jürgen", '"Jürgen') + '1,2,4,tin,1,"a"\n', [], "line 4 is never closed"),
        (TABLE + '012,2,4,tin,1,"open', [], "line 8 is never closed"),
        (EUROPEAN.replace("11,5", "11.500"), [], "could mean 11,500 or 11500"),
        ("span ribs alloy mass\n2 4 tin 1\n", [], "commas, semicolons or tabs"),
        ("PAR1\x15", [], "must be CSV, TSV or .xlsx"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(refused, table, arguments, message):
    Path("runs.csv").write_bytes(table.encode())
    assert message in refused("next", "runs.csv", *GOAL, *arguments)
    assert Path("runs.csv").read_bytes() == table.encode()
    assert sorted(path.name for path in Path().iterdir()) == ["runs.csv", "space.csv"]


def test_a_further_output_that_a_lab_filled_in_is_no_input_of_a_fit(run):
    rows = pd.DataFrame({"span": np.linspace(1, 9, 12), "ribs": 5, "alloy": "tin"})
    rows.assign(mass=rows.span**2, sag=np.cos(rows.span)).to_csv("runs.csv", index=False)
    run("next", "runs.csv", *GOAL)
    assert "Left out 'sag'" in run("fit", "runs.csv", "--target", "mass", "--effort", "quick").err
