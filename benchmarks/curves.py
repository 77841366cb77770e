"""Curves and other tables of many outputs: python benchmarks/curves.py --jobs 2

accuracy  200-point curves from 100 runs, beside principal components with a Gaussian process each
bands     how many whole curves the bands hold, and how well draws give the area under a curve
joint     each output of the tables hiv and tecator, jointly and separately
size      the time and memory for 5,000 outputs, beside one output's
"""

import resource
import sys
import time
import warnings
from functools import cache
from itertools import product

import common
import methods
import numpy as np
from curve_families import FAMILIES, curves
from sklearn.decomposition import PCA

from fewdim import MultiIndexRegressor

NOISES = (0, 0.05)  # a simulator, and a measurement
# The peer keeps the components that hold this share of the variance, up to this many.
PEER_SHARE, PEER_COMPONENTS = 0.9999, 15
COVERAGE, DRAWS, DRAWN_ROWS = 0.9, 100, 200
JOINT_TABLES = ("hiv", "tecator")
RSS_BYTES = 1 if sys.platform == "darwin" else 1024  # the unit of ru_maxrss

# Training rows, outputs and seeds. The settings were chosen on other seeds.
FULL = {
    "curves": (100, 200, range(10, 13)),
    "joint": (100, range(20, 25)),
    "size": (200, 5000, 10),
}
SMALL = {"curves": (25, 40, range(1)), "joint": (25, range(1)), "size": (25, 100, 0)}


def components_and_processes(X, Y, X_test, seed):
    """The peer's predictions. Each component has its own length scales and noise."""
    pca = PCA(svd_solver="full").fit(Y)
    enough = np.searchsorted(pca.explained_variance_ratio_.cumsum(), PEER_SHARE) + 1
    count, process = min(enough, PEER_COMPONENTS), methods.standardised(methods.gaussian_process)
    scores = [process(X, t, seed).predict(X_test) for t in pca.transform(Y).T[:count]]
    return pca.mean_ + np.column_stack(scores) @ pca.components_[:count]


def relative_error(truth, predicted):
    """The squared error over the true curves' variance, both summed along the curve."""
    return np.square(predicted - truth).mean() / truth.var(axis=0).mean()


def held(band, Y):
    return ((band[0] <= Y) & (band[1] >= Y)).all(axis=1).mean()


def own_case(family, noise, seed, n, points):
    X, Y, X_test, truth, Y_test = curves(family, n, points, noise, seed)
    model, seconds = common.timed(MultiIndexRegressor(random_state=seed).fit, X, Y)
    areas = model.sample_y(X_test[:DRAWN_ROWS], DRAWS).mean(axis=1)
    ranges = np.quantile(areas, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=1)[..., None]
    return (
        relative_error(truth, model.predict(X_test)),
        seconds,
        held(model.predict_interval(X_test, COVERAGE, simultaneous=True), Y_test),
        held(model.predict_interval(X_test, COVERAGE), Y_test),
        held(ranges, truth[:DRAWN_ROWS].mean(axis=1, keepdims=True)),
    )


def peer_case(family, noise, seed, n, points):
    X, Y, X_test, truth, _ = curves(family, n, points, noise, seed)
    predicted, seconds = common.timed(components_and_processes, X, Y, X_test, seed)
    return relative_error(truth, predicted), seconds


@cache
def measured(case, sizes, jobs):
    """The results of `case`, with the shape (family and noise, seed, result)."""
    n, points, seeds = sizes
    cases = [(*names, n, points) for names in product(FAMILIES, NOISES, seeds)]
    results = common.side_by_side(case, cases, jobs)
    return np.reshape(results, (len(FAMILIES) * len(NOISES), len(seeds), -1))


def named(rows, overall):
    names = ((family.__name__, f"{noise:.0%}") for family, noise in product(FAMILIES, NOISES))
    return [*((*name, *row) for name, row in zip(names, rows, strict=True)), ("all", "", *overall)]


