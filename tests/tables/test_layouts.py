"""What simulation tools put around their numbers is skipped, or shown with the way out."""

import io

import numpy as np
import pandas as pd
import pytest

from fewdim._data.tables import text

ROWS = np.random.default_rng(0).uniform(1, 2, (12, 3)).round(4).tolist()


def numbers(sep=" ", form="{}"):
    return "".join(form.format(sep.join(map(str, row))) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("top", "sep", "names"),
    [
        ("% Model: beam\n% a (m)    b (m/s)    y (K)\n", "   ", ["a (m)", "b (m/s)", "y (K)"]),
        ("a [m] b y [kg m]\n", " ", ["a [m]", "b", "y [kg m]"]),
        ("wall load   span   y at tip\n", " ", ["wall load", "span", "y at tip"]),
        ("% Model,beam\n% a (m),b (m),y (K)\n", ",", ["a (m)", "b (m)", "y (K)"]),
        ("# Columns: a b y\n", " ", ["a", "b", "y"]),
        ('VARIABLES = "a","b","y"\nZONE T="z"\n', ",", ["a", "b", "y"]),
        ("wing,flap,tail\n# a b y\n", " ", ["a", "b", "y"]),
        ("Design = block\n\na,b,y\n", ",", ["a", "b", "y"]),
        ("a alloy=tin y\n", " ", ["a", "alloy=tin", "y"]),
    ],
)
def test_names_are_lined_up_with_the_columns(read, top, sep, names):
    cells, _ = read(top + numbers(sep))
    assert (list(cells.columns), cells.to_numpy().tolist()) == (names, ROWS)


def test_a_name_may_be_given_without_its_unit(train):
    assert train("a (m),b (m),y (K)\n" + numbers(","))[0].targets == ["y (K)"]
    with pytest.raises(ValueError, match="no column 'y'"):
        train("a (m),y (C),y (K)\n" + numbers(","))


@pytest.mark.parametrize(
    ("top", "sep", "message", "line"),
    [
        ('TITLE = "t"\nVARIABLES = "a" "b" "y"\nZONE I=12, F=POINT\n', " ", "3, 'ZONE I=12", 2),
        ('VARIABLES="a", "b", "y"\nZONE I = 12\n', " ", "2, 'ZONE I = 12", 1),
        ("variables = a, b, y\nzone i=12\n", " ", "2, 'zone i=12", 1),
        ('"Results"\n"low","high","step"\n"-16","16","1"\n"a","b","y"\n', ",", '4, \'"a","b"', 4),
        ("3,1,7\n\na,b,y\n", ",", "3, 'a,b,y", 3),
    ],
)
def test_a_doubt_shows_the_line_and_its_option_works(read, top, sep, message, line):
    with pytest.raises(ValueError, match=rf"Line {message}.*--header {line}\."):
        read(top + numbers(sep))
    cells, _ = read(top + numbers(sep), header=line)
    assert (list(cells.columns), cells.to_numpy().tolist()) == (["a", "b", "y"], ROWS)


def test_a_comment_that_may_be_the_header_is_shown(read):
    content = "# Probe 0 (0 0 0)\n# Probe 1 (1 0 0)\n#  Probe  0  1\n#  Time\n" + numbers()
    note = " ".join(read(content)[1].notes)
    assert "line 3, '# Probe 0 1'" in note
    assert "--header 3" in note
    assert list(read(content, header=3)[0]["1"]) == [row[2] for row in ROWS]


@pytest.mark.parametrize("options", [{}, {"header": 1}, {"header": "none"}])
@pytest.mark.parametrize("zone", ["ZONE I=12, DATAPACKING=BLOCK", "zone f = block"])
def test_values_in_blocks_are_refused(read, zone, options):
    with pytest.raises(ValueError, match=r"Line 2, .* in blocks"):
        read(f'VARIABLES = "a", "b", "y"\n{zone}\n' + numbers(), **options)


@pytest.mark.parametrize("top", ["", "# Time forces(pressure viscous)\n", "# t x z y\n"])
@pytest.mark.parametrize("form", ["0.5\t(({}))", "0.5 [{}]"])
def test_vectors_in_brackets_are_named(train, top, form):
    with pytest.raises(ValueError, match="bracket"):
        train(top + numbers(form=form), targets=["0"])


@pytest.mark.parametrize("at", range(3))
def test_a_name_with_a_line_break_adds_no_row(read, at):
    names = ["a", "b", "y"]
    names[at] = "Temp\n(C)"
    cells, table = read(pd.DataFrame(ROWS, columns=names).to_csv(index=False))
    assert table.names[at] == "Temp (C)"
    assert (cells.to_numpy().tolist(), list(cells.index)) == (ROWS, list(range(3, 15)))


@pytest.mark.parametrize("form", ["{}", '"{}, and\nso on"'])
def test_a_very_long_cell_is_read(read, form):
    cells, _ = read(f"x,y,remark\n1,2.5,{form.format('z' * 140_000)}\n3,4.5,ok\n")
    assert (list(cells.y), len(cells.remark.iloc[0]) >= 140_000) == ([2.5, 4.5], True)


@pytest.mark.parametrize("block", [3, 6, 9, 1_000])
def test_a_cell_of_several_lines_may_cross_the_end_of_a_block(read, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_CELLS", block)
    remarks = ["ok", "one\n\n# two", "a\nb\nc\nd", 'say "x"', "ok"] * 2
    frame = pd.DataFrame(ROWS[:10], columns=["a", "y", "remark"]).assign(remark=remarks)
    cells, _ = read(frame.to_csv(index=False))
    assert list(cells.y) == list(frame.y)
    assert list(cells.index) == [2, 3, 6, 10, 11, 12, 13, 16, 20, 21]


@pytest.mark.parametrize(
    ("sep", "cell", "na"),
    [
        (",", "-9999", "-9999"),
        (",", "-9.999E+03", "-9999.0"),
        (";", "-99,5", "-99,5"),
        (";", "-99,5", "-99.5"),
        (",", "n.c.", "n.c."),
    ],
)
def test_the_users_own_mark_is_missing(read, sep, cell, na):
    body = numbers(sep).replace(".", "," if sep == ";" else ".")
    content = "a,b,y\n{0},{0},{0}\n{1}7,{0},8\n".replace(",", sep).format(cell, body)
    cells, _ = read(content, na=(na, "other"))
    np.testing.assert_array_equal(cells, [[np.nan] * 3, *ROWS, [7, np.nan, 8]])


def test_a_mark_matches_a_number_in_single_precision(read):
    frame = pd.DataFrame({"x": np.float32([1, -999.9]), "k": ["void", "tin"]})
    frame.to_parquet(stored := io.BytesIO())
    cells, _ = read(stored.getvalue(), na=("-999.9", "void"))
    assert cells.isna().to_numpy().tolist() == [[False, True], [True, False]]
