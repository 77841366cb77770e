"""Whether the report's bands on an input's effect hold the truth: python benchmarks/effect_bands.py

The truth is the known function's mean over the same rows, with the input at the same values.
"""

import common
import numpy as np
import pandas as pd

import fewdim
from fewdim._estimators.base import fitted_model, of_table
from fewdim._questions.partial_dependence import grid_of
from fewdim._report.dependence import MEAN_ROWS, Dependence
from fewdim._report.rows import ReportRows

INPUTS = 3  # the leading ones of each fit
CORRELATED, SHARED = "teacher, correlated inputs", 0.6  # this weight gives correlations of 0.7
CLUSTERED, SWEEP = "teacher, clustered rows", 8  # so many rows differ only in the first input
# Each family's problem for a seed, its rows and its noise.
FAMILIES = {
    "linear": (lambda s: fewdim.datasets.planted(6, 1, link=np.ravel, random_state=s), 200, 0.5),
    "teacher": (lambda seed: common.teacher(8, 2, seed), 150, 0.2),
    "teacher, very noisy": (lambda seed: common.teacher(5, 1, seed), 400, 0.7),
    CORRELATED: (lambda seed: common.teacher(8, 2, seed), 150, 0.2),
    CLUSTERED: (lambda seed: common.teacher(5, 2, seed), 400, 0.3),
    "piston": (lambda seed: fewdim.datasets.piston(), 80, 0.0),
    "wing weight": (lambda seed: fewdim.datasets.wing_weight(), 100, 0.1),
}


def errors_over_bands(family, seed):
    """At every value of the leading inputs: the line's error, over the band's half-width."""
    make, n, noise = FAMILIES[family]
    problem = make(seed)
    X, y = problem.sample(n, noise=noise, random_state=seed)
    if family == CORRELATED:
        errors, common_part = (
            (y - problem(X)) / y.std(),
            np.random.default_rng(seed).permutation(X[:, :1]),
        )
        X = (1 - SHARED) * X + SHARED * common_part
        y = problem(X) + errors * problem(X).std()
    if family == CLUSTERED:
        first, errors = np.arange(n) // SWEEP * SWEEP, y - problem(X)
        X[:, 1:] = X[first, 1:]
        y = problem(X) + errors[first] + errors / 3
    # The truth is a plain mean over plain columns.
    model = fewdim.MultiIndexRegressor(log_features=None, log_target=False, random_state=seed)
    model.fit(pd.DataFrame(X).add_prefix("x"), y)
    rows = ReportRows(of_table(model, ["y"]), pd.DataFrame(X).add_prefix("x"), y, "")
    ratios = []
    for at in rows.shares.main_inputs(rows.shares.overall, INPUTS):
        effect = Dependence(rows, at, grid_of(fitted_model(model).encoder, X, at))
        truth = problem(effect.varied(MEAN_ROWS)).reshape(-1, MEAN_ROWS).mean(axis=1)
        lower, upper = effect.band[:, :, 0]
        ratios.append(np.abs(effect.means[:, 0] - truth) / (upper - lower) * 2)
    return np.concatenate(ratios)


def coverage(options):
    def row(family):
        cases = [(family, options.seed + k) for k in range(options.problems)]
        ratios = np.concatenate(common.side_by_side(errors_over_bands, cases, options.jobs))
        return family, f"{np.mean(ratios <= 1):.0%}", np.quantile(ratios, 0.9)

    common.print_table(
        "The 90% bands on an input's effect",
        ["Family", "Values covered", "Factor that would cover 90%"],
        map(row, FAMILIES),
        f"{options.problems} tables of each family.",
    )


def main():
    parser = common.command_line(__doc__, {"coverage": coverage})
    parser.add_argument("--problems", type=int, default=10, help="tables of each family")
    parser.add_argument("--seed", type=int, default=100, help="that of the first table")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    options = parser.parse_args()
    if options.small:
        options.problems = 1
    common.print_machine()
    coverage(options)


if __name__ == "__main__":
    main()
