"""Studies with scatter, on problems whose best design and reliability are known exactly."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm, loguniform, norm, poisson

from fewdim import Space, Study
from fewdim._cli.main import main
from fewdim._design.goal import Goal
from fewdim._design.policy import History, Request
from fewdim._design.robust.optimum import Merit
from fewdim._design.robust.outputs import Outputs
from fewdim._design.robust.scatter import Scatter
from fewdim._design.robust.search import random_runs
from fewdim._design.robust.survey import Indices, Survey, sample_of
from fewdim._space.space import domain_of

POSITIVE = {"g": (0, None)}


def study(space, scatter, budget=14, limits=POSITIVE, **arguments):
    scatter = scatter if isinstance(scatter, Space) else Space(scatter)
    space = space if isinstance(space, Space) else Space(space)
    arguments = {"minimize": "y", "random_state": 0} | arguments
    return Study(space, limits=limits, scatter=scatter, budget=budget, **arguments)


def holds(best, truth):
    return best.reliability_lower <= truth <= best.reliability_upper


@pytest.mark.parametrize(("r", "reliability"), [(0.8, 0.99), (-0.8, 1 - 1e-5)])
def test_the_margin_follows_the_correlation_and_the_reliability(r, reliability):
    scatter, sd = Space({"a": norm(), "b": norm()}, correlation={("a", "b"): r}), (2 + 2 * r) ** 0.5
    found = study({"x": (0, 10)}, scatter, reliability=reliability)
    best = found.run(lambda run: {"y": run["x"], "g": run["x"] + run["a"] + run["b"]}).best
    assert list(best.index) == ["x", "y", "reliability", "reliability_lower", "reliability_upper"]
    assert best.x == pytest.approx(sd * norm.ppf(reliability), rel=0.04)
    assert best.reliability_lower >= reliability and holds(best, norm.cdf(best.x / sd))


def test_limits_share_the_failures_by_what_they_cost():
    def simulate(run):
        return {"y": 10 * run["u"] + run["v"], "g": run["u"], "h": run["v"]}

    both = {"u": norm(), "v": norm()}
    limits = POSITIVE | {"h": (0, None)}
    best = study({"u": (0, 6), "v": (0, 6)}, both, 20, limits).run(simulate).best
    u = np.linspace(2.33, 3, 500)
    least = (10 * u + norm.ppf(0.99 / norm.cdf(u))).min()
    assert least < best.y < 1.025 * least < 11 * norm.ppf(0.99**0.5)  # which equal shares cost
    assert holds(best, norm.cdf(best.u) * norm.cdf(best.v))


def test_the_best_mean_is_on_the_broad_peak_and_not_on_the_high_one():
    def height(run):
        return 1.3 * np.exp(-(((run["x"] - 0.25) / 0.05) ** 2)) + np.exp(
            -25 * (run["x"] - 0.7) ** 2
        )

    found = study({"x": (0, 1)}, {"x": norm(0, 0.07)}, 25, None, minimize=None, maximize="y")
    best = found.run(height).best
    assert best.x == pytest.approx(0.7, abs=0.02)
    assert best.y == pytest.approx((1 + 50 * 0.07**2) ** -0.5, abs=0.01) and best.reliability == 1


def test_parts_that_fail_on_both_sides_of_a_design():
    def simulate(run):
        return {"y": run["w"] + run["x"] / 10, "g": run["w"] ** 2 / 10 - (run["x"] - 2) ** 2}

    best = study({"x": (0, 4), "w": (0.5, 3)}, {"x": norm(0, 0.2)}, 25).run(simulate).best
    reach = best.w / 10**0.5
    assert best.w == pytest.approx(0.2 * norm.ppf(0.995) * 10**0.5, rel=0.05)
    assert holds(best, np.ptp(norm(best.x, 0.2).cdf([2 - reach, 2 + reach])))


def test_a_part_whose_run_fails_is_not_good():
    found = study({"x": (0, 1)}, {"x": norm(0, 0.05)}, 25, None, reliability=0.95)
    best = found.run(lambda run: np.nan if run["x"] > 0.7 else -run["x"]).best
    assert 0.95 <= norm(best.x, 0.05).cdf(0.7) < 0.995
    assert 0 < (found.table.run_status == "failed").sum() < 13


def test_levels_choices_and_corners():
    def simulate(run):
        strength, price = {"tin": (1, 1), "steel": (2, 1.2)}[run["metal"]]
        load = {"hot": 4.3, "mild": 3, "cold": 2}[run["corner"]]
        return {"y": price * run["t"], "g": strength * run["t"] - load}

    space = {"t": [1, 1.5, 2.2, 3.3, 4.7, 6.8], "metal": ["tin", "steel"]}
    found = study(space, {"t": norm(0, 0.1), "corner": ["hot", "mild", "cold"]}, 24).run(simulate)
    assert (found.best.t, found.best.metal) == (3.3, "steel")  # 2.2 is too near to 4.3 / 2
    assert not found.table.t.isin(space["t"]).all()


def test_scatter_in_whole_numbers():
    found = study({"x": (0, 10)}, {"a": poisson(3)}, 12, reliability=0.9)
    best = found.run(lambda run: {"y": run["x"], "g": run["x"] - run["a"]}).best
    assert 5 == poisson(3).ppf(0.9) <= best.x < 5.1 and holds(best, poisson(3).cdf(5))


def test_it_names_the_closest_design_if_it_can_vouch_for_none():
    found = study({"x": (0, 1)}, {"a": norm()}, 10)
    assert found.best is None
    found.run(lambda run: {"y": run["x"], "g": run["x"] + run["a"]})
    with pytest.warns(UserWarning, match="vouch for no design with 99% good parts"):
        best = found.best
    assert best.x == 1 and holds(best, norm.cdf(1))


def test_runs_without_scatter_vouch_for_nothing():
    found, x = study({"x": (0, 1)}, {"a": norm()}), np.linspace(0, 1, 8)
    found.tell(pd.DataFrame({"x": x, "a": 0, "y": x, "g": 1}))
    with pytest.warns(UserWarning, match="vouch for no design"):
        assert (found.best.reliability_lower, found.best.reliability_upper) == (0, 1)


def mixture():
    space = Space({"a": (0, 1), "b": (0, 1), "t": (1, 3), "n": range(1, 4)}, ["a + b == 1"])
    return study(space, {"t": norm(0, 0.1), "k": lognorm(0.2), "unit": "mm"}, 40)


def mixed(rows):
    return rows.assign(y=rows.t**2 + rows.n - rows.a, g=rows.t * rows.n * rows.k + rows.b - 3)


def test_batches_held_inputs_and_resuming():
    first, second = mixture(), mixture()
    first.tell(mixed(first.ask(12)))
    first.tell(mixed(first.ask(4)))
    first.ask(1)
    second.tell(first.table)
    pd.testing.assert_frame_equal(rows := first.ask(2), second.ask(2))
    assert (abs(rows.a + rows.b - 1) < 1e-12).all() and not first.table.duplicated().any()
    assert (first.ask(2, fixed={"n": 2, "k": 1.5})[["n", "k"]] == [2, 1.5]).all(axis=None)
    held = first.ask(3, fixed={"t": 2}).t
    assert (abs(held - 2) < 0.7).all() and (held != 2).any()


def test_the_merit_has_the_slopes_that_it_gives():
    design = domain_of(
        Space({"a": (0, 1), "m": ["tin", "lead"], "t": loguniform(1, 3), "n": range(4)})
    )
    scatter = Scatter(
        design, domain_of(Space({"t": norm(0, 0.1), "n": (-1, 1), "k": lognorm(0.2)}))
    )
    U = random_runs(scatter, 30, rng := np.random.default_rng(0))
    Y = np.c_[np.exp(U.sum(axis=1)), U[:, 2] * U[:, 4] + U[:, 0] + U[:, 3] - 1]
    runs = History(U, np.where(U[:, :1] > 0.8, np.nan, Y), np.zeros(30, bool))
    goal = Goal.checked({"minimize": "y"}, POSITIVE, [])
    outputs = Outputs.of(Request(scatter.simulated, goal, runs, 1, None, 0))
    sample, u = sample_of(scatter, 0.01, 2, 256, 8, rng), np.array([0.5, 0.25, 0.5, 0.45])
    merit = Merit(Indices(Survey(outputs, sample, u), outputs), 0.1)
    u, steps = np.array([0.6, 0.25, 0.4, 0.55]), np.eye(4)[[0, 2, 3]] / 1e4
    value, slope = merit.with_slope(u)
    assert value == pytest.approx(merit(u[None])[0])
    assert slope == pytest.approx((merit(u + steps) - merit(u - steps)) / 2e-4, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reliability": 99}, "above 0 and below 1"),
        ({"reliability": 1}, "above 0 and below 1"),
        ({"scatter": None, "reliability": 0.9}, "needs the scatter"),
        ({"maximize": "z"}, "takes one goal"),
        ({"minimize": None, "learn": "y"}, "minimize or maximize"),
        ({"minimize": "a"}, "'a' is an input"),
        ({"minimize": "reliability"}, "Rename"),
        ({"scatter": Space({"m": norm()})}, "Both must be numbers"),
        ({"scatter": Space({"a": (0, 1), "b": (0, 1)}, ["a < b"])}, "cannot have constraints"),
    ],
)
def test_what_has_no_meaning_is_refused(arguments, message):
    arguments = {"minimize": "y", "scatter": Space({"a": norm()})} | arguments
    with pytest.raises(ValueError, match=message):
        Study(Space({"x": (0, 1), "m": ["tin", "lead"]}), **arguments)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (folder := Path("study")).mkdir()
    (folder / "space.csv").write_text("input,lower,upper\nx,0,10\n")
    (folder / "scatter.csv").write_text("input,kind,mean,sd\nx,normal,0,0.3\nload,normal,5,0.4\n")
    (folder / "study.toml").write_text(
        'runs = "runs.csv"\nspace = "space.csv"\nscatter = "scatter.csv"\nreliability = 0.95\n'
        'minimize = "y"\nlimit = "g>=0"\nbudget = 12\n'
    )
    config = ["--config", "study/study.toml"]
    for _ in range(2):
        assert main(["next", *config, "-n", "6"]) == 0
        runs = pd.read_csv(folder / "runs.csv")
        runs.assign(y=runs.x, g=runs.x - runs.load).to_csv(folder / "runs.csv", index=False)
    capsys.readouterr()
    assert main(["status", *config, "--json"]) == 0
    best = json.loads(capsys.readouterr().out)["best"]
    assert best["x"] == pytest.approx(5 + 0.5 * norm.ppf(0.95), abs=0.05) and "load" not in best
    assert main(["status", *config, "--limit", "g>=5"]) == 0
    assert "vouch for no design with 95% good parts. The closest: x = 10" in capsys.readouterr().out


def test_a_file_of_parts_is_not_taken_for_designs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text("input,lower,upper\nx,0,10\n")
    Path("scatter.csv").write_text("input,kind,mean,sd\nx,normal,0,0.3\n")
    table, goal = ["runs.csv", "--space", "space.csv"], ["--minimize", "y"]
    assert main(["next", *table, *goal, "--scatter", "scatter.csv", "-n", "3"]) == 0
    runs = pd.read_csv("runs.csv").assign(y=lambda runs: runs.x)
    runs.to_csv("runs.csv", index=False)
    before = Path("runs.csv").read_bytes()
    for command in "status", "next":
        assert main([command, *table, *goal]) == 2
        assert "Give --scatter FILE again" in capsys.readouterr().err
    assert Path("runs.csv").read_bytes() == before
    assert main(["status", *table, "--learn", "y"]) == 0
    runs.drop(columns="run_scatter").to_csv("runs.csv", index=False)
    assert main(["status", *table, *goal]) == 0
