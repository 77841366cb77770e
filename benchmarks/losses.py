"""Outliers, counts and standard errors: python benchmarks/losses.py --jobs 2

outliers  Huber's loss on the noisy planted problems, with and without gross errors in y
few       four outliers in 400 noisy rows, under each loss
counts    the Poisson loss beside a generalised linear model and boosting
slopes    how often the intervals of summary() cover, and how often it rejects a null input
"""

import time

import common
import numpy as np
import pandas as pd
from problems import PROBLEMS
from scipy import special
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor

from fewdim import MultiIndexRegressor

PLANTED_ROWS = 300
# The share of the values that are moved, up or down, and by how many standard deviations of y.
OUTLIER_SHARE, OUTLIER_SIZES = 0.05, (3, 10)
FEW, FEW_ROWS, FEW_SIZES = 4, 400, (10, 50)
COUNT_ROWS, COUNT_INPUTS = 1000, 10
# The logarithm of the mean count, from two standard normal indices. The mean is about 2 to 4.
LOG_MEANS = {
    "log-linear": lambda Z: 0.5 + 0.7 * Z[:, 0],
    "one curved direction": lambda Z: 0.7 + 1.2 * np.sin(1.5 * Z[:, 0]),
    "two curved directions": lambda Z: 0.3 + np.tanh(2 * Z[:, 0]) + 0.6 * np.abs(Z[:, 1]),
}
# Boosting is given its best depth on the test rows, which flatters it.
BOOSTING_DEPTHS = (1, 2, 4)
SLOPE_ROWS, SLOPE_INPUTS, CORRELATION, GROUP_SIZE = 200, 6, 0.5, 5
TRUTH_ROWS, STEP = 400_000, 1e-4  # the true average slopes are central differences on these rows
LEVEL = 0.05


def fitted(X, y, seed, loss="squared_error", groups=None):
    """A default fit, and the processor's seconds."""
    start = time.process_time()
    model = MultiIndexRegressor(loss=loss, random_state=seed).fit(X, y, groups=groups)
    return model, time.process_time() - start


def coverage(model, X, y):
    lower, upper = model.predict_interval(X)
    return np.mean((lower <= y) & (y <= upper))


def spoiled(y, seed):
    random, y = np.random.default_rng([seed, len(y)]), y.copy()
    rows = random.choice(len(y), round(OUTLIER_SHARE * len(y)), replace=False)
    sizes = random.choice([-1, 1], len(rows)) * random.uniform(*OUTLIER_SIZES, len(rows))
    y[rows] += y.std() * sizes
    return y


def outliers_case(name, n, seed):
    make, noise = PROBLEMS[name]
    X, y, X_test, truth = common.draw(make(seed), n, noise, seed)
    ways = [(y, "squared_error"), (spoiled(y, seed), "squared_error")]
    ways += [(values, "huber") for values, _ in ways[::-1]]
    models, seconds = zip(*(fitted(X, values, seed, loss) for values, loss in ways), strict=True)
    good = ways[1][0] == y
    models += (fitted(X[good], y[good], seed)[0],)
    clean, *errors = (common.unexplained(truth, model.predict(X_test)) for model in models)
    y_test = truth + noise * truth.std() * np.random.default_rng(seed).normal(size=len(truth))
    covered = [coverage(models[k], X_test, y_test) for k in (0, 2)]
    return *np.divide(errors, clean), *np.divide(seconds[2:], seconds[0]), *covered


def outliers(options):
    names, n = [name for name, (_, noise) in PROBLEMS.items() if noise], options.planted_rows
    cases = [(name, n, seed) for name in names for seed in options.seeds]
    ratios = np.reshape(
        common.side_by_side(outliers_case, cases, options.jobs), (len(names), -1, 8)
    )
    means = np.apply_along_axis(common.geometric_mean, 1, ratios)
    errors = ["Squared error, outliers", "Huber, outliers", "Huber, clean", "Good rows only"]
    others = ["Huber's time, outliers", "Its time, clean", "Clean fit covers", "Huber covers"]
    common.print_table(
        "Outliers",
        ["Problem", *errors, *others],
        [
            *((name, *row) for name, row in zip(names, means, strict=True)),
            ("**all**", *map(common.geometric_mean, means.T)),
        ],
        f"Test errors and times over those of the default fit to the clean {n} rows. Geometric "
        f"means over {len(options.seeds)} seeds. Coverage is of new clean values by 90% intervals.",
    )


