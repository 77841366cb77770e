"""Fits on a real Dask cluster of two worker processes, on loopback."""

import json
import os
import signal
from contextlib import suppress

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from fewdim import MultiIndexRegressor, _progress, bootstrap, datasets
from fewdim._cli.cluster import running_on
from fewdim._cli.main import main
from fewdim._data.streaming import sizes
from fewdim._data.streaming.parts import Parts
from fewdim._fit.workers import parallel_pool

TEACHER = datasets.planted(6, 2, random_state=0)
X, y = TEACHER.sample(60, noise=0.05, random_state=0)


def fit():
    return MultiIndexRegressor(effort="quick", random_state=0).fit(X, y)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"allowed_failures": 1}
    cluster = LocalCluster(n_workers=2, **options)
    with Client(cluster) as client:
        yield client
        # Dask may never close a cluster that is still replacing a killed worker. But it does not
        # replace one that was killed as it started.
        with suppress(TimeoutError):
            client.wait_for_workers(2, timeout=20)
            client.run(os.getpid)
    with suppress(TimeoutError):
        cluster.close(timeout=30)


def tasks_done(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_fit_and_its_bootstrap_give_the_local_result(client):
    local, before = fit(), tasks_done(client)
    with joblib.parallel_config(backend="dask"):
        remote = fit()
        ranges = bootstrap(remote, X, y, n_resamples=4, random_state=0)
    assert (np.array(tasks_done(client)) > before).all()
    np.testing.assert_array_equal(remote.predict(X), local.predict(X))
    assert ranges.angle == bootstrap(local, X, y, n_resamples=4, random_state=0).angle


def test_the_command_line_uses_the_scheduler(client, tmp_path, capsys, monkeypatch):
    TEACHER.write_csv(tmp_path / "runs.csv", 60, noise=0.05, random_state=0)
    before = sum(tasks_done(client))
    words = ["fit", str(tmp_path / "runs.csv"), "--target", "y", "--effort", "quick", "--json"]
    monkeypatch.setattr("sys.argv", ["fewdim", *words, "--scheduler", client.scheduler.address])
    main()
    assert sum(tasks_done(client)) > before
    assert json.loads(capsys.readouterr().out)["cv_score"] == pytest.approx(fit().cv_score_)


@pytest.mark.filterwarnings("ignore:Port .* is already in use")
def test_the_command_line_waits_for_workers_and_says_so(capsys):
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with (
        LocalCluster(n_workers=0, protocol="tcp", threads_per_worker=2, **options) as queue,
        running_on(queue.scheduler_address),
    ):
        assert "Waiting for a worker" in capsys.readouterr().err
        assert joblib.parallel.get_active_backend()[0].wait_for_workers_timeout > 24 * 3600
        queue.scale(1)
        assert joblib.effective_n_jobs() == 2


def test_a_fit_outlives_the_worker_that_holds_its_data(client):
    pids, ended = client.run(os.getpid), []

    def end_a_worker(fraction):
        if not ended:
            held = client.has_what()
            ended.append(next(w for w in pids if any("_same" in str(key) for key in held[w])))
            os.kill(pids[ended[0]], signal.SIGKILL)

    with joblib.parallel_config(backend="dask"), _progress.reporting(end_a_worker):
        remote = fit()
    assert ended[0] not in client.scheduler_info()["workers"]
    np.testing.assert_array_equal(remote.predict(X), fit().predict(X))


def test_a_streamed_fit_outlives_a_worker_and_its_table_stays_on_the_cluster(
    client, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(sizes, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(sizes, "LARGE_NUMBERS", 0)
    monkeypatch.setattr(sizes, "PIECE_CELLS", 1)
    rows, values = TEACHER.sample(3000, noise=0.05, random_state=0)
    frame = pd.DataFrame(rows).add_prefix("x").assign(y=values)
    for k in range(10):
        frame[k::10].to_parquet(tmp_path / f"{k}.parquet")
    words = ["fit", str(tmp_path), "--target", "y", "--effort", "quick", "--json"]
    assert main(words) == 0
    local, map_reduce, passes = capsys.readouterr(), Parts.map_reduce, []

    def end_a_worker_at_the_third(parts, *functions):
        passes.append(parts.on_dask)
        if len(passes) == 3:
            os.kill(pids[0], signal.SIGKILL)
        return map_reduce(parts, *functions)

    client.wait_for_workers(2, timeout=120)
    pids = list(client.run(os.getpid).values())
    monkeypatch.setattr(Parts, "map_reduce", end_a_worker_at_the_third)
    assert main([*words, "--scheduler", client.scheduler.address]) == 0
    assert len(passes) > 3 and all(passes)
    here, there = (json.loads(out)["loadings"] for out in (local.out, capsys.readouterr().out))
    np.testing.assert_allclose(there, here, atol=1e-4)


def test_a_task_that_kills_every_worker_it_meets_is_one_line(client):
    with (
        pytest.raises(MemoryError, match="A worker was killed"),
        joblib.parallel_config(backend="dask"),
        parallel_pool(2) as parallel,
    ):
        parallel([joblib.delayed(lambda: os.kill(os.getpid(), signal.SIGKILL))()])
