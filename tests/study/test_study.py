"""What a `Study` promises about its table, whichever runs its search prefers."""

import io
import time

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from matplotlib import pyplot
from scipy import stats

from fewdim import Space, Study
from fewdim.plot import ProgressDisplay

SPACE = Space(
    {"x": (-1, 1), "flow": stats.loguniform(0.01, 1), "n": range(5), "tip": ["7", "tin"], "g": 9.8},
    ["x + 0.1*n <= 1"],
)
LINE = Space({"x": (0, 10)})


def simulate(run):
    if run["x"] < -0.3:
        raise RuntimeError("no mesh")
    y = run["x"] ** 2 + np.log(10 * run["flow"]) ** 2 + run["n"] + (run["tip"] == "tin")
    return {"y": y, "stress": 4 - run["n"], "steps": 3}


def new_study(**arguments):
    limits = {"stress": (None, 3)}
    return Study(SPACE, minimize="y", limits=limits, random_state=0, **{"budget": 16} | arguments)


def test_run_spends_the_budget_on_different_runs_within_the_space():
    table = new_study().run(simulate, batch=3).table
    assert len(table) == 16 and not table.duplicated(["x", "flow", "n", "tip"]).any()
    assert (table.x + 0.1 * table.n <= 1 + 1e-9).all() and set(table.n) <= set(range(5))
    failed = table.x < -0.3
    assert failed.any() and (table.run_status == np.where(failed, "failed", "done")).all()
    assert set(table.run_error[failed]) == {"RuntimeError: no mesh"}
    assert table.y[~failed].tolist() == [simulate(r)["y"] for _, r in table[~failed].iterrows()]


def test_the_table_is_the_whole_state():
    old, new = new_study(), new_study()
    for _ in range(4):
        rows = old.ask(4)[:3]
        old.tell(rows.assign(y=(rows.x**2 + rows.n).where(rows.x > -0.7), stress=4 - rows.n))
    saved = pd.read_csv(
        io.StringIO(old.table.to_csv(index=False)), converters={"x": float, "flow": float}
    )
    new.tell(saved)
    new.tell(saved)
    assert repr(new) == repr(old) and "4 pending" in repr(new)
    pd.testing.assert_frame_equal(new.ask(2), old.ask(2))


def test_rounded_and_shuffled_results_answer_their_pending_runs():
    study = new_study()
    asked = study.ask(5)
    study.tell(asked.round(3).assign(y=asked.index, stress=0, who="Ann")[:0:-1])
    assert study.table.run_status.tolist() == ["pending"] + ["done"] * 4
    assert study.table.y[1:].tolist() == [1, 2, 3, 4] and set(study.table.who[1:]) == {"Ann"}


def test_a_pending_run_from_a_file_reaches_the_function_as_the_space_gives_it():
    study, seen = new_study(budget=1), []
    row = {"x": "0.5", "flow": 1, "n": 2.0, "tip": 7, "y": None, "stress": None}
    study.tell(row | {"run_status": "pending"})
    study.run(lambda run: seen.append(run) or simulate(run))
    assert repr(seen) == repr([{"x": 0.5, "flow": 1.0, "n": 2, "tip": "7", "g": 9.8}])


def test_the_best_run_is_within_the_space_and_the_limits():
    study = Study(LINE, maximize="y", limits={"s": (1, 2)})
    study.tell({"x": [1, 2, 11, 3], "y": [9, 9, 9, np.nan], "s": [0.5, 3, 1, 1]})
    assert study.best is None
    study.tell({"x": [4, 5], "y": [1, 2], "s": [1, 2]})
    assert study.best.x == 5
    display = ProgressDisplay.from_study(study)
    np.testing.assert_equal(display.line_.get_ydata(), [np.nan] * 4 + [1, 2])
    assert display.outside_.get_offsets()[:, 0].tolist() == [1, 2, 3]
    assert display.failed_.get_xdata().tolist() == [4]
    pyplot.close(display.figure_)


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_the_search_improves_on_its_plan_and_its_model_predicts():
    study = Study(LINE, maximize="y", budget=14, random_state=0)
    study.run(lambda run: 5 - (run["x"] - 3) ** 2)
    assert study.best.x == pytest.approx(3, abs=0.05)
    assert study.model.predict(pd.DataFrame({"x": [4.0]})) == pytest.approx(4, abs=0.5)


