"""Kill parallel studies at random, and time what a run costs: python benchmarks/runner.py

kills     200 times kill -9, of fewdim or of a Dask worker, with an audit of each study's table
overhead  the CPU time that `fewdim run` adds to a run, with a template and a table of 100 rows

It needs Linux. Studies and workers are forked from this process, which has imported them, and the
cluster listens only on the loopback address.
"""

import argparse
import asyncio
import importlib
import json
import logging
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import chdir, suppress
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import psutil

from fewdim._cli.main import main as fewdim
from fewdim._design.campaign import Campaign

SPACE = "input,lower,upper,kind\na,1,1000000,integer\nb,1,1000000,integer\n"
DECK = "a={{ a }} b={{ b }}\n"
# It reads and writes files of fixed names, and logs its start, its end and any twin of itself.
SIMULATOR = """
. ./deck
exec 9> "$1/$a-$b.lock"
flock -n 9 || echo "twin $a-$b" >> "$1/events"
echo "start $a-$b" >> "$1/events"
printf 'y = %s' $a > result
sleep 0.$((3 + a % 7))
printf '%07d\\n' $b >> result
echo "end $a-$b" >> "$1/events"
"""
STUDY = ["run", "runs.csv", "--space", "space.csv", "--minimize", "y", "--template", "deck"]
PARALLEL, WORKERS, ROWS = 3, 2, 100
# Seconds between two kills. A run takes 0.3 to 0.9, so they fall in every stage of one.
LONGEST_GAP = 0.9


def forked(function, *arguments):
    """The process of a call, which leads its own group and prints to a log."""
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1), os.dup2(log, 2)
        os._exit(function(*arguments) or 0)
    finally:
        os._exit(1)


def serve(kind, *arguments, **options):
    async def until_killed():
        async with kind(
            *arguments, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
        ) as node:
            await node.finished()

    logging.disable(logging.WARNING)
    asyncio.run(until_killed())


def kill(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def prepare(rows):
    Path("space.csv").write_text(SPACE)
    Path("deck").write_text(DECK)
    fewdim(["plan", "space.csv", "-n", str(rows), "-o", "runs.csv"])


def processes_in(folder, spared):
    """The live processes that work in this folder, or below it."""
    found = []
    for process in psutil.process_iter(["cwd", "status"]):
        is_there = (process.info["cwd"] or "").startswith(folder)
        if is_there and process.info["status"] != psutil.STATUS_ZOMBIE:
            found += [process.pid] * (process.pid not in spared)
    return found


def killed_study(n_kills, on_dask, rng):
    """Kill a study `n_kills` times, resume it, interrupt it, let it end, and count its faults."""
    here, rows, servers, options = os.getcwd(), 2 * n_kills + 4 * PARALLEL, [], []
    prepare(rows)
    Path("simulator.sh").write_text(SIMULATOR)
    planned, faults = pd.read_csv("runs.csv"), Counter()

    def worker():
        return forked(lambda: serve(distributed.Worker, address, nthreads=PARALLEL, **scratch))

    def study():
        settings = ["--budget", str(rows), "--parallel", str(PARALLEL), "--results", "result"]
        return forked(fewdim, [*STUDY, *settings, *options, "--", "sh", "simulator.sh", here])

    if on_dask:
        scratch, card = {"local_directory": here}, Path("scheduler.json")
        settings = {"scheduler_file": str(card), "port": 0, "allowed_failures": n_kills}
        servers.append(forked(lambda: serve(distributed.Scheduler, **settings)))
        while not card.exists() or not card.read_text().endswith("}"):
            time.sleep(0.05)
        options = ["--scheduler", address := json.loads(card.read_text())["address"]]
        servers += [worker() for _ in range(WORKERS)]
    try:
        pid = study()
        for _ in range(n_kills):
            time.sleep(rng.uniform(0, LONGEST_GAP))
            if os.waitpid(pid, os.WNOHANG)[0]:
                raise RuntimeError(f"The study ended by itself:\n{Path('log').read_text()}")
            if on_dask and rng.random() < 2 / 3:
                kill(servers.pop(rng.randrange(1, len(servers))))
                servers.append(worker())
                faults["kills of a worker"] += 1
            else:
                kill(pid)
                pid = study()
                faults["kills of fewdim"] += 1
        # The last kill comes just as a run starts, so that the resumed study has it to end.
        starts = Path("events").read_text().count("start")
        while Path("events").read_text().count("start") < starts + 1:
            time.sleep(0.01)
        going = processes_in(f"{here}/runs.csv.runs", ())
        for process in going:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGSTOP)
        kill(pid)
        pid = study()
        time.sleep(2)
        os.kill(pid, signal.SIGINT)
        os.waitpid(pid, 0)
        faults["left behind"] += len(processes_in(here, {os.getpid(), *servers}))
        events = Counter(Path("events").read_text().splitlines())
        known = set(pd.read_csv("runs.csv").dropna(subset="y").pipe(designs))
        os.waitpid(study(), 0)
        faults["left behind"] += len(processes_in(here, {os.getpid(), *servers}))
    finally:
        for server in servers:
            kill(server)
    table, later = pd.read_csv("runs.csv"), Counter(Path("events").read_text().splitlines())
    y = pd.to_numeric(table.y, errors="coerce")
    decks = [Path(folder, "deck").read_text() for folder in table.run_folder]
    faults["runs"] += len(table)
    faults["lost"] += int(y.isna().sum()) + len(set(designs(planned)) - set(designs(table)))
    faults["swapped"] += int((y.notna() & (y != table.a * 10**7 + table.b)).sum())
    faults["swapped"] += sum(
        deck != f"a={a} b={b}\n" for deck, a, b in zip(decks, table.a, table.b, strict=True)
    )
    # Only the runs that Ctrl-C ended may start again.
    faults["repeated"] += sum(n - 1 for event, n in events.items() if event.startswith("start"))
    faults["repeated"] += sum(later[f"start {d}"] - events[f"start {d}"] for d in known)
    faults["repeated"] += len(table) - len(set(designs(table)))
    faults["going twice"] += sum(n for event, n in later.items() if event.startswith("twin"))
    faults["stray folders"] += len(os.listdir("runs.csv.runs")) - len(table)
    return faults


