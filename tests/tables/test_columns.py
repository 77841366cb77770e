"""What becomes of each kind of column, and of rows that lack a value."""

import numpy as np
import pandas as pd
import pytest

from fewdim._data.columns.roles import choose
from fewdim._data.columns.training import read_gradients
from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.fingerprint import fingerprint, row_hashes, share_seen, sketch
from fewdim._data.tables.opening import open_table
from fewdim._data.tables.options import TableOptions
from fewdim._text.names import Names

X = [0.5, 2.5, 1.5, 4.0, 3.5, 0.25, 2.0, 1.0]
Y = [3.0, 1.5, 4.0, 1.25, 5.5, 9.0, 2.5, 6.0]
ALLOYS = ["steel", "brass", "tin", "steel", "brass", "tin", "steel", "steel"]


def table(**columns):
    return pd.DataFrame({"x": X, "y": Y} | columns).to_csv(index=False)


def changed(values, *cells):
    """`values` with other cells from the third on, which is on line 4."""
    return [*values[:2], *cells, *values[2 + len(cells) :]]


@pytest.mark.parametrize(
    "mark", ["", "NaN", "NA", "?", "#N/A", "inf", "-Infinity", "None", "****", "Failed"]
)
def test_failed_runs_are_an_error_or_dropped(train, mark):
    content = table(y=changed(Y, mark, mark))
    with pytest.raises(ValueError, match=r"2 rows .* 'y' \(lines 4 and 5\).*--drop-missing"):
        train(content)
    training, notes = train(content, drop_missing=True)
    assert list(training.y) == Y[:2] + Y[4:]
    assert "Dropped 2 rows" in notes


def test_a_gap_in_an_unused_column_costs_no_row(train):
    assert len(train(table(z=changed(X, "")), drop=["z"])[0].X) == 8


def test_a_cut_row_is_named_as_such(train):
    with pytest.raises(ValueError, match="too few cells on line 10"):
        train(table() + "1.5\n")


@pytest.mark.parametrize("values", [X, [0, 1] * 4])
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_stray_word_is_an_error_and_never_a_category(train, column, values):
    with pytest.raises(ValueError, match=f"'{column}' must hold numbers.*'oops' on line 4"):
        train(table(**{column: changed(values, "oops")}), drop_missing=True)


def test_numbers_among_many_failures_are_still_numbers(train):
    with pytest.raises(ValueError, match="'crashed' on line 4"):
        train(table(x=changed(X, *["crashed"] * 5)))


@pytest.mark.parametrize("form", ["{} mm", "{}%", "${}"])
@pytest.mark.parametrize("choice", [{}, {"inputs": ["z"]}, {"targets": ["z"]}])
def test_numbers_with_units_are_not_lost_as_text(train, form, choice):
    with pytest.raises(ValueError, match=r"'z' seems to hold numbers.*line 2.*--drop"):
        train(table(z=[form.format(x) for x in X]), **choice)


def test_text_and_named_numbers_are_categories(train):
    content = table(alloy=ALLOYS, coated=["yes", "no"] * 4, gear=range(8))
    training, notes = train(content)
    assert "'alloy' and 'coated' as categories" in notes
    assert training.X.to_dict("list") == {"x": X, "alloy": ALLOYS, "coated": ["yes", "no"] * 4}
    arguments = train(content, categorical=["gear"])[0].arguments
    assert arguments["categorical_features"] == ["alloy", "coated", "gear"]


def test_imputing_keeps_rows_that_lack_an_input_but_not_the_target(train):
    content = table(x=changed(X, "", ""), y=changed(Y, ""), z=X[::-1])
    with pytest.raises(ValueError, match=r"1 row .* 'y' \(line 4\).*--drop-missing\.$"):
        train(content, impute=True)
    training, notes = train(content, impute=True, drop_missing=True)
    assert list(training.X.index[training.X.x.isna()]) == [5]
    assert "Imputed the inputs of 1 row" in notes
    with pytest.raises(ValueError, match="or fill them in with --impute"):
        train(table(x=changed(X, "")))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("z", [f"wing {letter}" for letter in "abcdefgh"], "free text"),
        ("z", ["2024-03-01", "2024-03-02"] * 4, "dates"),
        ("z", ["1/31/2024 10:00", "2/1/2024 9:30"] * 4, "dates"),
        ("z", ["31 Jan 2024", "1 Feb 2024"] * 4, "dates"),
        ("date", [45352, 45360] * 4, "dates"),
        ("z", range(8), "a run number"),
        ("z", [101, 102, 103, 105, 106, 107, 110, 111], "a run number"),
        ("z", [1, 2, "-", 4, 5, 6, 7, 8], "a run number"),
        ("Run No.", [7, 3, 12, 5, 1, 9, 4, 2], "a run number"),
        ("z", ["", "", "rerun", "", "", "check", "", ""], "text, mostly empty"),
        ("z", ["steel"] * 8, "one value throughout"),
        ("z", [""] * 8, "empty"),
    ],
)
def test_what_is_no_input_is_left_out_with_a_note(train, name, values, reason):
    training, notes = train(table(**{name: values}))
    assert training.X.to_numpy().tolist() == [[x] for x in X]
    assert f"Left out '{name}': {reason}." in notes


