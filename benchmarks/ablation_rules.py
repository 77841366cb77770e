"""Switch off each rule of a model's uncertainty, and of a study's search, in turn.

`uncertainty` gives the score of 90% intervals, which is their width plus 20 times their misses.
`study` gives the regret. Each is over that with every rule, as a geometric mean over the cases. A
rule pays if its ratio is over 1 by more than the standard error.
"""

import math
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import common
import numpy as np
from problems import PROBLEMS

from fewdim import MultiIndexRegressor, Space, Study
from fewdim._design.optimiser.fitting import HIGHEST, LOWEST
from fewdim._estimators.base import fitted_model
from fewdim._model.uncertainty.variance import Uncertainty

ROWS, SMALL_ROWS = 120, 30
FLOOR = 1e-5  # of regret

# For each rule, the constants that switch it off.
UNCERTAINTY = {
    "no tempering of the variance": {"variance.POWER": 1},
    "no allowance for optimism": {"variance.OPTIMISM": 0},
    "no varying spread": {"spread.PRIOR_ROWS": 1e9},
    "no direction of the spread": {"spread.EVIDENCE": math.inf},
    "no metric": {"epistemic.METRIC_POWER": 0},
    "no floor on the metric": {"epistemic.METRIC_FLOOR": 0},
    "the whole error as nugget": {"variance.NUGGET_SHARE": 1},
}


def held(**values):
    """These hyperparameters of the search's processes, held at these values."""
    return {
        "optimiser.fitting.LOWEST": LOWEST._replace(**values),
        "optimiser.fitting.HIGHEST": HIGHEST._replace(**values),
    }


STUDY = {
    "no heteroscedastic nugget": held(log_growth=LOWEST.log_growth),
    "no warp of the inputs": held(input_warp=0),
    "no warp of the output": held(output_warp=0),
    "no additive part": held(log_additive=LOWEST.log_additive),
    "one first warp": {"optimiser.fitting.FIRST_WARPS": (3,)},
    "no last polishing": {"optimiser.search.LAST_RUNS": 0},
    "no shrunken plan": {"optimiser.search.FULL_SIZE_INPUTS": math.inf},
    "no cycle of wider steps": {"optimiser.search.CYCLE": (0,)},
    "no test for noise": {"optimiser.beliefs.STEEPER": math.inf},
    "no negligible gain": {"optimiser.search.NEGLIGIBLE": 0},
    "no fallback from failure": {"optimiser.search.SAFE": -math.inf},
    "no extra weight on success": {"optimiser.beliefs.FAILURE_POWER": 1},
    "no prior on what fails": {"failures.SPANS": (1, 1)},
}


def patched(package, changes):
    stack = ExitStack()
    for name, value in changes.items():
        stack.enter_context(patch(f"fewdim.{package}.{name}", value))
    return stack


def interval_scores(names, data, seed):
    """With every rule, and without each. One fit serves them all."""
    X, y, X_test, y_test = data
    with patch.object(Uncertainty, "learn", wraps=Uncertainty.learn) as learn:
        model = MultiIndexRegressor(random_state=seed).fit(X, y)
    scores = []
    for changes in [{}, *map(UNCERTAINTY.get, names)]:
        with patched("_model.uncertainty", changes):
            uncertainty = Uncertainty.learn(*learn.call_args.args)
            lower, upper = replace(fitted_model(model), uncertainty=uncertainty).interval(
                X_test, 0.9
            )
        misses = np.maximum(lower - y_test, 0) + np.maximum(y_test - upper, 0)
        scores.append(np.mean(upper - lower + 20 * misses))
    return scores


def valley(z):
    return np.log1p(10 * (z[1] - z[0] ** 2) ** 2 + (0.6 - z[0]) ** 2)


