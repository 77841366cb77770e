"""Patterns and ranges of columns, and the points of a curve that are left unnamed."""

import numpy as np
import pandas as pd
import pytest

POINTS = [f"t{k:03}" for k in range(12)]


def table(*names):
    values = np.random.default_rng(0).uniform(1, 2, (8, len(names)))
    return pd.DataFrame(values, columns=names).to_csv(index=False)


@pytest.mark.parametrize(
    "targets", [["t*"], ["T*"], ["t0??"], ["t000:t011"], ["t011:t000"], ["2:13"], ["t00*,t01*"]]
)
def test_patterns_and_ranges_give_the_columns_in_the_tables_order(train, targets):
    training, notes = train(table("a", "b", *POINTS), targets)
    assert (training.targets, list(training.X), notes) == (POINTS, ["a", "b"], "")


@pytest.mark.parametrize("name", ["t*", "t000:t002"])
def test_a_column_that_is_really_so_named_wins(train, name):
    assert train(table("a", name, *POINTS), [name])[0].targets == [name]


@pytest.mark.parametrize(
    ("points", "target"),
    [
        (["u[0]", "u[1]", "u[2]"], "u[*]"),
        (["0:10", "0:20", "0:30"], "0:10:0:30"),
        (["400", "402.5", "405"], "400:405"),
        (["t1 (K)", "t2 (K)", "t3 (K)"], "t1:t3"),
    ],
)
def test_names_may_hold_brackets_colons_numbers_and_units(train, points, target):
    assert train(table("a", *points), [target])[0].targets == points


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("u*", "No column .* matches 'u\\*'"),
        ("t000:t099", "no column 't099'"),
        ("t001:", "range"),
        ("t001..t005", "write 't001:t005'"),
        ("t001-t005", "write 't001:t005'"),
        ("t[0-9]*", "wildcards"),
    ],
)
def test_a_pattern_or_range_without_columns_is_an_error(train, target, message):
    with pytest.raises(ValueError, match=message):
        train(table("a", *POINTS), [target])


def test_points_outside_a_range_are_left_out_unless_listed_as_inputs(train):
    training, notes = train(table("a", *POINTS), ["t001:t010"])
    assert list(training.X) == ["a"]
    assert "Left out 't000' and 't011'" in notes
    training, notes = train(table("a", *POINTS), ["t001:t010"], inputs=["a,t000"])
    assert (list(training.X), notes) == (["a", "t000"], "")


@pytest.mark.parametrize(
    ("others", "targets"), [(["a"], ["t011"]), (["a"], ["t010,t011"]), ([], ["t006:t011"])]
)
def test_points_that_stay_inputs_get_a_note(train, others, targets):
    training, notes = train(table(*others, *POINTS), targets)
    assert "t000" in training.X
    assert "The inputs include 't000'" in notes


def test_a_table_of_numbered_columns_with_one_target_gets_no_note(train):
    assert train(table(*POINTS), ["t011"])[1] == ""


def test_a_pattern_that_catches_an_input_says_so_and_yields_to_its_name(train):
    content = table("a", "temp", *POINTS)
    assert "also takes 'temp'" in train(content, ["t*"])[1]
    training, notes = train(content, ["t*"], inputs=["a,temp"], drop=["t01*"])
    assert (training.targets, list(training.X), notes) == (POINTS[:10], ["a", "temp"], "")


def test_the_other_lists_take_patterns_too(train):
    training, _ = train(table("a", "b", *POINTS), ["t*"], inputs=["*"], log=["t000:t001"])
    assert list(training.X) == ["a", "b"]
    assert training.arguments["log_target"] == [0, 1]
