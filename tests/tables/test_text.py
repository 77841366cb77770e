"""Text files as people save them give the clean file's table, or a message with the way out."""

import gc
import io
import os
import re
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from fewdim._data.tables import text
from fewdim._data.tables.opening import open_table
from fewdim._data.tables.options import TableOptions
from fewdim._text.cells import parse_cell

NAMES = ["span", "température", "load", "y"]
ROWS = [
    [1.5, -20.25, 1200.0, 0.001],
    [2.25, 3.5, 950.0, 4520.5],
    [0.125, -7.0, 15000.0, 12.0],
    [3.0, 18.75, 2400.0, -0.5],
    [2.5, 0.5, 700.0, 3.25],
]


def written(sep=",", number="{:g}".format, names=NAMES):
    rows = [[number(value) for value in row] for row in ROWS]
    return "".join(sep.join(row) + "\n" for row in ([names] if names else []) + rows)


def each_line(change, content=None):
    return "".join(change(line) + "\n" for line in (content or CLEAN).splitlines())


def after_line(n, extra):
    lines = CLEAN.splitlines(keepends=True)
    return "".join([*lines[:n], extra, *lines[n:]])


CLEAN = written()
EUROPEAN = written(";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "tabs": written("\t"),
    "semicolons": written(";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": written("\t").replace(".", ","),
    "spaces and decimal commas": written("  ").replace(".", ","),
    "quoted decimal commas": written(number=lambda x: f'"{x:g}"'.replace(".", ",")),
    "aligned": written(" ", "{:12.4f}".format),
    "aligned with tabs and spaces": written(" ").replace(" ", "\t", 5),
    "aligned with runs of tabs": written("\t").replace("5\t", "5\t\t"),
    "numpy's header": "# " + written(" ", "{:.18e}".format),
    "numpy's header with commas": "# run of 3 May\n# " + CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": written("\t").encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "all at once": ("Résumé;;;\r\n\r\n" + EUROPEAN.replace("\n", "\r\n")).encode("cp1252"),
    "split accents": CLEAN.replace("é", "e\u0301"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Wind tunnel runs, May\n\n" + CLEAN,
    "padded title": "Wind tunnel,,,\nRows,5,,\n,,,\n" + CLEAN,
    "title as wide as aligned columns": "Runs of the tunnel\n\n" + written("  "),
    "comments": "# Mach 0.8, Re 1e6\n% by hand\n" + after_line(3, "# restarted, 1,2,3\n"),
    "row commented out": after_line(3, "#9,9,9,9\n"),
    "units": after_line(1, "[m],[°C],[N],[-]\n"),
    "plain units": after_line(1, "mm,K,-,mm\n"),
    "group names": "Inputs,,,Output\n" + CLEAN,
    "Excel's hint": "sep=;\n" + written(";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "Markdown": each_line("| {} |".format, written(" | ")).replace("\n", "\n|---|---|\n", 1),
    "empty rows": after_line(2, "\n   \n,,,\n") + ",,,\n\n",
    "empty margins": each_line(",{},,".format),
    "separator after the data only": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"),
    "spaces around cells": written(" , "),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "Fortran": written("  ", lambda x: f"{x:.6E}".replace("E", "D")),
    "typographic minus": CLEAN.replace("-", "−"),
    "thousands commas": written(number='"{:,}"'.format),
    "thousands points": written(";", "{:,}".format).translate(str.maketrans(",.", ".,")),
    "thousands spaces": written(";", "{:,}".format).translate(str.maketrans(",.", "\xa0,")),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    cells, _ = read(FORMS[form])
    assert list(cells.columns) == NAMES
    assert cells.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    "content",
    [
        written(names=None),
        written("   ", names=None),
        written(";", names=None).replace(".", ","),
        "Results\n" + written(names=None),
    ],
)
def test_without_a_header_columns_are_numbered(read, content):
    cells, table = read(content)
    assert (list(cells.columns), table.has_header) == (["0", "1", "2", "3"], False)
    assert cells.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("first", ["NaN,NaN,NaN,NaN", "1.5,,,", "1.5,2,3,?"])
def test_a_failed_first_run_is_still_a_row(read, first):
    assert len(read(f"{first}\n{written(names=None)}")[0]) == 6
    assert len(read(after_line(1, first + "\n"))[0]) == 6


@pytest.mark.parametrize("names", [["0", "1", "2", "3"], ["900", "902", "904", "octane"]])
def test_numbers_can_be_names(read, names):
    cells, _ = read(written(names=names))
    assert (list(cells.columns), len(cells)) == (names, 5)


def test_row_numbers_need_no_name(read):
    header, *rows = written(" ").splitlines()
    cells, _ = read("\n".join([header, *(f'"{n}" {row}' for n, row in enumerate(rows, 1))]))
    assert cells[NAMES].to_numpy().tolist() == ROWS


@pytest.mark.parametrize("name", ["Δp", "µm", "−x", "# of blades", "幅", "a, b"])
def test_names_arrive_unchanged(read, name):
    assert read(written(names=[f'"{name}"', *NAMES[1:]]))[1].names[0] == name


def test_spaces_in_text_do_not_split_tab_separated_cells(read):
    cells, _ = read("case\tx\ty\nwing 3 b\t1.5\t2\nwing 4 a\t2.5\t7\n")
    assert cells.to_numpy().tolist() == [["wing 3 b", 1.5, 2], ["wing 4 a", 2.5, 7]]


def test_text_may_begin_with_a_comment_sign(read):
    assert list(read("part,x,y\nbolt,1,2.5\n#4 nut,3,1\npin,2,7\n")[0].x) == [1, 3, 2]


def test_one_column_and_one_row(read):
    assert read("wall load\n1.5\n2\n")[0].to_dict("list") == {"wall load": [1.5, 2]}
    assert read("a,b,c\n1,2,3\n")[0].to_numpy().tolist() == [[1, 2, 3]]


AMBIGUOUS = [
    ("x;y\n1,234;5\n2,500;7\n", "--decimal", {"decimal": ","}, [[1.234, 5], [2.5, 7]]),
    ("x;y\n1.234;5\n2.500;7\n", "--decimal", {"decimal": ","}, [[1234, 5], [2500, 7]]),
    ('x,y\n"1,234",5\n"2,500",7\n', "--decimal", {"decimal": "."}, [[1234, 5], [2500, 7]]),
    ("x,y\nm,kg\n1,5\n2,7\n", "--header 1 or --header 2", {"header": 1}, [[1, 5], [2, 7]]),
    ("2,4,6\n1.5,5,1\n2,7,1\n", "--header 1 or", {"header": 1}, [[1.5, 5, 1], [2, 7, 1]]),
    ("0,1,2\n1,5,1\n", "--header none", {"header": "none"}, [[0, 1, 2], [1, 5, 1]]),
    ("1,5,bad\n2,7,1\n", "--header none", {"header": "none"}, [[1, 5, "bad"], [2, 7, 1]]),
    ("wall load y\n1 5\n2 7\n", "--header none", {"header": "none"}, [[1, 5], [2, 7]]),
    ("x\n1,5\n2,25\n0,5\n7,1\n7,3", "--sep", {"sep": ";"}, [[1.5], [2.25], [0.5], [7.1], [7.3]]),
    ("x,y\n1,5\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [[1, 5]]),
]


@pytest.mark.parametrize(("content", "advice", "options", "rows"), AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, advice, options, rows):
    with pytest.raises(ValueError, match=rf"Cannot read .*table\.csv.*{advice}"):
        read(content)
    assert read(content, **options)[0].to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b,y\n", "no rows of data"),
        (after_line(3, "1,2,3,4,5\n"), "Line 4 has 5 cells"),
        (after_line(3, '1,"2,3,4\n'), "line 4 is never closed"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        (b"PK\x03\x04 cut short", "not a readable .xlsx"),
        (b"PAR1\x15 cut short", "not a readable Parquet"),
        ("1" * (text.MAX_LINE + 1), "limit"),
        ("a," * 100_001 + "y\n" + "1," * 100_001 + "2\n", "limit is 100,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_table_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_rows_know_their_lines(read):
    cells, _ = read('Title\n\nx,y,remark\n1,2,"two\nlines"\n\n# pause\n3,4,\n5,6\n')
    assert list(cells.index) == [4, 8, 9]
    assert list(cells.y) == [2, 4, 6]


@pytest.mark.parametrize("sep", [",", " "])
def test_a_row_that_lost_a_cell_is_not_shifted(read, sep):
    cells, table = read("a,b,c\n1,2,3.5\n4,6\n7,8,8\n2,2,1\n".replace(",", sep))
    assert cells.loc[3].isna().all()
    assert table.short.first == [3]


def test_a_long_row_is_found_wherever_a_block_begins(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CELLS", 8)
    for n in range(2, 7):
        with pytest.raises(ValueError, match=f"Line {n + 1} has 5 cells"):
            read(after_line(n, "1,2,3,4,5\n"))


def test_a_late_byte_of_another_encoding_names_the_option(read):
    content = ("x,y,remark\n" + f"1,2,{'a' * 1000}\n" * 1100 + "3,4,é\n").encode("cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        read(content)
    assert read(content, encoding="cp1252")[0].remark.iloc[-1] == "é"


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("0.12345-101", 0.12345e-101),
        ("0.000000000000000000001234567", 1.234567e-21),
        ("１２.５", 12.5),
        ("+.5", 0.5),
        ("1.5\0", 1.5),
        ("1.5\x002", "1.5 2"),
        ("10²", "10²"),
        ("1_000", "1_000"),
        ('"1,234"', "1,234"),
        ('"12,5"', "12,5"),
    ],
)
def test_odd_numbers_are_read_exactly_or_not_at_all(read, cell, value):
    assert read(f"x,y\n1.25,1\n{cell},2\n1.75,3\n")[0].x[3] == value


def test_a_point_among_decimal_commas_is_not_taken_for_a_number(read):
    assert list(read("x;y\n1,25;1,5\n1.234;2\n1.5;3\n")[0].x) == [1.25, "1.234", "1.5"]


def test_standard_input_and_pipes(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["UTF-16"])))
    assert read(Path("-"))[0].to_numpy().tolist() == ROWS
    reader, writer = os.pipe()
    os.write(writer, CLEAN.encode())
    os.close(writer)
    assert read(Path(f"/dev/fd/{reader}"))[0].to_numpy().tolist() == ROWS
    os.close(reader)


@pytest.mark.parametrize(
    "flag", [{"sep": "ab"}, {"decimal": ";"}, {"encoding": "base64"}, {"header": "0"}]
)
def test_a_bad_option_is_named(flag):
    flags = dict.fromkeys(["sep", "decimal", "encoding", "header", "sheet"]) | flag
    with pytest.raises(ValueError, match=f"--{next(iter(flag))}"):
        TableOptions.parse(**flags)


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_in_random_dress_come_back_to_the_bit(read, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(text, "BLOCK_CELLS", random.choice([20, 10_000]))
    n, d = random.integers(6, 40), random.integers(2, 9)
    values = random.normal(size=(n, d)) * 10.0 ** random.integers(-30, 30, size=d)
    values[random.random((n, d)) < 0.05] = np.nan
    sep = str(random.choice([",", ";", "\t", " ", "|"]))
    header = bool(random.integers(2))
    content = pd.DataFrame(values, columns=[f"é{j}" for j in range(d)]).to_csv(
        sep=sep,
        decimal="." if sep == "," else str(random.choice([".", ","])),
        na_rep=str(random.choice(["NA", "?", "nan", "-inf"])),
        header=header,
        index=False,
        lineterminator=str(random.choice(["\n", "\r\n"])),
    )
    content = str(random.choice(["", "Results\n\n", "# 2 cores, 3.5 h\n#\n"])) + content
    cells, table = read(content.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert table.has_header == header
    np.testing.assert_array_equal(cells.to_numpy(), values)


def test_mangled_files_end_in_a_table_or_a_message(train):
    random = np.random.default_rng(0)
    pieces = [*',;\t "\n#.-e\0é', "", "NA", "\n\n", "y"]
    texts = [form for form in FORMS.values() if isinstance(form, str)]
    for _ in range(300):
        content = texts[random.integers(len(texts))]
        for _ in range(random.integers(1, 8)):
            at = random.integers(len(content) + 1)
            piece = pieces[random.integers(len(pieces))]
            content = content[:at] + piece + content[at + random.choice([0, 1, 30]) :]
        try:
            training, _ = train(content, drop_missing=True)
        except ValueError as error:
            assert re.search(r"table\.csv|'.+'", str(error)), content
            assert str(error).endswith((".", ",")), content
        else:
            assert training.X.notna().all(axis=None), content


def test_a_percent_sign_that_is_taken_off_a_name_is_noted(tmp_path):
    (path := tmp_path / "t.csv").write_text("% cement,y\n1,2\n3,5\n")
    with open_table(path, TableOptions()) as table:
        assert table.names == ["cement", "y"]
        assert "Took the % that opens the header" in table.notes[0]


def test_too_many_columns_are_refused_before_every_cell_is_parsed(read, monkeypatch):
    monkeypatch.setattr("fewdim._text.cells.parse_cell", parse := Mock(wraps=parse_cell))
    row = ",".join(f"{n}.5" for n in range(100_001))
    with pytest.raises(ValueError, match="100,001 columns; the limit is 100,000"):
        read(f"{row}\n" * 3)
    assert parse.call_count < 50_000


@pytest.mark.parametrize(("sep", "decimal"), [(", ", "."), (";", ","), ("\t", "."), (" ", ",")])
def test_a_separator_is_found_from_part_of_a_wide_row(read, sep, decimal):
    values = np.random.default_rng(0).normal(size=(4, 6000)).round(4)
    lines = (sep.join(str(value).replace(".", decimal) for value in row) for row in values)
    np.testing.assert_array_equal(read("\n".join(lines))[0], values)


def test_lines_that_are_left_unread_leave_their_file_open():
    file = io.BytesIO(b"a,y\n" + b"1,2\n" * 2000)
    text.open_text(file, "table", TableOptions())
    gc.collect()
    assert not file.closed
