"""A study's table in Python: rounded results, repeated runs, held inputs and the choice None."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fewdim import Space, Study


def study_of(inputs, **settings):
    return Study(Space(inputs), minimize="y", random_state=0, **settings)


@pytest.mark.parametrize(
    ("step", "keeps_labels"), [(0.1, False), (0.25, False), (2, False), (0.3, True), (5, True)]
)
def test_results_rounded_to_a_step_leave_no_run_pending(step, keeps_labels):
    study = study_of({"salt": (0.0, 40.0), "acid": (0.0, 40.0)})
    rows = ((study.ask(8) / step).round() * step).assign(y=range(8))[::-1]
    study.tell(rows if keeps_labels else rows.to_dict("list"))
    assert study.table.y.tolist() == list(range(8))


def test_each_copy_of_a_repeated_run_gets_its_own_result():
    study = study_of({"n": range(3)}, budget=4)
    study.tell({"n": [1] * 4, "y": [5, *[np.nan] * 3], "run_status": ["done", *["pending"] * 3]})
    study.tell(study.table[2:3].assign(y=7, run_status="done"))
    study.tell(study.table)
    np.testing.assert_equal(study.table.y.to_numpy(), [5, np.nan, 7, np.nan])
    results = iter([6, 8])
    assert study.run(lambda run: next(results), batch=2).table.y.tolist() == [5, 6, 7, 8]


@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_an_input_is_held_for_one_batch_and_earlier_runs_still_teach():
    inputs = {"x": (0.0, 1.0), "T": (20.0, 80.0)}
    runs = Space(inputs).sample(15, random_state=0)
    runs["y"] = (runs.x - 0.7) ** 2 + (runs["T"] - 50) ** 2 / 1e4
    study, narrow = study_of(inputs), study_of(inputs | {"T": 45.0})
    study.tell(runs)
    narrow.tell(runs)
    for row in study.ask(fixed={"T": 45}).iloc[0], narrow.ask().iloc[0]:
        assert row["T"] == 45 and row.x == pytest.approx(0.7, abs=0.1)
    assert study.ask()["T"].item() != 45
    assert narrow.best is None and list(narrow.model.feature_names_in_) == ["x", "T"]


def test_with_noise_the_best_is_a_row_with_an_estimate():
    study = Study(Space({"T": (20.0, 80.0), "c": ["A", "B"]}), maximize="y", random_state=0)
    y = [95, 41, 44, 40, 88, 90, 89, 87, 55, 70]
    study.tell({"T": [30] * 4 + [60] * 4 + [45, 75], "c": [*"AAAABBBBAB"], "y": y})
    best = study.best
    assert (best["T"], best.c, best.y) == (60, "B", y[best.name])
    assert best.y_lower < best.y_estimate < best.y_upper


@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_none_is_a_choice_in_the_table_in_a_file_and_in_the_model():
    inputs = {"weights": [None, "balanced"], "t": (0.0, 1.0)}
    study = study_of(inputs)
    rows = study.ask(12)
    assert set(rows.weights) == {None, "balanced"}
    study.tell(rows.assign(y=rows.t + 3 * rows.weights.notna()))
    assert study.best.weights is None and list(study.best.index) == list(study.table)
    for blanks in True, False:
        resumed = study_of(inputs)
        resumed.tell(pd.read_csv(io.StringIO(study.table.to_csv(index=False)), na_filter=blanks))
        assert resumed.table.weights.tolist() == rows.weights.tolist()
    assert study.model.predict(rows) == pytest.approx(study.table.y, abs=0.3)


def test_a_run_at_the_next_whole_number_is_not_at_the_fixed_one():
    study = Study(Space({"a": (0, 1), "lot": 20241}), minimize="y", random_state=0)
    study.tell(pd.DataFrame({"a": [0.1, 0.5], "lot": [20241, 20242], "y": [1, 0]}))
    assert study.best.lot == 20241


def test_runs_at_other_values_of_a_held_input_teach_on_its_own_scale():
    space, misses = Space({"x": (0, 1), "rate": stats.loguniform(1e-6, 1)}), []
    for seed in range(3):
        study, rows = Study(space, minimize="y", random_state=0), space.sample(25, seed)
        study.tell(rows.assign(y=(rows.x + np.log10(rows.rate) / 6) ** 2))
        misses.append(abs(study.ask(fixed={"rate": 1e-5}).x.item() - 5 / 6))
    assert max(misses) < 0.05


@pytest.mark.parametrize("levels", [[0.5, 1.0, 2.0], [0.5, 1, 2.0], [1, 2.5, 4]])
def test_a_function_gets_each_level_as_it_was_listed(levels):
    seen = []
    study = Study(Space({"pitch": levels}), minimize="y", budget=3, random_state=0)
    study.run(lambda run: seen.append(run["pitch"]) or run["pitch"])
    assert repr(sorted(seen)) == repr(levels)
