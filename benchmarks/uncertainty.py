"""Whether the stated uncertainty is honest: python benchmarks/uncertainty.py --jobs 2

intervals  prediction intervals on a folder of tables, against a split-conformal Gaussian process
bootstrap  the bootstrap's bound on the subspace angle, and its loadings, on small planted problems
"""

import math
from itertools import islice

import common
import methods
import numpy as np
import pandas as pd

import fewdim

COVERAGE = 0.9
CALIBRATION_SHARE = 0.25  # of 100 rows, leaves 25 residuals: enough for a 90% quantile
TRAINING_ROWS, SPLITS = 200, 3  # one split's coverage varies by about two points at this size
PROBLEMS, RESAMPLES = 100, 50  # the second is the bootstrap's default
# Small enough that the angle is well above zero, and that 5,000 refits are affordable.
ROWS, INPUTS, NOISES = (60, 100), (5, 8), (0.05, 0.2)
RIGHT_ANGLE = np.pi / 2
STEP = 1e-6  # of a central difference, in standard deviations


def conformal_radius(residuals, coverage):
    """The ceil((m + 1) coverage)-th smallest of m absolute residuals; infinite if there is none."""
    place = math.ceil(round((len(residuals) + 1) * coverage, 9))  # 0.9 is not exact in binary
    return np.sort(np.abs(residuals))[place - 1] if place <= len(residuals) else np.inf


def interval_case(X, y, X_test, y_test, seed=0):
    """Coverage, and median width in standard deviations of y, for fewdim and the baseline."""
    model = fewdim.MultiIndexRegressor(random_state=seed).fit(X, y)
    order = np.random.default_rng(seed).permutation(len(X))
    held, used = np.split(order, [math.ceil(CALIBRATION_SHARE * len(X))])
    process = methods.PREDICTORS[methods.BASELINE](X[used], y[used], seed)
    radius = conformal_radius(y[held] - process.predict(X[held]), COVERAGE)
    middle = process.predict(X_test)
    ends = {"": model.predict_interval(X_test, COVERAGE), "gp_": (middle - radius, middle + radius)}
    result = {}
    for prefix, (lower, upper) in ends.items():
        result[f"{prefix}coverage"] = np.mean((lower <= y_test) & (y_test <= upper))
        result[f"{prefix}width"] = np.median(upper - lower) / y_test.std()
    return result


def intervals(options):
    if not common.has_tables(options, "intervals"):
        return
    tables = islice(common.regression_tables(options.tables, options.only), options.most_tables)
    names, cases = [], []
    for name, X, y in tables:
        for seed in range(options.splits):
            cases.append((*common.split(X, y, options.rows, seed), seed))
            names.append({"table": name, "n": len(cases[-1][0])})
    if not cases:
        raise SystemExit("No table has that name and a numeric output.")
    results = pd.DataFrame(common.side_by_side(interval_case, cases, options.jobs))
    means = pd.DataFrame(names).join(results).groupby(["table", "n"], sort=False).mean()
    means["ratio"] = means.width / means.gp_width

    def cells(row):
        return f"{row.coverage:.1%}", row.width, f"{row.gp_coverage:.1%}", row.gp_width, row.ratio

    rows = [(*key, *cells(row)) for key, row in means.iterrows()]
    rows += [(f"**{name}**", None, *cells(means.agg(name))) for name in ("mean", "median", "min")]
    common.print_table(
        f"Intervals at {COVERAGE:.0%}",
        ["Table", "n", "Coverage", "Width", "Baseline's coverage", "Its width", "Ratio of widths"],
        rows,
        f"Means over {options.splits} splits. A width is the median over test rows, in standard "
        f"deviations of y. The baseline is a Gaussian process, calibrated on "
        f"{CALIBRATION_SHARE:.0%} of the training rows by its absolute residuals.",
    )


def true_angle(model, basis):
    """The largest principal angle to the truth, on the model's standardised inputs.

    With different ranks it says how far the smaller subspace is from lying in the larger.
    """
    if not model.rank_:
        return RIGHT_ANGLE
    return fewdim.principal_angles(model.loadings_.T, basis * model.scale_[:, None])[-1]


def true_loadings(problem, model):
    """The true function's directions on the model's scales, with the signs of the model's own."""
    X = problem.sample(common.TEST_ROWS, random_state=0)[0]
    steps = np.diag(STEP * model.scale_)
    slopes = np.column_stack([problem(X + step) - problem(X - step) for step in steps])
    loadings = np.linalg.svd(slopes, full_matrices=False)[2][: model.rank_]
    return loadings * np.copysign(1, (loadings * model.loadings_).sum(axis=1, keepdims=True))