def test_a_small_space_is_run_once_through():
    study = Study(Space({"n": range(3), "tip": ["a", "b"]}), minimize="y", budget=9)
    study.tell({"n": 1, "tip": "a", "y": 1})
    with pytest.warns(UserWarning, match="every design"):
        study.run(lambda run: {"y": run["n"]}, batch=2)
    assert len(study.table) == 6 and not study.table.duplicated(["n", "tip"]).any()
    with pytest.raises(ValueError, match="Every design"):
        study.ask()


def test_it_stops_if_the_first_runs_all_fail():
    with pytest.warns(UserWarning, match="It gave no 'y', but 'Y'"):
        study = Study(LINE, minimize="y", budget=50).run(lambda run: {"Y": 1})
    assert len(study.table) == 8


def test_an_interrupt_loses_no_finished_run():
    calls = []

    def function(run):
        calls.append(run["x"])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return {"y": run["x"]}

    study = Study(LINE, minimize="y", budget=4, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        study.run(function, batch=4)
    assert study.table.run_status.tolist() == ["done", "done", "pending", "pending"]
    with parallel_config(backend="threading"):
        study.run(function, batch=4, n_jobs=2)
    assert len(calls) == 5 and (study.table.y == study.table.x).all()


def test_an_interrupt_of_parallel_runs_loses_no_finished_run():
    study = Study(LINE, minimize="y", budget=4, random_state=0)
    last = study.ask(4).x.iloc[-1]

    def function(run):
        if run["x"] != last:
            return run["x"]
        deadline = time.monotonic() + 60
        while "3 done" not in repr(study) and time.monotonic() < deadline:
            time.sleep(0.01)
        raise KeyboardInterrupt

    with parallel_config(backend="threading"), pytest.raises(KeyboardInterrupt):
        study.run(function, batch=4, n_jobs=2)
    assert study.table.run_status.tolist() == ["done"] * 3 + ["pending"]


def test_a_run_whose_choice_is_none_is_given_and_told_as_such():
    space, seen = Space({"weights": [None, "balanced"], "t": (0, 1)}), []
    study = Study(space, minimize="y", budget=6, random_state=0)
    study.run(lambda run: seen.append(run["weights"]) or run["t"] + (run["weights"] is not None))
    resumed = Study(space, minimize="y")
    resumed.tell(study.table)
    assert set(seen) == {None, "balanced"} and resumed.best.y == study.best.y < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"minimize": "y", "learn": "y"}, "exactly one"),
        ({"minimize": "x"}, "'x' is an input"),
        ({"minimize": "y", "limits": {"s": 3}}, "must be .lower, upper."),
        ({"minimize": "y", "limits": {"s": (2, 1)}}, "No value of 's'"),
        ({"minimize": "y", "budget": 0}, "budget must be"),
    ],
)
def test_a_bad_study_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Study(LINE, **arguments)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"x": [1, 2], "yy": [1, 2]}, "no column 'y'"),
        ({"x": [1, None], "y": [1, 2]}, "Row 1: 'x' must be a number"),
        ({"x": [1, 2], "y": [1, "2 kg"]}, "Row 1: 'y' must be a number or 'failed'"),
    ],
)
def test_bad_rows_are_refused_and_none_is_entered(rows, message):
    study = Study(LINE, minimize="y")
    with pytest.raises(ValueError, match=message):
        study.tell(rows)
    assert study.table.empty
