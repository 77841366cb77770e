"""The benchmarks' arithmetic, where a slip would give a plausible but wrong figure."""

import importlib
import sys
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score

from fewdim import ActiveSubspace


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module


def test_errors_and_distances(script):
    common = script("common")
    y, predicted = np.random.default_rng(0).normal(size=(2, 30, 3))
    expected = 1 - r2_score(y, predicted, multioutput="raw_values")
    assert common.unexplained(y, predicted) == pytest.approx(expected)
    assert common.unexplained(y[:, 0], predicted[:, :1]) == pytest.approx(expected[0])
    axes = np.eye(4)
    assert common.distance(axes[:, :3], axes[:, :2]) == pytest.approx(0)
    assert common.distance(axes[:, [0, 2, 1]], axes[:, :2]) == pytest.approx(1)
    assert common.distance(axes[:, :1], axes[:, :2]) == 1


def test_no_test_row_repeats_a_training_row(script):
    X = np.tile(np.arange(60.0), 2)[:, None]
    X_train, y_train, X_test, _ = script("common").split(X, X[:, 0], 40, seed=0)
    assert len(X_train) == 40 and len(X_test) and not np.isin(X_test, X_train).any()
    assert (X_train[:, 0] == y_train).all()


def test_every_direction_of_a_teacher_matters(script):
    problem = script("common").teacher(6, 3, seed=0)
    X = problem.sample(2000, random_state=0)[0]
    G = np.column_stack([problem(X + step) - problem(X) for step in 1e-6 * np.eye(6)])
    slopes = ActiveSubspace.from_gradients(G).singular_values
    assert slopes[2] > 0.4 * slopes[0]


def test_a_peers_predictions_and_directions_are_in_raw_units(script):
    X = np.random.default_rng(0).normal(5, [1, 10, 100], (50, 3))
    slope = np.array([3.0, -2.0, 1.0])

    def least_squares(Z, t, seed):
        return lambda rows: rows @ np.linalg.lstsq(Z, t)[0]

    fit = script("methods").standardised(least_squares)(X, X @ slope + 7, 0)
    assert fit.predict(2 * X) == pytest.approx(2 * X @ slope + 7)
    assert script("common").distance(fit.directions(), slope[:, None]) < 1e-8


def test_a_failure_is_shown_and_left_out_of_both_sides_of_a_ratio(script):
    def broken(X, y, seed):
        raise RuntimeError("no luck")

    failure = script("peers").measure(broken, 0, np.zeros((4, 2)), None)
    assert failure["failure"] == "RuntimeError: no luck"

    def record(method, seed, error, seconds):
        case = {"problem": "p", "n": 9, "d": 2, "seed": seed, "method": method, "failure": ""}
        return case | {"error": error, "distance": np.nan, "seconds": seconds}

    records = [record("Gaussian process", 0, 1, 1), record("Gaussian process", 1, 2, 9)]
    records += [record("fewdim", 0, 0.5, 2), record("fewdim", 1, 16, 3)]
    records += [record("MLP", 0, 3, 4), record("MLP", 1, 0, 0) | failure]
    summary, results = script("peers_summary"), pd.DataFrame(records)
    _, own, peer = summary.overall(results)
    assert own == ["fewdim", pytest.approx(2), None, None, 5, 0.5, "0 of 2"]
    assert peer == ["MLP", pytest.approx(3), "1 of 1", None, 4, 4, "1 of 2"]
    (row,) = summary.each_problem(results, "error", ["Gaussian process", "MLP"])
    assert row == ["p", 2, 9, "**1.41**", "failed"]


def test_the_best_peer_is_chosen_for_each_problem_and_no_win_counts_more_than_tenfold(script):
    errors = {
        ("won", "fewdim"): (1e-6, 1e-6),
        ("won", "MLP"): (0.1, 0.4),
        ("won", "ridge"): (1e-9, np.nan),
        ("lost", "fewdim"): (0.5, 0.5),
        ("lost", "fewdim quick"): (0.01, 0.01),
        ("lost", "MLP"): (0.05, 0.8),
        ("lost", "ridge"): (0.3, 0.3),
    }
    results = pd.DataFrame(
        {"problem": problem, "n": 9, "seed": seed, "method": method, "error": error}
        for (problem, method), pair in errors.items()
        for seed, error in enumerate(pair)
    )
    summary = script("peers_summary")
    ratios = summary.over_best_peer(results)
    assert ratios.to_dict() == pytest.approx({("won", 9): 5e-6, ("lost", 9): 2.5})
    assert summary.capped_mean(ratios) == pytest.approx(0.5)


