"""Switch off each move and rule of the search in turn: python benchmarks/ablation.py --jobs 2

Each line gives the test error and the processor time over those of the whole search, as geometric
means over the cases. A rule pays if its error is over 1 by more than the standard error, or if it
saves time at no loss. `generated` is the problems of problems.py and some exact teachers, and
`tables` is every numeric output in a folder of tables.
"""

import math
import time
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import common
import numpy as np
from problems import PROBLEMS

from fewdim import MultiIndexRegressor
from fewdim._fit.config import EFFORTS

NORMAL = EFFORTS["normal"]
ROWS, SMALL_ROWS = 120, 30
TEACHERS = ((1, 64), (2, 100), (2, 160), (3, 240))  # the rank, and rows that just determine it
LEAST_ERROR = 1e-6  # so that one exact fit cannot carry a mean


def without(field):
    """Each way to leave one entry out of a field that lists things to try."""
    entries = getattr(NORMAL, field)
    return {f"{field}: no {gone}": {field: [e for e in entries if e != gone]} for gone in entries}


# A name with a dot is a constant of a module in `fewdim._fit`. Any other is a setting.
ABLATIONS = {
    **without("starts"),
    "no screening of inputs": {"screening": False},
    "no new units": {"new_units": 0},
    "no perturbation": {"perturbation": 0},
    "no path to higher alpha": {"raises_alpha": False},
    "no patience": {"patience": 1},
    "no end at a negligible penalty": {"negligible_penalty": 0},
    "no narrowing": {"ranks": ()},
    **without("softnesses"),
    "no polishing": {"polish_rounds": 0},
    "no polishing at other ranks": {"polishes_rank": False},
    "no sharpening": {"sharpening": ()},
    "no random features": {"random_features": False},
    "no pairs in the random features": {"features": replace(NORMAL.features, pair_rounds=0)},
    "no random features on a few inputs": {"rivals.FEW_ROWS": 1e-9},
    "no quadratic surfaces": {"surfaces": False},
    "no links": {"links": False},
    "no hopping of links": {"hopping_budget": 0},
    "no networks from a link": {"search.DISCOVERY": 0},
    "no divided folds": {"divided_folds": 0},
    "no formula alone": {"rank.FORMULA_LOSS": 0},
    "no giving up on networks": {"search.HOPELESS_RATIO": math.inf},
    "no giving up on random features": {"validation.HOPELESS_MARGIN": 100},
    "no lower weight for hard rows": {"hard_row_ratio": 1e9},
    "no ensemble": {"ensemble_size": 1, "refit_starts": 5},
    "no bagging of the ensemble": {"ensemble.N_BAGS": 1, "ensemble.BAG_SHAPE": 1e6},
    "one refit for each member": {"refit_starts": 1e-3},
    "no regrowth of refits": {"regrowths": 0},
    "no dropping of poor refits": {"refit.POOR_MINIMUM_RATIO": math.inf},
    "no dropping of weak inputs": {"select.WEAK_INPUT_TOLERANCE": 0},
    "no allowance for luck in the rank": {"rank.CHOSEN_PARAMETERS": 0},
    "no least gain of a direction": {"rank.LEAST_GAIN": 0},
    "half the steps": {
        "steps": NORMAL.steps // 2,
        "constrained_steps": NORMAL.constrained_steps // 2,
    },
    "two thirds of the width": {"width": 2 * NORMAL.width // 3},
    "twice the step in alpha": {"alpha_step": NORMAL.alpha_step**2},
}


def generated(options, n):
    for seed in range(options.seeds):
        for make, noise in PROBLEMS.values():
            yield common.draw(make(seed), n, noise, seed), seed
        for rank, rows in TEACHERS:
            yield common.draw(common.teacher(20, rank, seed), min(rows, 2 * n), 0, seed), seed


def tables(options, n):
    for _, X, y in common.regression_tables(options.tables):
        for seed in range(options.seeds):
            yield common.split(X, y, n, seed), seed


def measure(changes, data, seed):
    """The logarithms of the test error and of the seconds."""
    X, y, X_test, y_test = data
    settings = {name: value for name, value in changes.items() if "." not in name}
    with patch.dict(EFFORTS, normal=replace(NORMAL, **settings)), ExitStack() as patches:
        for name in changes.keys() - settings.keys():
            patches.enter_context(patch(f"fewdim._fit.{name}", changes[name]))
        start = time.process_time()
        model = MultiIndexRegressor(random_state=seed).fit(X, y)
        seconds = time.process_time() - start
    return np.log([max(common.unexplained(y_test, model.predict(X_test)), LEAST_ERROR), seconds])


def main():
    parts = {"generated": generated, "tables": tables}
    parser = common.command_line(__doc__, parts, tables=True)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="WORD", help="ablations with these words")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    options = parser.parse_args()
    used = [part for part in options.parts if part != "tables" or common.has_tables(options, part)]
    cases = [
        c for part in used for c in parts[part](options, SMALL_ROWS if options.small else ROWS)
    ]
    names = [name for name in ABLATIONS if any(word in name for word in options.only or [""])]
    if options.small:
        cases, names = cases[:2], names[:2]

    def run(changes):
        return np.array(common.side_by_side(measure, [(changes, *c) for c in cases], options.jobs))

    def row(name):
        errors, seconds = (run(ABLATIONS[name]) - normal).T
        spread = errors.std(ddof=1) / math.sqrt(len(cases))
        return name, np.exp(errors.mean()), spread, np.exp(errors.max()), np.exp(seconds.mean())

    common.print_machine()
    common.side_by_side(measure, [({}, *cases[0])] * options.jobs, options.jobs)  # for the imports
    normal = run({})
    header = ["Change", "Error", "Standard error", "Worst case", "Time"]
    common.print_table(f"Ablations on {len(cases)} cases", header, map(row, names))


if __name__ == "__main__":
    main()
