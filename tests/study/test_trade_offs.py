"""Studies of several goals, through `Study`."""

import moocore
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from fewdim import Space, Study
from fewdim.plot import FrontDisplay, ProgressDisplay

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


def valley(run):
    """Its front is ``sqrt(y) + sqrt(z) = 1``, at b = 0.3. Below (1, 1) it beats an area of 5/6."""
    waste = (run["b"] - 0.3) ** 2
    return {"y": run["a"] ** 2 + waste, "z": (1 - run["a"]) ** 2 + waste}


def valley_gap(front):
    return 1 - moocore.hypervolume(pd.DataFrame(valley(front)), ref=[1, 1]) / (5 / 6)


@pytest.mark.parametrize("batch", [1, 4])
def test_runs_spread_along_the_whole_front_without_a_reference(batch):
    study = Study(SQUARE, minimize=["y", "z"], budget=20, random_state=0).run(valley, batch)
    # Twelve evenly spaced designs of the true front leave 0.04, and twenty random runs about 0.12.
    assert valley_gap(study.front) < 0.045


def test_a_limit_on_a_goal_keeps_the_runs_to_that_part_of_the_front():
    def simulate(run):
        return {"y": valley(run)["y"], "minus": -valley(run)["z"]}

    limits = {"y": (0.09, 0.81), "minus": (-0.36, -0.09)}  # a is from 0.4 to 0.7
    study = Study(SQUARE, minimize="y", maximize="minus", limits=limits, budget=20, random_state=0)
    front = study.run(simulate).front
    assert (abs(front.b - 0.3) < 0.03).sum() >= 8 and front.a.min() < 0.45 < 0.65 < front.a.max()


def test_mixed_inputs_with_failures_and_a_limit():
    def simulate(run):
        if run["a"] > 0.85:
            raise RuntimeError("diverged")
        waste = 0.1 * abs(run["n"] - 2) + 0.3 * (run["kind"] != "q")
        return {"y": run["a"] + waste, "z": 1 - run["a"] + waste, "gap": run["a"]}

    space = Space({"a": (0.0, 1.0), "n": range(5), "kind": ["p", "q", "r"]})
    study = Study(
        space, minimize=["y", "z"], limits={"gap": (0.2, None)}, budget=26, random_state=0
    )
    exact = study.run(simulate, batch=2).front.query("n == 2 and kind == 'q'")
    assert len(exact) >= 7 and 0.2 <= exact.a.min() < 0.3 and exact.a.max() > 0.7
    assert (study.table.run_status == "failed").sum() <= 5


def test_four_goals_of_which_one_never_changes():
    def simulate(run):
        return valley(run) | {"w": run["b"], "defects": 0}

    goals, limits = ["y", "defects", "z", "w"], {"defects": (None, 0)}
    study = Study(SQUARE, minimize=goals, limits=limits, budget=16, random_state=0).run(simulate)
    assert (study.table.b[6:] < 0.35).all() and np.ptp(study.front.a) > 0.6


def test_under_noise_the_front_has_estimates_that_are_nearer_the_truth():
    rng = np.random.default_rng(0)

    def simulate(run):
        return {name: value + rng.normal(0, 0.05) for name, value in valley(run).items()}

    front = Study(SQUARE, minimize=["y", "z"], budget=36, random_state=0).run(simulate, 2).front
    truth = pd.DataFrame(valley(front)).to_numpy()
    seen, estimated = front[["y", "z"]].to_numpy(), front[["y_estimate", "z_estimate"]].to_numpy()
    assert abs(estimated - truth).mean() < 0.7 * abs(seen - truth).mean()
    assert valley_gap(front) < 0.08


def test_a_resumed_study_goes_on_as_the_first_would_and_can_hold_an_input():
    first, second = (Study(SQUARE, minimize=["y", "z"], random_state=1) for _ in range(2))
    first.tell(SQUARE.sample(8, 0).pipe(lambda rows: rows.assign(**valley(rows))))
    first.ask(1)
    second.tell(first.table)
    pd.testing.assert_frame_equal(first.ask(2), second.ask(2))
    held = first.ask(3, fixed={"b": 0.3})
    assert (held.b == 0.3).all() and np.diff(np.sort(held.a)).min() > 0.02


def test_the_model_predicts_every_goal():
    study = Study(SQUARE, minimize="y", maximize="z", random_state=0)
    goals = (rows := SQUARE.sample(30, 0)) @ np.array([[1, 2], [1, -1]])
    study.tell(rows.assign(y=goals[0], z=goals[1]))
    assert np.asarray(study.model.predict(rows)) == pytest.approx(goals.to_numpy(), abs=0.05)


def test_the_picture_parts_the_front_from_the_other_runs():
    study = Study(SQUARE, minimize="cost", maximize="gain", limits={"heat": (None, 1)})
    assert not FrontDisplay.from_study(study, ax=Figure().subplots()).front.size
    study.tell(RUNS)
    study.ask(1)
    display = FrontDisplay.from_study(study, goals=["gain", "cost"], ax=Figure().subplots())
    assert display.front_.get_offsets().tolist() == [[2, 1], [5, 2], [8, 3], [9, 9]]
    assert display.beaten_.get_offsets().tolist() == [[7, 3]]
    assert display.outside_.get_offsets().tolist() == [[9, 0], [9, 0]]
    assert display.ax_.get_xlabel() == "gain" and display.colorbar_ is None
    with pytest.raises(ValueError, match="two or three of 'cost', 'gain'"):
        FrontDisplay.from_study(study, goals=["cost", "heat"])
    with pytest.raises(ValueError, match="Use FrontDisplay"):
        ProgressDisplay.from_study(study)
    with pytest.raises(ValueError, match="Use ProgressDisplay"):
        FrontDisplay.from_study(Study(SQUARE, minimize="cost"))


def test_a_third_goal_is_the_colour():
    study = Study(SQUARE, minimize=["cost", "heat"], maximize="gain")
    study.tell(RUNS)
    display = FrontDisplay.from_study(study, ax=Figure().subplots())
    assert display.front_.get_array().tolist() == study.front.gain.tolist()
    assert display.colorbar_.ax.get_ylabel() == "gain"
