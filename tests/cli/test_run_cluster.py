"""`fewdim run --scheduler`, on workers that are processes on loopback."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

STUDY = ["run", "runs.csv", "--space", "space.csv", "--minimize", "y", "--budget", 2]
SIMULATOR = """
echo $$ $PPID $PWD >> "$1/started"
while [ -e "$1/hold" ]; do sleep 0.05; done
echo "y = $(cat deck)$(cat mesh/cells)" > out
echo "omp = ${OMP_NUM_THREADS:-0}" >> out
echo "mkl = ${MKL_NUM_THREADS:-0}" >> out
"""


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OMP", "MKL", "OPENBLAS"):  # Dask sets them in this process too
            patch.setenv(f"{name}_NUM_THREADS", "1")
        with LocalCluster(1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
            yield client


@pytest.fixture(params=["a shared disk", "a disk of its own"])
def study(request, client, run, tmp_path, monkeypatch):
    """A function that runs the study. A worker that finds no ticket takes the disk for its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    monkeypatch.delenv("MKL_NUM_THREADS")
    if is_apart := "own" in request.param:
        touch = Path.touch
        monkeypatch.setattr(Path, "touch", lambda p: p.name.startswith("fewdim-") or touch(p))
    Path("mesh").mkdir()
    files = {"space.csv": "input,lower,upper,kind\nx,1,9,integer\n", "runs.csv": "x,y\n1,\n2,\n"}
    files |= {"deck": "{{ x }}", "mesh/cells": "7", "simulator.sh": SIMULATOR}
    for name, text in files.items():
        Path(name).write_text(text)
    options = ["--template", "deck", "--copy", "mesh", "--results", "out"]
    options += ["--scheduler", client.scheduler.address]

    def run_study():
        return run(*STUDY, *options, "--", "sh", "simulator.sh", tmp_path)

    run_study.is_apart = is_apart
    yield run_study
    Path("hold").unlink(missing_ok=True)


def started():
    return [line.split() for line in Path("started").read_text().splitlines()]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_files_reach_a_worker_and_come_back_with_the_users_thread_limits(study, tmp_path):
    assert study().status == 0
    table = pd.read_csv("runs.csv")
    assert table[["y", "omp", "mkl"]].to_numpy().tolist() == [[17, 6, 0], [27, 6, 0]]
    assert Path(table.run_folder[1], "out").read_text().startswith("y = 27")
    where = Path(started()[0][2])
    assert where.is_relative_to(tmp_path) == where.exists() != study.is_apart


def test_a_lost_worker_never_leaves_a_run_going_twice(study, client):
    Path("hold").touch(), Path("started").touch()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(study)
        try:
            wait_until(started)
            ((first, supervisor, _),) = started()
            lost = psutil.Process(int(supervisor)).ppid()
            os.kill(lost, signal.SIGKILL)
            if study.is_apart:
                wait_until(lambda: len(started()) == 2)
                assert not is_alive(int(first))
            else:  # until the new worker has a supervisor of its own, which waits
                wait_until(lambda: any(p.pid != lost and p.children() for p in _workers()))
        finally:
            Path("hold").unlink()
        assert result.result().status == 0
    assert pd.read_csv("runs.csv").y.tolist() == [17, 27]
    assert len(started()) == 2 + study.is_apart


def _workers():
    return [p for p in psutil.Process().children() if is_alive(p.pid)]
