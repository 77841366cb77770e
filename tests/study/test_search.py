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
