"""What the search finds. Each bound is far beyond what a plan of the same size reaches."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from fewdim import Space, Study

CUBE = Space(dict.fromkeys("abc", (-1, 1)))


def bowl(run):
    return (run["a"] + 0.2) ** 2 + (run["b"] - 0.5) ** 2 + run["c"] ** 2


def searched(space, function, budget, batch=1, **more):
    return Study(space, minimize="y", budget=budget, random_state=0, **more).run(function, batch)


def test_it_finds_the_least_of_two_directions_among_ten_inputs():
    V = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 2)))[0]

    def valley(run):
        return np.sqrt(0.1 + (np.array(list(run.values())) @ V - [0.6, -0.4]) ** 2 @ [3, 1])

    study = searched(Space({f"x{j}": (-1, 1) for j in range(10)}), valley, 50, batch=2)
    assert study.best.y - np.sqrt(0.1) < 2e-3


def test_it_ends_on_a_limit():
    def outputs(run):
        return {"y": sum(run.values()), "g": sum(value**2 for value in run.values())}

    best = searched(CUBE, outputs, 24, limits={"g": (None, 0.75)}).best
    assert best.g <= 0.75 and best.y == pytest.approx(-1.5, abs=0.01)


def test_it_nears_the_edge_of_failure_and_seldom_crosses_it():
    def fragile(run):
        return np.nan if run["b"] - run["a"] > 0.3 else bowl(run)

    study = searched(CUBE, fragile, 36)
    assert study.best.y < 0.08 + 0.03 and (study.table.run_status == "failed").mean() < 0.4


def test_a_huge_penalty_does_not_blind_it():
    assert searched(CUBE, lambda run: 1e20 if run["a"] > 0.3 else bowl(run), 35).best.y < 0.01


def test_a_mixture_stays_one():
    space = Space(dict.fromkeys("abc", (0, 1)), constraints=["a + b + c == 1"])
    study = searched(space, bowl, 16)
    assert study.table[list("abc")].sum(axis=1).to_numpy() == pytest.approx(1)
    assert study.best[list("abc")].tolist() == pytest.approx([1 / 30, 22 / 30, 7 / 30], abs=0.01)


def test_it_finds_the_best_of_whole_numbers_and_choices():
    space = Space({"m": range(31), "n": range(31), "kind": ["p", "q", "r"]})
    study = searched(space, lambda r: (r["m"] - 4) ** 2 + (r["n"] - 23) ** 2 + ord(r["kind"]), 28)
    assert study.best.tolist()[:3] == [4, 23, "p"]


def test_a_constant_goal_still_gets_different_runs():
    assert pdist(searched(CUBE, lambda run: 1.0, 14).table[list("abc")]).min() > 0.1


def test_many_runs_from_a_larger_box_guide_a_batch_whose_members_differ():
    rows = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (500, 3)), columns=list("abc"))
    study = Study(CUBE, minimize="y", random_state=0)
    study.tell(rows.assign(y=bowl(rows)))
    batch = study.ask(4)
    assert abs(batch.to_numpy()).max() <= 1 and bowl(batch).min() < 1e-3
    assert np.median(pdist(batch)) > 0.05


def noisy_bowl(seed, noise=0.3):
    rng = np.random.default_rng(seed)
    return lambda run: bowl(run) + noise * rng.normal()


def test_under_noise_the_best_is_better_than_the_luckiest_and_its_range_holds_the_truth():
    regrets, covered = [], []
    for seed in range(3):
        study = Study(CUBE, minimize="y", budget=40, random_state=seed).run(noisy_bowl(seed))
        best, table = study.best, study.table
        regrets.append([bowl(best), bowl(table.loc[table.y.idxmin()])])
        covered.append(best.y_lower < bowl(best) < best.y_upper)
    believed, luckiest = np.mean(regrets, axis=0)
    assert believed < 0.7 * luckiest and sum(covered) >= 2


def test_under_noise_a_few_designs_are_repeated_and_the_promising_ones_most():
    rng, space = np.random.default_rng(0), Space({"n": range(6)})
    study = Study(space, minimize="y", budget=30, random_state=0)
    study.tell(pd.DataFrame({"n": [0, 0], "y": [4.1, 3.7]}))
    study.run(lambda run: abs(run["n"] - 4) + 0.3 * rng.normal())
    assert len(study.table) == 30 and study.best.n == 4 == study.table.n.mode()[0]


def test_a_rough_function_is_repeated_once_at_most_and_its_least_value_is_the_best():
    study = searched(CUBE, lambda run: bowl(run) + 0.2 * np.sin(1e7 * sum(run.values())), 36)
    assert study.table.duplicated(list("abc")).sum() == 1
    assert study.best.y == study.table.y.min() and "y_estimate" not in study.best


def test_no_run_is_a_near_copy_at_a_corner_of_the_rules():
    space = Space(dict.fromkeys("abc", (0, 1)), ["a + b + c <= 1"])
    table = searched(space, lambda run: -3 * run["a"] - run["b"] - run["c"] / 2, 24).table
    assert table.y.min() == -3 and pdist(table[list("abc")], "chebyshev").min() > 9e-6
    assert (table.a + table.b + table.c <= 1).all()


def test_a_lab_that_rounds_is_not_asked_for_the_same_design_again():
    study = Study(CUBE, minimize="y", budget=21, random_state=0)
    for _ in range(7):
        rows = (study.ask(3) * 50).round() / 50
        study.tell(rows.assign(y=bowl(rows)))
    assert len(study.table) == 21 and not study.table.duplicated(list("abc")).any()


@pytest.mark.parametrize("c", [(0.6, 0.9), (0.699, 0.701), (1.5, 2.0), 0.7])
def test_runs_at_other_values_of_an_input_still_show_where_the_others_are_best(c):
    study = Study(Space({"a": (-1, 1), "b": (-1, 1), "c": c}), minimize="y", random_state=0)
    study.tell(searched(CUBE, bowl, 16).table)
    assert study.ask()[["a", "b"]].to_numpy()[0] == pytest.approx([-0.2, 0.5], abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_function_that_few_runs_cannot_resolve_is_not_taken_for_noise(seed):
    study = Study(space := Space(dict.fromkeys("ab", (0, 1))), minimize="y", random_state=0)
    rows = space.sample(12, random_state=seed)
    study.tell(rows.assign(y=np.sin(12 * rows.a) * np.cos(9 * rows.b)))
    assert study.best.y == study.table.y.min() and "y_estimate" not in study.best


def test_a_plan_with_plain_noise_shows_it_without_a_repeat():
    study = Study(space := Space(dict.fromkeys("ab", (0, 1))), minimize="y", random_state=0)
    rows, noise = space.sample(50, random_state=0), np.random.default_rng(0).normal(0, 0.5, 50)
    study.tell(rows.assign(y=4 * ((rows - 0.3) ** 2).sum(axis=1) + noise))
    assert study.best.y_estimate > study.table.y.min()


def test_the_range_of_a_mean_is_no_narrower_than_its_repeats_allow():
    study, y = Study(CUBE, minimize="y", random_state=0), np.array([1, 1.2, 0.9, 1.1])
    study.tell(pd.DataFrame({"a": 0, "b": 0, "c": 0, "y": y}))
    half_width = 1.645 * y.std() / np.sqrt(len(y))
    assert study.best.y_upper - study.best.y_lower == pytest.approx(2 * half_width, rel=0.3)


def test_a_repeat_that_fails_is_not_made_again():
    rows, study = CUBE.sample(60, random_state=0), Study(CUBE, minimize="y", random_state=0)
    rows["y"] = np.random.default_rng(0).normal(size=60)
    study.tell(rows)
    lowest = rows.loc[rows.y.idxmin(), list("abc")].tolist()
    repeat = study.ask()
    assert repeat.iloc[0].tolist() == lowest
    study.tell(repeat.assign(y=np.nan))
    assert study.ask().iloc[0].tolist() != lowest


@pytest.mark.parametrize("seed", range(5))
def test_the_first_runs_show_each_value_of_a_choice_before_any_twice(seed):
    space = Space({"x": (0, 1), "alloy": list("abc"), "coat": list("vwxyz")})
    rows = Study(space, minimize="y", random_state=seed).ask(5)
    assert rows.alloy[:3].nunique() == 3 and rows.coat.nunique() == 5
