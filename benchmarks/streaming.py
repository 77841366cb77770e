"""Fits to tables that are never in memory: python benchmarks/streaming.py

rows     `fewdim fit` on 2 and 20 million rows in Parquet, against a million in memory
cluster  a Dask frame on two worker processes, then again with one of them killed

It writes up to 4.1 GB to the temporary folder, and removes them. Linux only.
"""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import cloudpickle
import common
import numpy as np
import pandas as pd
import psutil

import fewdim
from fewdim._data.streaming.parts import Parts

INPUTS, RANK = 50, 3
NAMES = [f"x{k}" for k in range(INPUTS)]
NOISE = 0.05  # of the output's standard deviation
TEST_ROWS = 50_000  # these errors are small, and lie mostly near a few kinks
ADDRESS_SPACE, WORKER_MEMORY, MEGABYTE = 1_500 * 10**6, 800 * 10**6, 1e6
COMMAND = [sys.executable, "-c", "from fewdim._cli.main import main; raise SystemExit(main())"]

FULL = {"memory": 10**6, "rows": [2 * 10**6, 2 * 10**7], "cluster": 8 * 10**6, "file": 250_000}
SMALL = {"memory": 1000, "rows": [2000, 4000], "cluster": 120_000, "file": 20_000}


def frames(n, rows_per_file, seed):
    """The table in single precision, a file at a time. The files are in the order of x0."""
    problem, count = common.teacher(INPUTS, RANK, seed), -(-n // rows_per_file)
    noise = NOISE * problem.sample(TEST_ROWS, random_state=seed)[1].std()
    for k in range(count):
        random, size = np.random.default_rng([seed, n, k]), n // count
        unit = random.random((INPUTS, size), dtype=np.float32).T
        unit[:, 0] = (k + unit[:, 0]) / count
        low, high = problem.bounds.T.astype(np.float32)
        X = low + (high - low) * unit
        y = problem(X) + noise * random.standard_normal(size)
        yield pd.DataFrame(X, columns=NAMES).assign(y=y.astype(np.float32))


def write(folder, *table):
    for k, frame in enumerate(frames(*table)):
        frame.to_parquet(folder / f"{k}.parquet", compression=None, use_dictionary=False)


@contextmanager
def folder_of(*table):
    with tempfile.TemporaryDirectory() as folder:
        common.in_new_process(write, Path(folder), *table)  # a child inherits its parent's peak
        yield Path(folder)


def quality(model, seed):
    problem = common.teacher(INPUTS, RANK, seed)
    X, truth = problem.sample(TEST_ROWS, random_state=2 * seed + 1)
    error = common.unexplained(truth, model.predict(pd.DataFrame(X, columns=NAMES)))
    return model.rank_, error, common.distance(model.components_.T, problem.basis)


def in_memory(n, rows_per_file, seed):
    frame, start = pd.concat(frames(n, rows_per_file, seed)), time.process_time()
    model = fewdim.MultiIndexRegressor(random_state=seed, n_jobs=-1)
    with warnings.catch_warnings(action="ignore"):
        _, seconds = common.timed(model.fit, frame[NAMES], frame.y)
    return seconds, time.process_time() - start, None, *quality(model, seed)


def streamed(n, rows_per_file, seed):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))

    with folder_of(n, rows_per_file, seed) as folder:
        words = ["fit", folder, "--target", "y", "--seed", str(seed), "-o", folder / "_model"]
        start = time.perf_counter()
        child = subprocess.Popen([*COMMAND, *words], preexec_fn=cap, stdout=subprocess.DEVNULL)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if child.returncode:
            raise SystemExit(f"The fit of {n:,} rows failed.")
        cost = seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MEGABYTE
        return *cost, *quality(fewdim.load(folder / "_model"), seed)


def rows(sizes, seed):
    def fits():
        n = sizes["memory"]
        yield "in memory", n, *common.in_new_process(in_memory, n, sizes["file"], seed)
        for n in sizes["rows"]:
            yield "streamed", n, *streamed(n, sizes["file"], seed)

    common.print_table(
        "Rows",
        ["Fit", "n", "Seconds", "CPU seconds", "Peak, MB", "Rank", "1 - R²", "Distance"],
        fits(),
        f"A ReLU teacher of rank {RANK} in {INPUTS} inputs with {NOISE:.0%} noise. Errors are "
        f"against its true values. The command has {ADDRESS_SPACE / 1e9} GB of address space.",
    )


@contextmanager
def recorded_passes(before):
    """For each pass: its bytes out and back, those on the loopback interface, and its seconds."""
    passes, map_reduce = [], Parts.map_reduce

    def recorded(parts, function, merge):
        before(passes)
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        result, seconds = common.timed(map_reduce, parts, function, merge)
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
        passes.append((*(len(cloudpickle.dumps(x)) for x in (function, result)), sent, seconds))
        return result

    with mock.patch.object(Parts, "map_reduce", recorded):
        yield passes


def on_cluster(folder, seed, kill):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    def kill_half_way(passes):
        if kill and len(passes) == 3:
            threading.Timer(passes[-1][-1] / 2, os.kill, (pids[0], signal.SIGKILL)).start()

    def usage():
        used = resource.getrusage(resource.RUSAGE_SELF)
        return np.array([used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / MEGABYTE])

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_MEMORY}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
        recorded_passes(kill_half_way) as passes,
    ):
        pids, table = list(client.run(os.getpid).values()), dd.read_parquet(folder)
        model = fewdim.MultiIndexRegressor(random_state=seed)
        _, seconds = common.timed(model.fit, table[NAMES], table.y)
        lost = len(set(pids) - set(client.run(os.getpid).values()))
        workers = np.array(list(client.run(usage).values()))
    cost = seconds, workers[:, 0].sum(), usage()[1], workers[:, 1].max()
    return (lost, *cost, *quality(model, seed)), passes


def cluster(sizes, seed):
    n = sizes["cluster"]
    with folder_of(n, sizes["file"], seed) as folder:
        runs = [common.in_new_process(on_cluster, folder, seed, kill) for kill in (False, True)]
    costs = ["Seconds", "CPU seconds of the last workers", "Client's peak, MB", "Worker's peak, MB"]
    common.print_table(
        "Cluster",
        ["Workers killed", *costs, "Rank", "1 - R²", "Distance"],
        (row for row, _ in runs),
        f"{n:,} rows, which are {4 * n * (INPUTS + 1) / MEGABYTE:,.0f} MB in single precision, on "
        f"two workers of {WORKER_MEMORY / MEGABYTE:,.0f} MB.",
    )
    common.print_table(
        "Passes",
        ["Pass", "Bytes to each worker", "Bytes to the client", "All bytes sent", "Seconds"],
        ((number, *figures) for number, figures in enumerate(runs[0][1], 1)),
        f"Over {-(-n // sizes['file'])} partitions. All bytes are those of the loopback interface, "
        "so they include Dask's own messages and anything else that uses it.",
    )


def main():
    parts = {part.__name__: part for part in (rows, cluster)}
    parser = common.command_line(__doc__, parts)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    common.print_machine("pyarrow", "distributed")
    for part in options.parts:
        parts[part](SMALL if options.small else FULL, options.seed)


if __name__ == "__main__":
    main()
