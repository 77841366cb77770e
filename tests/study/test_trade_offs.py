import numpy as np
import pandas as pd
import pytest

from fewdim import Space, Study

SQUARE = Space({"a": (0.0, 1.0), "b": (0.0, 1.0)})
RUNS = pd.DataFrame(
    {
        "a": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 1.5, 0.8],
        "b": [0.9, 0.1, 0.7, 0.3, 0.5, 0.2, 0.5, 0.8],
        "cost": [3, 1, 2, 3, 0, np.nan, 0, 9],
        "gain": [8, 2, 5, 7, 9, 9, 9, 9],
        "heat": [0, 0, 0, 0, 2, 0, 0, 0],
    }
)


def test_the_front_is_the_allowed_runs_that_no_other_beats():
    limits = {"heat": (None, 1), "cost": (None, 5)}
    study = Study(SQUARE, minimize=["cost"], maximize="gain", limits=limits)
    assert study.front.empty
    study.tell(RUNS)
    pd.testing.assert_frame_equal(study.front, study.table.loc[[1, 2, 0]])
    assert "minimize 'cost' and maximize 'gain'" in repr(study)
    with pytest.raises(ValueError, match="front"):
        study.best  # noqa: B018


def test_a_list_of_one_goal_is_that_goal():
    study = Study(SQUARE, minimize=["cost"])
    study.tell(RUNS)
    assert list(study.front.index) == [study.best.name] == [4]


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        ({"minimize": []}, "Give outputs"),
        ({"minimize": list("vwxyz")}, "at most 4 goals"),
        ({"minimize": ["y", "z"], "maximize": "y"}, "'y' is given as a goal twice"),
        ({"learn": ["y", "z"]}, "exactly one to learn"),
        ({"minimize": ["y", "a"]}, "'a' is an input"),
        ({"minimize": ["y", 3]}, "3 cannot be"),
    ],
)
def test_goals_that_make_no_study_are_refused(goals, message):
    with pytest.raises(ValueError, match=message):
        Study(SQUARE, **goals)
