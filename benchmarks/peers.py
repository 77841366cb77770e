"""Run fewdim beside its peers: python benchmarks/peers.py --jobs 2

It needs the `bench` extra. `generated` is the problems of problems.py, `simulators` is standard
test functions from uqtestfuns, and `tables` is every numeric output in a folder of tables. Each
part writes results.csv, table.md and errors.png in a folder of its name. Every fit has one thread,
and methods.py has the peers' settings.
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
from problems import PROBLEMS, SIMULATORS, simulate

# Doublings over the range where samples are costly and a Gaussian process is still quick.
SIZES = {"generated": (50, 100, 200, 400), "simulators": (80, 160), "tables": (100, 200)}
SMALL_SIZES = (30, 60)
SEEDS = 2  # so that a part takes minutes on two cores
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


def compare(name, seed, data, basis):
    """One record for each method on one training sample."""
    methods.prepare()
    entrants = methods.PREDICTORS | ({} if basis is None else methods.SUBSPACE_ONLY)
    n, d = data[0].shape
    case = {"problem": name, "n": n, "d": d, "seed": seed}
    case["true_rank"] = np.nan if basis is None else basis.shape[1]
    return [case | {"method": k} | measure(v, seed, data, basis) for k, v in entrants.items()]


def measure(method, seed, data, basis):
    """The seconds are those of the fit with its tuning. A failure is a result like any other."""
    X, y, X_test, y_test = data
    blank = dict.fromkeys(("error", "distance", "rank", "seconds"), np.nan) | {"failure": ""}
    record = dict(blank)
    try:
        fit, record["seconds"] = common.timed(method, X.copy(), y.copy(), seed)
        if fit.predict:
            record["error"] = common.unexplained(y_test, fit.predict(X_test))
            if not np.isfinite(record["error"]):
                raise FloatingPointError("the predictions are not finite")
        if fit.directions and basis is not None:
            record["distance"] = common.distance(fit.directions(), basis)
        if fit.rank is not None:
            record["rank"] = fit.rank
    except Exception as error:
        return blank | {"failure": " ".join(f"{type(error).__name__}: {error}".split())}
    return record


def main():
    parts = {"generated": generated, "simulators": simulators, "tables": tables}
    parser = common.command_line(__doc__, parts, tables=True)
    parser.add_argument("--sizes", type=int, nargs="+", help="numbers of training rows")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these problems or tables")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    parser.add_argument("-o", "--output", type=Path, default=Path("build", "peers"))
    options = parser.parse_args()
    if options.small:
        options.seeds, options.sizes = 1, options.sizes or SMALL_SIZES
    for part in options.parts:
        if part == "tables" and not common.has_tables(options, part):
            continue
        if part == "simulators" and not find_spec("uqtestfuns"):
            print(f"Not run: `{part}` needs uqtestfuns, from the `bench` extra.\n")
            continue
        cases = list(parts[part](options, options.sizes or SIZES[part]))
        if not cases:
            print(f"Not run: `{part}` has no case of that name.\n")
            continue
        cases = cases[: len(SMALL_SIZES)] if options.small and not options.only else cases
        folder = options.output / part
        folder.mkdir(parents=True, exist_ok=True)
        records = common.side_by_side(compare, cases, options.jobs)
        results = pd.DataFrame([record for case in records for record in case])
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
