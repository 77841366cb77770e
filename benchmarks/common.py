"""What the benchmarks share: arguments, data, measures, and Markdown tables."""

import argparse
import os
import platform
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import PackageNotFoundError, version
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from fewdim import ActiveSubspace, Network, subspace_distance
from fewdim.datasets import planted

TEST_ROWS = 2000  # enough to know an error to a few percent
TRAINING_SHARE = 2 / 3  # a short table keeps the rest of its rows for the test
MOST_CLASSES = 10  # an output with no more values than this, all whole, is taken for labels
UNITS_PER_DIRECTION = 6  # enough kinks for a teacher to bend along each direction
KINK_RANGE = 0.6  # about one standard deviation of an index, so that kinks cross the data
WEAKEST_SLOPE = 0.5  # of the strongest direction's, so that a teacher's rank is beyond doubt


def command_line(description, parts, *, tables=False):
    """A parser with the names of the parts to run, `--small`, and perhaps `--tables`."""

    def part(name):
        if name not in parts:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(parts)}")
        return name

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", type=part, default=list(parts), help=", ".join(parts))
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the script")
    if tables:
        data = os.environ.get("FEWDIM_DATA")
        parser.add_argument(
            "--tables",
            type=_folder,
            default=data and str(Path(data, "tables")),
            help="a folder of NAME.csv: inputs, then y or y_* (default: $FEWDIM_DATA/tables)",
        )
    return parser


def _folder(text):
    if not any(Path(text).glob("*.csv")):
        raise argparse.ArgumentTypeError(f"{text} is not a folder of CSV tables")
    return Path(text)


def has_tables(options, part):
    """Whether there is a folder of tables. If not, say that the part was not run."""
    if not options.tables:
        print(f"Not run: `{part}` needs --tables or FEWDIM_DATA.\n")
    return bool(options.tables)


def read_table(folder, name):
    """The inputs as an array, and the outputs as a data frame."""
    frame = pd.read_csv(folder / f"{name}.csv")
    outputs = [column for column in frame if column == "y" or column.startswith("y_")]
    if not outputs:
        raise SystemExit(f"{name}.csv has no column y or y_*.")
    return frame.drop(columns=outputs).to_numpy(float), frame[outputs]


def regression_tables(folder, only=None):
    """The name, X and y of each numeric output of each table, or of the tables named."""
    for path in sorted(folder.glob("*.csv")):
        if path.stem.endswith(".grad") or (only and path.stem not in only):
            continue
        X, outputs = read_table(folder, path.stem)
        for column, y in outputs.items():
            name = path.stem + column.removeprefix("y")
            if y.dtype.kind not in "if" or (y.nunique() <= MOST_CLASSES and (y % 1 == 0).all()):
                print(f"Left out: {name}, whose output looks like classes.\n")
            else:
                yield name, X, y.to_numpy(float)


def split(X, y, n_train, seed):
    """Random X_train, y_train, X_test, y_test. No test row repeats a training row's inputs."""
    order = np.random.default_rng(seed).permutation(len(X))
    train, rest = np.split(order, [min(n_train, int(TRAINING_SHARE * len(X)))])
    kind = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    test = rest[~np.isin(kind[rest], kind[train])][:TEST_ROWS]
    return X[train], y[train], X[test], y[test]


def draw(problem, n_train, noise, seed):
    """A noisy training sample, then other rows with their true values."""
    X, y = problem.sample(n_train, noise=noise, random_state=2 * seed)
    return X, y, *problem.sample(TEST_ROWS, random_state=2 * seed + 1)


def teacher(n_inputs, rank, seed, outputs=1):
    """A planted ReLU network, each of whose outputs depends strongly on all its directions."""
    random = np.random.default_rng([seed, rank])
    links = [_balanced_link(rank, random) for _ in range(outputs)]

    def link(Z):
        values = np.column_stack([network.predict(Z) for network in links])
        return values if outputs > 1 else values[:, 0]

    return planted(n_inputs, rank, link=link, random_state=seed)