def test_few_rows_are_two_an_input_and_a_short_table_is_left_out(script, tmp_path):
    for name, n in (("long", 30), ("short", 11)):
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 5)), columns=list("abcdy"))
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    options = SimpleNamespace(tables=tmp_path, only=None, seeds=1)
    ((name, _, (X, _, X_test, _), _),) = script("peers").few(options, None)
    assert (name, X.shape, X_test.shape) == ("long", (8, 4), (22, 4))


def test_every_ablation_changes_a_setting_or_a_constant_that_exists(script):
    fit, rules = script("ablation"), script("ablation_rules")
    packages = {
        "_fit": fit.ABLATIONS,
        "_model.uncertainty": rules.UNCERTAINTY,
        "_design": rules.STUDY,
    }
    for package, ablations in packages.items():
        for name, value in (change for changes in ablations.values() for change in changes.items()):
            now = (
                resolve_name(f"fewdim.{package}.{name}")
                if "." in name
                else getattr(fit.NORMAL, name)
            )
            assert now != value or name.endswith(("LOWEST", "HIGHEST")), name


def test_a_small_ablation_prints_ratios(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["ablation.py", "generated", "--small", "--only", "ensemble"])
    script("ablation").main()
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if "| no " in line]
    assert [row[0] for row in rows] == ["| no ensemble", "| no bagging of the ensemble"]
    assert all(float(error) > 0 and float(spread) > 0 for _, error, spread, *_ in rows)


def test_the_volumes_of_whole_fronts_are_those_of_their_formulas(script):
    problem = script("fronts").problem
    assert problem("ZDT1", 0, small=True).whole == pytest.approx(0.21 + 2 / 3, rel=1e-4)
    assert problem("DTLZ2", 0, small=True).whole == pytest.approx(1.1**3 - np.pi / 6, rel=5e-3)


def test_a_small_benchmark_of_fronts_prints_gaps(script, monkeypatch, capsys):
    words = ["fewdim", "fewdim-apart", "Optuna-TPE", "--small", "--only", "towns"]
    monkeypatch.setattr(sys, "argv", ["fronts.py", *words])
    script("fronts").main()
    (row,) = [line for line in capsys.readouterr().out.splitlines() if "towns" in line]
    together, apart, peer = map(float, row.strip("| ").split(" | ")[1:])
    assert all(0 < gap < 1 for gap in (together, apart, peer)) and apart != together


@pytest.mark.parametrize(("count", "radius"), [(8, np.inf), (9, 9), (19, 18), (25, 24)])
def test_the_conformal_quantile(script, count, radius):
    assert script("uncertainty").conformal_radius(-np.arange(1.0, count + 1), 0.9) == radius


def test_the_true_angle_is_on_standardised_inputs(script):
    # x1 + x2 is z1 + 3 z2 when the scales are 1 and 3.
    model = SimpleNamespace(rank_=1, loadings_=np.array([[1.0, 0]]), scale_=np.array([1.0, 3]))
    assert script("uncertainty").true_angle(model, np.ones((2, 1))) == pytest.approx(np.arctan(3))


def test_a_wrong_rank_is_strictly_a_miss(script):
    cases = pd.DataFrame({"found_rank": [2, 2, 1, 0], "angle": [0.1, 0.4, 0.1, np.pi / 2]})
    cases = cases.assign(true_rank=2, bound=[0.2, 0.2, 0.2, np.pi / 2], fitting=2, resampling=10)
    row = script("uncertainty").bootstrap_row(cases)
    assert row[:4] == (4, 2, 1, 2) and row[-2:] == pytest.approx((1.5, 5))


def test_the_true_chance_of_a_half_space(script):
    laws, exact = [stats.norm(1, 2), stats.norm(), stats.norm()], stats.norm.cdf(-4)
    chance = script("learning").true_chance(lambda X: 13 - X @ [1, 2, 1], laws, power=15)
    assert chance == pytest.approx(exact, rel=0.02)


def test_a_small_robust_study_is_judged_by_its_true_parts(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["robust.py", "beam", "--small"])
    script("robust").main()
    (row,) = [
        line.split(" | ") for line in capsys.readouterr().out.splitlines() if "| beam" in line
    ]
    assert float(row[2]) == pytest.approx(9.57, abs=0.05) and 0 <= float(row[5]) < 100


def test_a_small_benchmark_of_cheap_runs_needs_no_peer(script, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "smt", None)
    monkeypatch.setattr(sys, "argv", ["fidelity.py", "park", "--small"])
    script("fidelity").main()
    (row,) = [line for line in capsys.readouterr().out.splitlines() if "| park" in line]
    helped, alone, peer, covered = row.split(" | ")[4:8]
    assert 0 < float(helped) < float(alone) and peer == "–" and 0 < float(covered) <= 1