def designs(table):
    return [f"{a}-{b}" for a, b in zip(table.a, table.b, strict=True)]


def kills(total, each=25):
    rng = random.Random(0)
    for title, on_dask, n_kills in ("here", False, total // 2), ("on Dask", True, total // 2):
        counts = Counter()
        for done in range(0, n_kills, each):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                counts.update(killed_study(min(each, n_kills - done), on_dask, rng))
        print(f"{title}: " + ", ".join(f"{name} {n}" for name, n in counts.items()), flush=True)


def overhead(n_runs=30, n_inputs=11):
    """The CPU seconds of a study and all its processes, less those of the bare simulator.

    The table is as wide as the op-amp's, and random designs stand in for the search's.
    """

    def seconds(action):
        before = sum(os.times()[:4])
        action()
        return sum(os.times()[:4]) - before

    def study(budget):
        Campaign.propose = lambda self, history, count: rng.random((count, n_inputs))
        arguments = [*STUDY[:4], "--learn", "y", *STUDY[6:], "--budget", str(budget)]
        return fewdim([*arguments, *(f"--limit={z}<=1" for z in "stuv"), "--", *command])

    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(n_inputs)]
    command = ["sh", "-c", ". ./deck; for name in y s t u v; do echo $name = $x0; done"]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        pd.DataFrame({"input": names, "lower": 0, "upper": 1}).to_csv("space.csv", index=False)
        table = pd.DataFrame(rng.random((ROWS, n_inputs + 5)), columns=[*names, *"ystuv"])
        table.to_csv("runs.csv", index=False)
        Path("deck").write_text("".join(f"{name}={{{{ {name} }}}}\n" for name in names))
        idle = seconds(lambda: os.waitpid(forked(study, ROWS), 0))
        busy = seconds(lambda: os.waitpid(forked(study, ROWS + n_runs), 0))
        assert pd.read_csv("runs.csv").eval("y == x0").sum() == n_runs
        Path("deck").write_text("x0=1")
        bare = seconds(lambda: [subprocess.check_output(command) for _ in range(n_runs)])
    print(f"fewdim adds {(busy - idle - bare) / n_runs:.3f} s of CPU time to a run.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=["kills", "overhead"])
    parser.add_argument("--kills", type=int, default=200)
    arguments = parser.parse_args()
    for module in "_cli.status", "_runner.simulator":  # what a study imports once it has started
        importlib.import_module(f"fewdim.{module}")
    if "kills" in arguments.parts:
        kills(arguments.kills)
    if "overhead" in arguments.parts:
        overhead()