def few_case(n, seed):
    """A clean fit, and both losses with the outliers: rank, test R², and if a finding has them."""
    random = np.random.default_rng([seed, n])
    X, X_test = np.split(random.normal(size=(n + common.TEST_ROWS, SLOPE_INPUTS)), [n])
    y, y_test = (curved(A) + 0.5 * random.normal(size=len(A)) for A in (X, X_test))
    wrong = y.copy()
    wrong[:FEW] += y.std() * random.choice([-1, 1], FEW) * random.uniform(*FEW_SIZES, FEW)
    for values, loss in (y, "squared_error"), (wrong, "squared_error"), (wrong, "huber"):
        model = fitted(X, values, seed, loss)[0]
        rows = {row for f in model.diagnostics_ if f.code == "outliers" for row in f.rows}
        named = len(rows & set(range(FEW)))
        yield model.rank_, model.score(X_test, y_test), named, len(rows) - named


def few(options):
    cases = [(options.few_rows, seed) for seed in options.seeds]
    results = common.side_by_side(lambda *case: list(few_case(*case)), cases, options.jobs)
    names = "Squared error, clean", "Squared error, outliers", "Huber, outliers"
    common.print_table(
        "A few outliers",
        ["Fit", "Rank", "Test R²", "Outliers named", "Other rows named"],
        ((name, *row) for name, row in zip(names, np.mean(results, axis=0), strict=True)),
        f"{FEW} outliers in {options.few_rows} noisy rows. Means over {len(options.seeds)} seeds.",
    )


def excess_deviance(truth, predicted):
    """The expected deviance of new counts under `predicted`, less that under their true means."""
    return 2 * special.kl_div(truth, predicted).mean()


def counts_case(name, n, seed):
    random = np.random.default_rng([seed, n])
    basis = np.linalg.qr(random.normal(size=(COUNT_INPUTS, 2)))[0]
    X = random.normal(size=(n + common.TEST_ROWS, COUNT_INPUTS))
    mean = np.exp(LOG_MEANS[name](X @ basis))
    (X, X_test), (y, y_test) = (np.split(A, [n]) for A in (X, random.poisson(mean)))

    def excess(model):
        return excess_deviance(mean[n:], model.predict(X_test))

    model = fitted(X, y, seed, "poisson")[0]
    linear = PoissonRegressor(alpha=0, max_iter=1000).fit(X, y)
    boosted = (
        HistGradientBoostingRegressor(
            loss="poisson", max_depth=depth, max_iter=500, early_stopping=True, random_state=seed
        ).fit(X, y)
        for depth in BOOSTING_DEPTHS
    )
    negative = (
        np.mean(fit.predict_interval(X_test)[0] < 0) for fit in (model, fitted(X, y, seed)[0])
    )
    covered = coverage(model, X_test, y_test)
    return excess(model), excess(linear), min(map(excess, boosted)), covered, *negative


def counts(options):
    def rows():
        for name in LOG_MEANS:
            cases = [(name, options.count_rows, seed) for seed in options.seeds]
            means = np.mean(common.side_by_side(counts_case, cases, options.jobs), axis=0)
            (own, *peers), shares = np.split(means, [3])
            yield name, own, *peers, own / min(peers), *(f"{share:.1%}" for share in shares)

    common.print_table(
        "Counts",
        [
            "Log of the mean",
            "fewdim",
            "GLM",
            "Boosting",
            "Over the best",
            "Coverage",
            "Negative bounds",
            "Under squared error",
        ],
        rows(),
        f"Mean deviance above the truth's, and 90% intervals. n = {options.count_rows:,}, d = "
        f"{COUNT_INPUTS}, {len(options.seeds)} seeds.",
    )


def curved(X):
    return np.sin(X[:, 0] + 0.5 * X[:, 1]) + 0.3 * X[:, 2] ** 2 + 0.2 * X[:, 2] + 0.1 * X[:, 3]


def linear(X):
    return X[:, :4] @ [0.6, -0.4, 0.2, 0.1]