def _balanced_link(rank, random):
    units = UNITS_PER_DIRECTION * rank
    Z = random.normal(0, np.sqrt(1 / 3), (TEST_ROWS, rank))  # as the indices are spread
    while True:
        W = random.standard_normal((units, rank))
        W /= np.linalg.norm(W, axis=1, keepdims=True)
        b, a = random.uniform(-KINK_RANGE, KINK_RANGE, units), random.standard_normal(units)
        network = Network(W, b, a, 0)
        slopes = ActiveSubspace.from_network(network, Z).singular_values
        if slopes[rank - 1] >= WEAKEST_SLOPE * slopes[0]:
            return network


def unexplained(y, predicted):
    """1 - R², for each output."""
    return np.square(y - np.reshape(predicted, y.shape)).mean(axis=0) / y.var(axis=0)


def distance(directions, basis):
    """From the span of the first r columns to the true one of rank r; 1 if there are fewer."""
    rank = basis.shape[1]
    return 1.0 if directions.shape[1] < rank else subspace_distance(directions[:, :rank], basis)


def geometric_mean(values):
    """NaN if any value is, so that a failure cannot improve a mean."""
    with np.errstate(divide="ignore"):
        return float(np.exp(np.log(np.asarray(values, float)).mean()))


def timed(function, *arguments, **keywords):
    """The call's result, and its seconds by the wall clock."""
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def processor_timed(function, *arguments, **keywords):
    """The call's result, and its seconds of processor time, which other programs change little."""
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def in_new_process(function, *arguments):
    """The call's result, from a process that has done nothing but import the script."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def side_by_side(function, cases, jobs):
    """`function(*case)` for each case, on one thread each and with warnings silenced."""
    return list(as_they_finish(function, cases, jobs))


def as_they_finish(function, cases, jobs):
    """The results of `side_by_side`, in order, each as soon as it is there."""
    workers = Parallel(jobs, batch_size=1, return_as="generator")
    return workers(delayed(_alone)(function, case) for case in cases)


def measure_searches(measure, cases, jobs):
    """A frame of the records of `measure`. Each also goes to standard error, to show progress."""
    records = []
    for record in as_they_finish(measure, cases, jobs):
        print(*(f"{key}={cell(value)}" for key, value in record.items()), sep="; ", file=sys.stderr)
        records.append(record)
    return pd.DataFrame(records)


def print_searches(results, column):
    """Each method's `column` on each problem and over the best peer's, as geometric means."""
    means = results.pivot_table(column, "problem", "method", geometric_mean, sort=False)
    best_peer = means.filter(regex="^(?!fewdim)").min(axis=1)
    rows = [[name, *row] for name, row in means.iterrows()]
    rows.append(["geometric mean", *means.apply(geometric_mean)])
    rows.append(["over the best peer", *means.div(best_peer, axis=0).apply(geometric_mean)])
    rows.append(["processor seconds a run", *results.groupby("method", sort=False).seconds.mean()])
    print_table(column.capitalize(), ["problem", *means.columns], rows)


def _alone(function, case):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return function(*case)


def print_machine(*libraries):
    """The hardware, any cap on threads, and the versions of the core libraries and these."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(models, platform.processor() or platform.machine())
    memory = psutil.virtual_memory().total / 1e9
    caps = [f", {key}={value}" for key, value in os.environ.items() if key.endswith("_NUM_THREADS")]
    names = ("fewdim", "numpy", "scipy", "scikit-learn", *libraries)
    print(f"{processor}, {cpu_count()} cores, {memory:.0f} GB, {platform.system()}{''.join(caps)}.")
    print(f"Python {platform.python_version()}, {', '.join(map(_version, names))}.\n", flush=True)


def _version(name):
    try:
        return f"{name} {version(name)}"
    except PackageNotFoundError:
        return f"{name} not installed"


def print_table(title, header, rows, note=""):
    """A Markdown table, printed row by row as they arrive."""
    print(f"### {title}\n\n" + (f"{note}\n\n" if note else ""), end="")
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
    print()


def cell(value):
    """Three significant digits, commas in large numbers, and a dash for no value."""
    if isinstance(value, str):
        return value
    if value is None or np.isnan(value):
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
