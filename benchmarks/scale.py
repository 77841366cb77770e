"""Time, memory and error on large tables: python benchmarks/scale.py

rows        1,000 to 1,000,000 rows of 50 inputs, against boosting on the most
inputs      2,000 inputs, against scikit-learn's default MLP
wide        20,000 inputs and 200 rows, against the same MLP
prediction  a million rows, against boosting's model

Every model has its default arguments and threading, and a process of its own. Linux or macOS.
"""

import resource
import sys
import warnings
from dataclasses import dataclass
from functools import cache

import common
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor

from fewdim import MultiIndexRegressor

MODELS = {
    "fewdim": MultiIndexRegressor,
    "boosting": HistGradientBoostingRegressor,
    "MLP": MLPRegressor,
}
NOISE = 0.05  # of the output's standard deviation
BLOCK_CELLS = 2**18  # the data is drawn 2 MB at a time, so that drawing it sets no peak
PREDICTIONS = 3  # the median of three ignores one disturbed run
RSS_BYTES = 1 if sys.platform == "darwin" else 1024  # the unit of ru_maxrss
MEGABYTE = 1e6

# Each is (n, d, rank).
FULL = {
    "rows": [(10**power, 50, 3) for power in (3, 4, 5, 6)],
    "inputs": (16_000, 2_000, 2),
    "wide": (200, 20_000, 2),
}
SMALL = {"rows": [(50, 5, 3), (100, 5, 3)], "inputs": (100, 10, 2), "wide": (30, 1_100, 2)}


@dataclass
class Result:
    seconds: float
    input_bytes: int
    peak_bytes: int
    error: float
    predicting: float
    rank: int | None = None
    distance: float | None = None


def sample_in_blocks(problem, n, seed):
    """Like `problem.sample`, with no temporary array anywhere near the size of X."""
    random, d = np.random.default_rng(seed), len(problem.bounds)
    X, y, block = np.empty((n, d)), np.empty(n), max(1, BLOCK_CELLS // d)
    for start in range(0, n, block):
        rows = slice(start, start + block)
        X[rows] = random.uniform(*problem.bounds.T, X[rows].shape)
        y[rows] = problem(X[rows])
    y += NOISE * y.std() * random.standard_normal(n)
    return X, y


def run(name, n, d, rank, seed):
    problem = common.teacher(d, rank, seed)
    X, y = sample_in_blocks(problem, n, 2 * seed)
    with warnings.catch_warnings(action="ignore"):
        model, seconds = common.timed(MODELS[name](random_state=seed).fit, X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_BYTES
    predicting = np.median([common.timed(model.predict, X)[1] for _ in range(PREDICTIONS)])
    X_test, truth = problem.sample(common.TEST_ROWS, random_state=2 * seed + 1)
    error = common.unexplained(truth, model.predict(X_test))
    result = Result(seconds, X.nbytes + y.nbytes, peak, error, predicting)
    if name == "fewdim":
        result.rank = model.rank_
        result.distance = common.distance(model.components_.T, problem.basis)
    return result


@cache
def measured(name, size, seed):
    """`run` in a new process. This one holds no data, since a child inherits its parent's peak."""
    return common.in_new_process(run, name, *size, seed)


def print_fits(title, fits, baseline, seed):
    """A row for each (model, size), with its time over that of the fit `baseline`."""

    def row(name, size):
        result = measured(name, size, seed)
        memory = np.array([result.input_bytes, result.peak_bytes]) / MEGABYTE
        ratio = result.seconds / measured(*baseline, seed).seconds
        accuracy = result.error, result.rank, result.distance
        return name, *size[:2], result.seconds, ratio, *memory, memory[1] - memory[0], *accuracy

    name, (n, _, rank) = baseline
    header = ["Model", "n", "d", "Fit, s", f"Over {name}'s at n = {n:,}", "Input, MB", "Peak, MB"]
    common.print_table(
        title,
        [*header, "Peak above the input, MB", "1 - R²", "Rank", "Distance"],
        (row(*fit) for fit in fits),
        f"A ReLU teacher of rank {rank} with {NOISE:.0%} noise. Errors are against its true values "
        "on other rows. The peak is the whole process's, Python and its libraries included.",
    )


def rows(sizes, seed):
    baseline = "boosting", sizes["rows"][-1]
    print_fits("Rows", [*(("fewdim", size) for size in sizes["rows"]), baseline], baseline, seed)


def inputs(sizes, seed):
    baseline = "MLP", sizes["inputs"]
    print_fits("Inputs", [("fewdim", sizes["inputs"]), baseline], baseline, seed)


def wide(sizes, seed):
    baseline = "MLP", sizes["wide"]
    print_fits("More inputs than rows", [("fewdim", sizes["wide"]), baseline], baseline, seed)


def prediction(sizes, seed):
    size = sizes["rows"][-1]
    own, baseline = (measured(name, size, seed).predicting for name in ("fewdim", "boosting"))
    header = ["n", "d", "fewdim, s", "Boosting, s", "Ratio"]
    common.print_table("Prediction", header, [(*size[:2], own, baseline, own / baseline)])


def main():
    parts = {part.__name__: part for part in (rows, inputs, wide, prediction)}
    parser = common.command_line(__doc__, parts)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    common.print_machine()
    for part in options.parts:
        parts[part](SMALL if options.small else FULL, options.seed)


if __name__ == "__main__":
    main()