def normal_noise(mean, X, random):
    return mean + 0.5 * random.normal(size=len(X))


def unequal_noise(mean, X, random):
    """It grows with an input that has no effect on the mean."""
    return mean + 0.4 * np.exp(X[:, -1] / 2) * random.normal(size=len(X))


def shared_noise(mean, X, random):
    return normal_noise(mean, X, random) + 0.5 * random.normal(size=len(X))[_groups(len(X))]


def gross_noise(mean, X, random):
    return spoiled(normal_noise(mean, X, random), random.integers(2**31))


# Name: the mean, a draw of y, and the loss. No mean depends on the last two inputs.
TABLES = {
    "linear": (linear, normal_noise, "squared_error"),
    "curved": (curved, normal_noise, "squared_error"),
    "unequal noise": (curved, unequal_noise, "squared_error"),
    "groups": (curved, shared_noise, "squared_error"),
    "outliers": (curved, gross_noise, "huber"),
    "counts": (lambda X: np.exp(1 + np.tanh(curved(X))), lambda m, X, r: r.poisson(m), "poisson"),
}


def _groups(n):
    return np.arange(n) // GROUP_SIZE


def correlated_inputs(n, random, grouped=False):
    """Standard normal, and correlated with their neighbours. A group shares half the variance."""
    places, E = np.arange(SLOPE_INPUTS), random.normal(size=(2, n, SLOPE_INPUTS))
    root = np.linalg.cholesky(CORRELATION ** np.abs(places - places[:, None]))
    return ((E[0] + E[1][_groups(n)]) / np.sqrt(2) if grouped else E[0]) @ root.T


def true_slopes(mean):
    X = correlated_inputs(TRUTH_ROWS, np.random.default_rng(0))
    steps = STEP * np.eye(SLOPE_INPUTS)
    return np.array([np.mean(mean(X + step) - mean(X - step)) / (2 * STEP) for step in steps])


def slopes_case(name, n, seed):
    (mean, draw, loss), grouped = TABLES[name], name == "groups"
    random = np.random.default_rng([seed, list(TABLES).index(name)])
    X = correlated_inputs(n, random, grouped)
    y = draw(mean(X), X, random)
    return fitted(X, y, seed, loss, _groups(n) if grouped else None)[0].summary()


def slopes(options):
    seeds, frames = range(options.first_seed, options.first_seed + options.tables), []
    for name, (mean, *_) in TABLES.items():
        cases, truth = [(name, options.slope_rows, seed) for seed in seeds], true_slopes(mean)
        for summary in common.side_by_side(slopes_case, cases, options.jobs):
            frames.append(summary.assign(truth=truth, kind=name))
    results = pd.concat(frames)

    def cells(rows):
        null, inside = rows.truth == 0, rows.truth.between(rows.lower, rows.upper)
        shares = inside.mean(), inside[~null].mean(), (rows.p_value[null] < LEVEL).mean()
        return len(rows) // SLOPE_INPUTS, *(f"{share:.1%}" for share in shares)

    groups = [*results.groupby("kind", sort=False), ("**all**", results)]
    common.print_table(
        "Average slopes",
        ["Kind of table", "Tables", "Covered", "Of those not 0", f"Nulls rejected at {LEVEL:.0%}"],
        ((name, *cells(rows)) for name, rows in groups),
        f"90% intervals. n = {options.slope_rows}, and two of the {SLOPE_INPUTS} correlated inputs "
        "have no effect.",
    )


def main():
    parts = {part.__name__: part for part in (outliers, few, counts, slopes)}
    parser = common.command_line(__doc__, parts)
    parser.add_argument("--seeds", type=int, default=5, help="for all but slopes")
    parser.add_argument("--tables", type=int, default=34, help="of each kind, for slopes")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    parser.set_defaults(planted_rows=PLANTED_ROWS, count_rows=COUNT_ROWS, slope_rows=SLOPE_ROWS)
    parser.set_defaults(few_rows=FEW_ROWS)
    options = parser.parse_args()
    if options.small:
        vars(options).update(seeds=1, tables=1, planted_rows=40, count_rows=60)
        vars(options).update(few_rows=40, slope_rows=40)
    options.seeds = range(options.first_seed, options.first_seed + options.seeds)
    common.print_machine()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