def bootstrap_case(seed, resamples):
    random = np.random.default_rng([seed, PROBLEMS])
    n, d = (int(random.integers(*ends, endpoint=True)) for ends in (ROWS, INPUTS))
    rank = 1 + seed % 2
    problem = common.teacher(d, rank, seed)
    X, y = problem.sample(n, noise=random.uniform(*NOISES), random_state=seed)
    # The true loadings are those of the plain columns.
    blank = fewdim.MultiIndexRegressor(log_features=None, log_target=False, random_state=seed)
    model, fitting = common.timed(blank.fit, X, y)
    ranges, resampling = common.timed(
        fewdim.bootstrap, model, X, y, n_resamples=resamples, coverage=COVERAGE, random_state=seed
    )
    truth, (lower, upper) = true_loadings(problem, model), ranges.loadings
    shared = slice(min(rank, model.rank_))
    return {
        "inside": ((lower <= truth) & (truth <= upper))[shared].ravel(),
        "half_widths": (upper - lower)[shared].ravel() / 2,
        "errors": np.abs(model.loadings_ - truth)[shared].ravel(),
        "true_rank": rank,
        "found_rank": model.rank_,
        "angle": true_angle(model, problem.basis),
        "bound": ranges.angle,
        "fitting": fitting,
        "resampling": resampling,
    }


def bootstrap_row(cases):
    """Problems, right ranks, two counts of cover, medians of angle, bound and ratio, and cost."""
    right = cases.found_rank == cases.true_rank
    inside = (cases.angle <= cases.bound) & (cases.found_rank > 0)
    counts = len(cases), right.sum(), (inside & right).sum(), inside.sum()
    degrees = np.degrees([cases.angle.median(), cases.bound.median()])
    cost = cases.resampling.sum() / cases.fitting.sum()
    return *counts, *degrees, (cases.bound / cases.angle).median(), cost


def loadings_row(cases):
    """Loadings, the share covered, and the median half-width and error."""
    inside, *sizes = (np.concatenate([*cases[key]]) for key in ("inside", "half_widths", "errors"))
    return len(inside), f"{inside.mean():.1%}", *map(np.median, sizes)


def bootstrap(options):
    cases = [(seed, options.resamples) for seed in range(options.problems)]
    results = pd.DataFrame(common.side_by_side(bootstrap_case, cases, options.jobs))
    groups = [*results.groupby("true_rank"), ("**all**", results)]
    common.print_table(
        f"The bootstrap's {COVERAGE:.0%} bound on the angle",
        [
            "True rank",
            "Problems",
            "Right rank",
            "Covered, strictly",
            "Covered, any rank",
            "Median angle, °",
            "Median bound, °",
            "Median of bound over angle",
            f"{options.resamples} resamples, in default fits",
        ],
        ((name, *bootstrap_row(group)) for name, group in groups),
        f"ReLU teachers whose directions all matter, with n from {ROWS[0]} to {ROWS[1]}, d from "
        f"{INPUTS[0]} to {INPUTS[1]} and {NOISES[0]:.0%} to {NOISES[1]:.0%} noise. Angles are on "
        "the standardised inputs. Strictly, a wrong rank is a miss. Otherwise, and in the medians, "
        "its angle is how far the smaller subspace is from lying in the larger; rank 0 is a miss.",
    )
    common.print_table(
        f"Its {COVERAGE:.0%} ranges for the loadings",
        ["True rank", "Loadings", "Covered", "Median half-width", "Median error"],
        ((name, *loadings_row(group)) for name, group in groups),
        "Those of the directions that both the fit and the truth have.",
    )


def main():
    parts = {part.__name__: part for part in (intervals, bootstrap)}
    parser = common.command_line(__doc__, parts, tables=True)
    parser.add_argument("--rows", type=int, default=TRAINING_ROWS, help="training rows a table")
    parser.add_argument("--splits", type=int, default=SPLITS)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these tables")
    parser.add_argument("--problems", type=int, default=PROBLEMS)
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    parser.set_defaults(resamples=RESAMPLES, most_tables=None)
    options = parser.parse_args()
    if options.small:
        vars(options).update(rows=40, splits=1, most_tables=2, problems=2, resamples=3)
    common.print_machine()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