def test_whole_numbers_are_inputs_unless_they_count_the_rows(train):
    assert train(table(blades=[7, 3, 8, 5, 1, 6, 4, 2]))[0].X.shape == (8, 2)
    assert train(table(z=range(8)), inputs=["z"])[0].X.z.tolist() == list(range(8))


SHUFFLED = np.random.default_rng(0).permutation(60) + 1


@pytest.mark.parametrize(
    ("name", "values", "effect", "kept"),
    [
        ("temperature", np.arange(20, 80), 0, True),
        ("angle", np.arange(60), 1, True),
        ("layers", SHUFFLED, 1, True),
        ("n", np.arange(60), 0, False),
        ("n", SHUFFLED, 0, False),
        ("[run number]", SHUFFLED + 500, 1, False),
        ("job_id", SHUFFLED + 2**60, 0, False),
    ],
)
def test_a_sweep_is_an_input_and_a_run_number_is_none(train, name, values, effect, kept):
    x = np.random.default_rng(1).normal(size=60)
    frame = pd.DataFrame({name: values, "x": x, "y": x + effect * values})
    assert list(train(frame.to_csv(index=False))[0].X) == [name] * kept + ["x"]


def test_rows_that_were_numbered_after_sorting_do_not_leak_the_target(train):
    x = np.sort(np.random.default_rng(1).normal(size=60))
    frame = pd.DataFrame({"place": np.arange(60), "x": x, "y": x**3})
    assert list(train(frame.to_csv(index=False))[0].X) == ["x"]


def test_a_target_of_dates_is_not_taken_for_classes(train):
    content = table(y=["2024-03-01", "2024-03-02"] * 4)
    with pytest.raises(ValueError, match=r"'y' holds dates or times.*--classify"):
        train(content)
    assert train(content, classify=True)[0].classify


@pytest.mark.parametrize("first", [list("abcdefgh"), range(8)])
def test_a_total_is_not_a_run(train, first):
    content = pd.DataFrame({"case": first, "x": X, "y": Y}).to_csv(index=False)
    training, notes = train(f"{content}Total,{sum(X)},{sum(Y)}\n")
    assert (list(training.y), training.X.shape) == (Y, (8, 1))
    assert "line 10: a total" in notes


def test_logarithms(train):
    arguments = train(table(), log=["x,y"])[0].arguments
    assert (arguments["log_features"], arguments["log_target"]) == (["x"], True)
    assert train(table(z=X[::-1]), ["y", "z"], log=["z"])[0].arguments["log_target"] == [1]
    with pytest.raises(ValueError, match=r"positive.*'z' is 0 on line 4"):
        train(table(z=changed(X, 0)), ["z"], log=["z"])


@pytest.mark.parametrize(
    ("targets", "log", "features", "target"),
    [
        (["y"], "auto", "auto", "auto"),
        (["y"], "AUTO,x", ["auto", "x"], "auto"),
        (["y"], "y,auto", "auto", True),
        (["y", "z"], "auto,z", "auto", ["auto", 1]),
    ],
)
def test_logarithms_left_to_the_fit(train, targets, log, features, target):
    arguments = train(table(z=X[::-1]), targets, log=[log])[0].arguments
    assert (arguments["log_features"], arguments["log_target"]) == (features, target)


