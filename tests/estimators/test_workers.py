"""Parallel work gives the serial result, and leaves the process as it was."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import joblib
import numpy as np
import pytest

from fewdim import MultiIndexClassifier, MultiIndexRegressor, _progress, bootstrap, datasets
from fewdim._fit import workers
from fewdim._fit.fit import TrainingSet
from fewdim._fit.workers import parallel_pool, received, sent_once
from fewdim._solvers.devices import Device
from fewdim._solvers.train import train, train_together

X, y = datasets.planted(4, 1, random_state=0).sample(40, noise=0.05, random_state=0)


def fit(X, y, n_jobs=None):
    return MultiIndexRegressor(effort="quick", n_jobs=n_jobs, random_state=0).fit(X, y)


def mapped(path, array, mode="r"):
    np.save(path, np.ascontiguousarray(array))
    return np.load(path, mmap_mode=mode)


def changed_in_memory(path, array):
    view = mapped(path, np.zeros_like(array), "c")
    view[:] = array
    return view


def replaced_on_disk(path, array):
    view = mapped(path, array)
    path.unlink()
    np.save(path, np.zeros_like(array))
    return view


VIEWS = {
    "transposed": lambda path, a: mapped(path, a.T).T,
    "reversed": lambda path, a: mapped(path, a[::-1])[::-1],
    "reshaped": lambda path, a: mapped(path, a.ravel("F")).reshape(a.shape, order="F"),
    "copy-on-write": changed_in_memory,
    "replaced": replaced_on_disk,
}


@pytest.mark.parametrize("rows", [40, 40_000])  # joblib maps a large array again, in its own file
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_worker_sees_the_values_of_a_mapped_array(tmp_path, view, rows):
    A = np.random.default_rng(0).normal(size=(rows, 4))
    data = TrainingSet(view(tmp_path / "X.npy", A), view(tmp_path / "Y.npy", -A), A[:, 0])
    task = joblib.delayed(lambda shared: (received(shared).X - received(shared).Y).tolist())
    with joblib.parallel_config(backend="loky"), parallel_pool(2) as parallel:
        np.testing.assert_array_equal(parallel([task(sent_once(data))])[0], 2 * A)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_mapped_table_gives_the_serial_model_and_ranges(tmp_path, backend):
    rows, values = VIEWS["transposed"](tmp_path / "X.npy", X), mapped(tmp_path / "y.npy", y[::-1])
    serial = fit(rows, y)
    with joblib.parallel_config(backend=backend):
        model = fit(rows, values[::-1], n_jobs=2)
        ranges = bootstrap(model, rows, values[::-1], n_resamples=2, n_jobs=2, random_state=0)
    np.testing.assert_array_equal(model.predict(X), serial.predict(X))
    assert ranges.angle == bootstrap(serial, rows, y, n_resamples=2, random_state=0).angle


@pytest.mark.parametrize(
    ("kind", "target"), [(MultiIndexRegressor, y), (MultiIndexClassifier, y > np.median(y))]
)
def test_two_threads_give_the_serial_model(monkeypatch, kind, target):
    threads = set()
    monkeypatch.setattr(
        workers, "train", lambda job: threads.add(threading.get_ident()) or train(job)
    )
    model = kind(n_jobs=2, random_state=0).fit(X, target)
    assert len(threads) == 2 and threading.get_ident() not in threads
    serial = kind(random_state=0).fit(X, target)
    np.testing.assert_array_equal(model.rank_scores_, serial.rank_scores_)
    np.testing.assert_array_equal(model.network_.predict(X), serial.network_.predict(X))


def test_ctrl_c_ends_the_threads_in_the_middle_of_their_jobs(monkeypatch):
    both_busy, first, ends = threading.Barrier(2), threading.Lock(), []

    def long_job(job):
        if job.stage.kind != "trained":
            return train(job)
        both_busy.wait(60)
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        long = replace(job, stage=replace(job.stage, steps=500))
        try:
            ends.append(train_together([long], Device()))
        except CancelledError:
            ends.append("cancelled")

    train = workers.train
    monkeypatch.setattr(workers, "train", long_job)
    before, model = set(threading.enumerate()), MultiIndexRegressor(n_jobs=2)
    earlier = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert ends == ["cancelled"] * 2
    assert set(threading.enumerate()) <= before and not hasattr(model, "rank_")


def test_fits_that_overlap_in_threads_leave_the_warning_filters():
    started, first_done = [Event(), Event()], Event()

    def run(k):
        def pause(fraction):  # so that the first to begin is the first to end
            if not started[k].is_set():
                with warnings.catch_warnings(action="ignore"):
                    started[k].set()
                    (first_done if k else started[1]).wait(60)

        if k:
            started[0].wait(60)
        with _progress.reporting(pause):
            fit(X, y)
        first_done.set()

    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run, range(2)))
    assert warnings.filters == before


OVERLAP = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from fewdim._process_state import one_thread

def show():
    print(*{lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"})

with ThreadPoolExecutor(1) as setter:
    setter.submit(threadpool_limits, 3)
first, second = [(ThreadPoolExecutor(1), one_thread()) for _ in range(2)]
for thread, limit in (first, second):
    thread.submit(limit.__enter__).result()
for thread, limit in (first, second):
    thread.submit(show).result()
    thread.submit(limit.__exit__, None, None, None).result()
show()
"""


def test_blas_has_one_thread_until_the_last_of_two_fits_ends():
    # In a process of its own, as the tests hold this one's limit.
    done = subprocess.run([sys.executable, "-c", OVERLAP], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "1", "3"], done.stderr


def test_a_killed_worker_is_one_line_that_says_what_to_try():
    task = joblib.delayed(lambda: os.kill(os.getpid(), signal.SIGKILL))
    with (
        pytest.raises(MemoryError, match=r"^A worker was killed.*fewer workers.*\.$"),
        joblib.parallel_config(backend="loky"),
        parallel_pool(2) as parallel,
    ):
        parallel([task()])