def beam(x):
    """The excess of a mass over the least that keeps a stress of 1, for sizes from 0.1 to 10."""
    return {"y": x[0] * x[1] + x[2] + 1 / x[2] - 2.1 ** (1 / 2) - 2, "g": 2.1 / (x[0] * x[1]) ** 2}


# The inputs, their range, the directions among them that matter, the runs, and the outputs, whose
# `y` has the least value 0. `g` must be at most 1, and NaN is a failure.
SEARCHES = {
    "hidden valley": (10, (-1, 1), 2, 50, valley),
    "steep bowl": (4, (-1, 1), 4, 35, lambda z: np.expm1((z - 0.3) ** 2 @ [3, 2, 1, 0.5])),
    "wells": (3, (-1, 1), 0, 40, lambda x: np.sum((x - 0.4) ** 2 + np.sin(4 * x - 1.6) ** 2)),
    "rough cone": (
        6,
        (-1, 1),
        2,
        40,
        lambda z: np.hypot(*(z - 0.3)) + np.sin(1e6 * z[0]) ** 2 / 50,
    ),
    "beam": (3, (0.1, 10), 0, 25, beam),
    "edge of failure": (3, (-1, 1), 3, 30, lambda z: np.nan if z @ z > 0.8 else z[0] + 0.8**0.5),
    "fails when fast": (
        3,
        ((0.01, 1), (1, 2), (1, 2)),
        0,
        30,
        lambda x: np.nan if x[0] * x[1] > 0.3 else 0.3 / x[0] - 1 + (x[2] - 1.3) ** 2,
    ),
}


def regrets(names, problem, seed, small):
    d, ranges, rank, budget, function = SEARCHES[problem]
    V = np.linalg.qr(np.random.default_rng(seed).normal(size=(d, rank)))[0] if rank else np.eye(d)
    ranges = np.broadcast_to(ranges, (d, 2)).astype(float).tolist()
    space = Space({f"x{j}": tuple(ends) for j, ends in enumerate(ranges)})
    limits = {"g": (None, 1)} if function is beam else None
    found = []
    for changes in [{}, *map(STUDY.get, names)]:
        study = Study(
            space, minimize="y", limits=limits, budget=8 if small else budget, random_state=seed
        )
        with patched("_design", changes):
            best = study.run(lambda run: function(np.array(list(run.values())) @ V)).best
        found.append(1 if best is None else max(best["y"], FLOOR))
    return found


def main():
    parser = common.command_line(__doc__, ("uncertainty", "study"), tables=True)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--only", nargs="+", metavar="WORD", help="ablations with these words")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    options = parser.parse_args()
    seeds, n = range(options.seeds), SMALL_ROWS if options.small else ROWS
    tables = list(common.regression_tables(options.tables)) if options.tables else []
    fits = [
        *(
            (common.draw(make(s), n, noise, s), s)
            for make, noise in PROBLEMS.values()
            for s in seeds
        ),
        *((common.split(X, y, n, s), s) for _, X, y in tables for s in seeds),
    ]
    studies = [(problem, seed, options.small) for problem in SEARCHES for seed in seeds]
    parts = {
        "uncertainty": (UNCERTAINTY, interval_scores, fits),
        "study": (STUDY, regrets, studies),
    }
    common.print_machine()
    for part in options.parts:
        rules, measure, cases = parts[part]
        names = [name for name in rules if any(word in name for word in options.only or [""])]
        cases = [(names, *case) for case in cases[: 2 if options.small else None]]
        logs = np.log(common.side_by_side(measure, cases, options.jobs))
        changes = (logs[:, 1:] - logs[:, :1]).T
        errors = changes.std(axis=1, ddof=1) / math.sqrt(len(cases))
        rows = zip(names, np.exp(changes.mean(1)), errors, np.exp(changes.max(1)), strict=True)
        header = ["Change", "Ratio", "Standard error", "Worst case"]
        common.print_table(f"{part.capitalize()}, on {len(cases)} cases", header, rows)


if __name__ == "__main__":
    main()