@pytest.mark.parametrize("word", ["auto", "none"])
def test_a_column_named_like_a_word_wins(train, word):
    for log, expected in ([word], ([word], False)), ([], ("auto", "auto")), ([""], (None, False)):
        arguments = train(table(**{word: X[::-1]}), log=log)[0].arguments
        assert (arguments["log_features"], arguments["log_target"]) == expected


def test_classes_weights_and_groups(train):
    training, _ = train(table(y=ALLOYS, w=Y, g=["a", "b"] * 4), weights="w", groups="g")
    assert (training.classify, list(training.y), list(training.weights)) == (True, ALLOYS, Y)
    assert (list(training.groups), training.X.shape) == ([0, 1] * 4, (8, 1))
    assert train(table(y=[10, -2] * 4), classify=True)[0].y.tolist() == [10, -2] * 4


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"targets": ["aloy"]}, "no column 'aloy'. The nearest: 'alloy'"),
        ({"targets": ["9"]}, "no column '9'. It has 'x', 'y', 'alloy' and 'w'"),
        ({"inputs": ["x,y"]}, "'y' cannot be in both --target and --inputs"),
        ({"drop": ["x,alloy,w"]}, "left as an input"),
        ({"log": ["alloy"]}, "--log takes numeric inputs and targets, not 'alloy'"),
        ({"categorical": ["y"]}, "--categorical takes inputs, not 'y'"),
        ({"weights": "w"}, "not be negative.*line 4"),
        ({"targets": ["alloy", "y"]}, "one target of classes"),
    ],
)
def test_a_wrong_request_is_named(train, request_, message):
    with pytest.raises(ValueError, match=message):
        train(table(alloy=ALLOYS, w=changed(X, -1)), **request_)


def test_columns_of_one_name_are_refused(train):
    with pytest.raises(ValueError, match="Several columns are called 'x'"):
        train(table(z=X[::-1]).replace("z", "x"))


def test_a_column_is_a_name_or_failing_that_a_number():
    names = Names(["T", "t", "0", "Load, kN", "Span"], "runs.csv")
    assert choose(names, ["t, span ,0,3", "T"]).positions == [1, 4, 2, 3, 0]
    assert choose(names, ["load, kn,t"]).positions == [3, 1]
    with pytest.raises(ValueError, match="could be any of the columns 0 and 1"):
        Names(["ab", "AB"], "runs.csv").find("Ab")


def test_the_target_never_stands_in_for_an_input_of_like_name():
    encoder = Encoder((Column("x"), Column("Y")), (Column("y"),))
    with pytest.raises(ValueError, match="no column 'Y'"):
        encoder.locate(Names(["x", "y"], "new.csv"))


@pytest.fixture
def slopes(saved):
    def read(training, content):
        with open_table(saved(content, "slopes.csv"), TableOptions()) as opened:
            return read_gradients(opened, training)

    return read


def test_gradients_follow_the_rows_and_the_inputs(train, slopes):
    x, z = np.array(X), np.array(Y)
    y = x**3 * np.exp(2 * z)
    training, _ = train(table(y=changed(list(y), ""), z=z), log=["x,y"], drop_missing=True)
    given = pd.DataFrame({"Z": 2 * y, "x": 3 * y / x})
    given.iloc[0], given.iloc[7, 0] = np.nan, np.nan
    expected = given[["x", "Z"]].drop(index=2)
    expected.loc[7] = np.nan
    np.testing.assert_allclose(slopes(training, given.to_csv(index=False)), expected)
    with pytest.raises(ValueError, match="5 rows of gradients, but the table has 8"):
        slopes(training, given[1:6].to_csv(index=False))


def test_the_fingerprint_tells_whole_tables_apart_but_not_single_rows():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    known = fingerprint(sketch(row_hashes(rows[:100])), 100)
    assert share_seen(known, np.nextafter(rows[99::-1], 9)) == 1
    assert share_seen(known, rows[:100, ::-1]) == 0
    assert np.isnan([share_seen(known, rows[:80]), share_seen(known, rows[:120])]).all()
    told = np.array([known @ fingerprint(sketch(row_hashes(row)), 100) for row in rows[:200, None]])
    assert np.mean((told > 0) == (np.arange(200) < 100)) < 0.75
    known = fingerprint(sketch(row_hashes(rows[::2])), 10_000)
    assert share_seen(known, rows) == pytest.approx(0.5, abs=0.06)
    assert np.isnan([share_seen(known, part) for part in np.split(rows[:400], 40)]).all()
