"""Run fewdim beside its peers: python benchmarks/peers.py --jobs 2

generated   the problems of problems.py
simulators  standard test functions from uqtestfuns
tables      every numeric output in a folder of tables
few         the same outputs, from two rows an input
scarce      planted subspaces with few rows, and no linear trend to find them by

It needs the `bench` extra. Each part writes results.csv as it goes, and then table.md and
errors.png, in a folder of its name. Every fit has one thread. methods.py has the peers' settings.
"""

import contextlib
import io
from importlib.util import find_spec
from pathlib import Path

import common
import methods
import numpy as np
import pandas as pd
from peers_summary import plot_errors, print_summary
from problems import PROBLEMS, SCARCE, SCARCE_NOISE, SIMULATORS, simulate

from fewdim.datasets import planted

# Doublings over the range where samples are costly and a Gaussian process is still quick.
SIZES = {"generated": (50, 100, 200, 400), "simulators": (80, 160), "tables": (100, 200)}
SMALL_SIZES = (30, 60)
ROWS_PER_INPUT = 2
SEEDS = 2  # so that a part takes minutes on two cores
MEASURES = ("error", "coverage", "distance", "rank", "seconds")
DISTRIBUTIONS = ("torch", "xrfm", "projection-pursuit", "statsmodels", "openturns", "uqtestfuns")


def generated(options, sizes):
    for name, (make, noise) in PROBLEMS.items():
        if not options.only or name in options.only:
            for seed in range(options.seeds):
                problem = make(seed)
                for n in sizes:
                    yield name, seed, common.draw(problem, n, noise, seed), problem.basis


def simulators(options, sizes):
    import uqtestfuns

    for name, arguments in SIMULATORS.items():
        if not options.only or name in options.only:
            function = getattr(uqtestfuns, name)(*arguments)
            for seed in range(options.seeds):
                for n in sizes:
                    yield name, seed, simulate(function, n, seed), None


def tables(options, sizes):
    for name, X, y in common.regression_tables(options.tables, options.only):
        for n in sorted({min(n, int(common.TRAINING_SHARE * len(X))) for n in sizes}):
            for seed in range(options.seeds):
                yield name, seed, common.split(X, y, n, seed), None


def few(options, sizes):
    for name, X, y in common.regression_tables(options.tables, options.only):
        if (n := ROWS_PER_INPUT * X.shape[1]) <= common.TRAINING_SHARE * len(X):
            for seed in range(options.seeds):
                yield name, seed, common.split(X, y, n, seed), None


def scarce(options, sizes):
    for name, (link, rank, d, n) in SCARCE.items():
        if not options.only or name in options.only:
            for seed in range(options.seeds):
                problem = planted(d, rank, link=link, random_state=seed)
                yield name, seed, common.draw(problem, n, SCARCE_NOISE, seed), problem.basis


def compare(name, seed, data, basis, chosen):
    """One record for each chosen method on one training sample."""
    methods.prepare()
    entrants = methods.PREDICTORS | ({} if basis is None else methods.SUBSPACE_ONLY)
    entrants = {key: method for key, method in entrants.items() if key in chosen}
    n, d = data[0].shape
    case = {"problem": name, "n": n, "d": d, "seed": seed}
    case["true_rank"] = np.nan if basis is None else basis.shape[1]
    return [case | {"method": k} | measure(v, seed, data, basis) for k, v in entrants.items()]


def measure(method, seed, data, basis):
    """The seconds are the processor's, tuning included. A failure is a result like any other."""
    X, y, X_test, y_test = data
    blank = dict.fromkeys(MEASURES, np.nan) | {"failure": ""}
    record = dict(blank)
    try:
        fit, record["seconds"] = common.processor_timed(method, X.copy(), y.copy(), seed)
        if fit.predict:
            record["error"] = common.unexplained(y_test, fit.predict(X_test))
            if not np.isfinite(record["error"]):
                raise FloatingPointError("the predictions are not finite")
        if fit.interval:
            lower, upper = fit.interval(X_test)
            record["coverage"] = np.mean((lower <= y_test) & (y_test <= upper))
        if fit.directions and basis is not None:
            record["distance"] = common.distance(fit.directions(), basis)
        if fit.rank is not None:
            record["rank"] = fit.rank
    except Exception as error:
        return blank | {"failure": " ".join(f"{type(error).__name__}: {error}".split())}
    return record


def main():
    parts = {part.__name__: part for part in (generated, simulators, tables, few, scarce)}
    names = [*methods.PREDICTORS, *methods.SUBSPACE_ONLY]
    parser = common.command_line(__doc__, parts, tables=True)
    parser.add_argument(
        "--sizes", type=int, nargs="+", help="training rows, but for few and scarce"
    )
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these problems or tables")
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=names,
        default=names,
        metavar="NAME",
        help=f"to run beside fewdim and the Gaussian process: {', '.join(names)}",
    )
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    parser.add_argument("-o", "--output", type=Path, default=Path("build", "peers"))
    options = parser.parse_args()
    if options.small:
        options.seeds, options.sizes = 1, options.sizes or SMALL_SIZES
    chosen = {"fewdim", methods.BASELINE, *options.methods}
    for part in options.parts:
        if part in ("tables", "few") and not common.has_tables(options, part):
            continue
        if part == "simulators" and not find_spec("uqtestfuns"):
            print(f"Not run: `{part}` needs uqtestfuns, from the `bench` extra.\n")
            continue
        cases = [(*case, chosen) for case in parts[part](options, options.sizes or SIZES.get(part))]
        if not cases:
            print(f"Not run: `{part}` has no case of that name.\n")
            continue
        cases = cases[: len(SMALL_SIZES)] if options.small and not options.only else cases
        folder = options.output / part
        folder.mkdir(parents=True, exist_ok=True)
        records = []
        for case in common.as_they_finish(compare, cases, options.jobs):
            records += case
            results = pd.DataFrame(records)
            results.to_csv(folder / "results.csv", index=False)
        with contextlib.redirect_stdout(io.StringIO()) as page:
            print(f"## Peers: {part}\n")
            common.print_machine(*DISTRIBUTIONS)
            print_summary(results)
        (folder / "table.md").write_text(page.getvalue(), encoding="utf-8")
        print(page.getvalue(), flush=True)
        plot_errors(results).savefig(folder / "errors.png")


if __name__ == "__main__":
    main()
