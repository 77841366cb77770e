"""A study that is given runs of a cheaper model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import norm

from fewdim import Space, Study
from fewdim._design.goal import Goal
from fewdim._design.optimiser import cheap_model
from fewdim._design.optimiser.fitting import Fitting
from fewdim._design.optimiser.processes import Processes
from fewdim._design.optimiser.search import beliefs_of
from fewdim._design.policy import History, Request
from fewdim._estimators.base import fitted_model
from fewdim._space.space import domain_of

SPACE = Space(dict.fromkeys("abcd", (0, 1)))


def costly(r):
    bowl = (r["a"] - 0.8) ** 2 + 3 * (r["a"] - r["b"] - 0.5) ** 2 + (r["c"] * r["d"] - 0.6) ** 2
    return {"y": bowl, "g": r["c"] + r["b"]}


def table(rows, function=costly):
    return rows.assign(**function(rows))


def coarse(r):
    """Shifted, in other units, and lower than any costly run can be."""
    return {"y": 50 * (costly(r)["y"] + 0.1 * r["a"]) - 100, "g": costly(r)["g"] - 0.05}


CHEAP = table(SPACE.sample(60, 1), coarse)


def study(cheap=CHEAP, space=SPACE, **arguments):
    arguments = {"minimize": "y", "budget": 10} | arguments
    return Study(space, low_fidelity=cheap, random_state=0, **arguments)


@pytest.fixture(scope="module")
def helped():
    return study(limits={"g": (None, 1.2)}).run(costly)


def test_cheap_runs_lead_to_a_better_design_and_are_never_the_best(helped):
    alone = study(None, limits={"g": (None, 1.2)}).run(costly)
    assert 0 <= helped.best.y < alone.best.y / 5 and helped.best.g <= 1.2
    assert len(helped.table) == 10 and helped.table.merge(CHEAP, on=list("abcd")).empty
    assert study().best is None and study().table.empty


def test_a_resumed_study_goes_on_alike_and_the_cheap_runs_are_fitted_once(helped, monkeypatch):
    monkeypatch.setattr(cheap_model, "fit", None)
    resumed = study(CHEAP.iloc[:, ::-1], limits={"g": (None, 1.2)})
    resumed.tell(helped.table[:7])
    pd.testing.assert_frame_equal(resumed.run(costly).table, helped.table)


@pytest.mark.filterwarnings("ignore:With 10 distinct rows", "ignore:.*units may differ")
def test_the_model_learns_from_them(helped):
    assert fitted_model(helped.model).low_fidelity.n_rows == 60


def test_the_gradients_of_the_evidence_and_of_a_prediction(helped):
    goal, domain = Goal.checked({"minimize": "y"}, {"g": (None, 1.2)}, "abcd"), domain_of(SPACE)
    cheap, runs = (
        History(domain.to_unit(rows), rows[["y", "g"]].to_numpy(), np.zeros(len(rows), bool))
        for rows in (CHEAP, helped.table)
    )
    beliefs = beliefs_of(Request(domain, goal, replace(runs, cheap=cheap), 1, None, 0))
    fitting = Fitting.of(beliefs.features, beliefs.X, np.cos(9 * beliefs.X[:, 0]), 0.0, 0.1)
    slow = approx_fprime(fitting.start, lambda theta: fitting.density(theta)[0], 1e-6)
    assert fitting.density(fitting.start)[1] == pytest.approx(slow, rel=1e-3, abs=1e-3)
    process = fitting.density.solve(fitting.start).process
    processes, u = Processes(beliefs.features, beliefs.X, [process]), np.r_[0.3, 0.6, 0.4, 0.7]
    for part, fast in enumerate(processes.with_slopes(u)[1:]):
        ahead, behind = (processes.posterior(u + h * np.eye(4))[part] for h in (1e-3, -1e-3))
        assert fast[0] == pytest.approx((ahead - behind)[:, 0] / 2e-3, rel=1e-2, abs=1e-3)


@pytest.mark.parametrize("wrong", [-CHEAP.y, CHEAP.y.to_numpy()[::-1]], ids=["reversed", "noise"])
def test_a_wrong_cheap_model_is_overruled(wrong):
    assert study(CHEAP.assign(y=wrong), budget=30).run(costly).best.y < 0.01


def test_the_first_run_keeps_to_the_cheap_models_limits():
    first = study(minimize=None, maximize="g", limits={"y": (None, -90), "g": (0.5, None)}).ask()
    assert -93 < coarse(first)["y"].item() <= -90 and coarse(first)["g"].item() > 1.4


@pytest.mark.parametrize("absent", ["y", "g"])
def test_several_goals_with_one_absent(absent):
    found = study(CHEAP.drop(columns=absent), minimize=["y", "g"]).run(costly, batch=3)
    assert len(found.front) > 1 and (found.front.y >= 0).all()


def test_mixed_inputs_failures_rules_and_held_inputs():
    inputs = {"a": (0, 1), "n": range(1, 6), "metal": ["tin", "zinc", "iron"]}

    def function(r):
        y = (r["a"] - 0.3) ** 2 + abs(r["n"] - 4) + (r["metal"] != "zinc")
        return {"y": np.where(r["a"] > 0.7, np.nan, y)}

    cheap = table(Space(inputs | {"mesh": 5}).sample(50, 0), function)
    space = Space(inputs | {"mesh": 80}, constraints=["a*n <= 1"])
    with pytest.warns(UserWarning, match="Left out 15 cheap runs"):
        found = study(cheap, space, budget=9)
    first = found.run(function, batch=3).table.iloc[0]
    assert (first.n, first.metal, first.mesh) == (4, "zinc", 80) and 0.1 < first.a <= 0.25
    assert list(found.ask(2, fixed={"metal": "tin"}).metal) == ["tin", "tin"]


@pytest.mark.parametrize(
    ("cheap", "message"),
    [
        (CHEAP.drop(columns="c"), "no column 'c'.* need every input"),
        (CHEAP.drop(columns="y"), "no column 'y'.* at least one of the outputs"),
        (CHEAP.assign(b=CHEAP.b * 1000), "'b' is from .* in the space.* same units"),
        (CHEAP[:9], "At least 10"),
        (CHEAP.assign(y=1), "No output varies"),
        (CHEAP.assign(a="wide"), "row 0: 'a' must be a number"),
    ],
)
def test_a_wrong_table_is_named(cheap, message):
    with pytest.raises(ValueError, match=message):
        study(cheap)


def test_other_mistakes():
    with pytest.raises(TypeError, match="data frame"):
        study((CHEAP, CHEAP.y))
    with pytest.raises(ValueError, match="scatter cannot use cheap runs"):
        study(scatter=Space({"a": norm(0, 0.01)}), limits={"g": (None, 1)})
    with pytest.warns(UserWarning, match="very same rows"):
        study().tell(CHEAP)