def accuracy(options, sizes):
    own, peer = (measured(case, sizes["curves"], options.jobs) for case in (own_case, peer_case))
    logs = np.log(np.dstack([own[..., 0], peer[..., 0], own[..., :2] / peer]))
    n, points, seeds = sizes["curves"]
    common.print_table(
        f"{points}-point curves from {n} runs",
        ["Family", "Noise", "1 - R²", "Components and processes", "Ratio", "Ratio of times"],
        named(np.exp(logs.mean(axis=1)), np.exp(logs.mean(axis=(0, 1)))),
        f"Geometric means over {len(seeds)} seeds. Errors are against the true curves.",
    )


def bands(options, sizes):
    shares = measured(own_case, sizes["curves"], options.jobs)[..., 2:]
    common.print_table(
        f"Shares of new curves within {COVERAGE:.0%} bands",
        ["Family", "Noise", "Simultaneous", "Pointwise", "True areas within the draws' range"],
        named(shares.mean(axis=1), shares.mean(axis=(0, 1))),
        f"Means over {shares.shape[1]} seeds. A curve counts only if all its points are inside.",
    )


def joint_case(X, Y, n, seed):
    """Each output's error from one fit to all, and from two fits to it alone, by two seeds."""
    X, Y, X_test, Y_test = common.split(X, Y, n, seed)

    def errors(targets, state):
        models = (MultiIndexRegressor(random_state=state).fit(X, y) for y in targets)
        return common.unexplained(Y_test, np.column_stack([m.predict(X_test) for m in models]))

    return errors([Y], seed), errors(Y.T, seed), errors(Y.T, seed + 1)


def joint(options, sizes):
    n, seeds = sizes["joint"]

    def rows():
        for name in JOINT_TABLES:
            X, Y = common.read_table(options.tables, name)
            cases = [(X, Y.to_numpy(float), n, seed) for seed in seeds]
            errors = np.transpose(common.side_by_side(joint_case, cases, options.jobs))
            for output, (together, apart, again) in zip(Y, errors, strict=True):
                means = map(common.geometric_mean, (together, apart, together / apart))
                yield name, output, *means, max(together / apart), max(again / apart)

    common.print_table(
        "Tables with several outputs",
        ["Table", "Output", "Joint 1 - R²", "Separate", "Ratio", "Largest ratio", "By chance"],
        rows(),
        f"Geometric means over {len(seeds)} random splits with {n} training rows. By chance "
        "is the largest ratio that a separate fit with another seed had.",
    )


def size_case(family, n, points, seed):
    """Processor seconds for a point and for the whole curve, the peak in MB, and the error."""
    X, Y, X_test, truth, _ = curves(family, n, points, NOISES[-1], seed, n_test=n)
    warnings.simplefilter("ignore")
    MultiIndexRegressor(effort="quick").fit(X, Y[:, 0])  # so that no import is timed
    seconds = []
    for y in (*Y[:, [points // 4, points // 2, 3 * points // 4]].T, Y):
        start = time.process_time()
        model = MultiIndexRegressor(random_state=seed).fit(X, y)
        seconds.append(time.process_time() - start)
    peak, one = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, np.median(seconds[:-1])
    error = relative_error(truth, model.predict(X_test))
    return one, seconds[-1], seconds[-1] / one, peak * RSS_BYTES / 1e6, error


def size(options, sizes):
    n, points, _ = sizes["size"]
    common.print_table(
        f"{points:,} outputs and {n} rows",
        ["Family", "One output, s", "All, s", "Ratio", "Peak, MB", "1 - R²"],
        ((f.__name__, *common.in_new_process(size_case, f, *sizes["size"])) for f in FAMILIES),
        "One output's processor time is the median of three points'. The peak is the whole "
        "process's, Python and its libraries included.",
    )


def main():
    parts = {part.__name__: part for part in (size, accuracy, bands, joint)}
    parser = common.command_line(__doc__, parts, tables=True)
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    options = parser.parse_args()
    common.print_machine()
    for part in options.parts:
        if part != "joint" or common.has_tables(options, part):
            parts[part](options, SMALL if options.small else FULL)


if __name__ == "__main__":
    main()
