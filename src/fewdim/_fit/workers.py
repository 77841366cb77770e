"""Where jobs run: in threads, on the joblib backend that the user chose, or on a PyTorch device."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from threading import Event, Thread, current_thread
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from fewdim._math.arrays import Array
from fewdim._process_state import explaining_killed_workers, limit_this_thread, one_thread
from fewdim._solvers.devices import TorchDevice
from fewdim._solvers.layers import SolverResult
from fewdim._solvers.problem import Dataset, Sample
from fewdim._solvers.stopping import stop_on
from fewdim._solvers.train import Job, train, train_together

#: Runs jobs on one dataset, and gives their results in order.
Workers: TypeAlias = Callable[[list[Job]], list[SolverResult]]


@contextmanager
def worker_pool(n_jobs: int | None, device: str, dataset: Dataset) -> Iterator[Workers]:
    """Workers for jobs that are mostly on `dataset`. Use it inside `one_thread`."""
    n_workers = max(effective_n_jobs(n_jobs), 1)
    if device != "cpu":
        yield partial(train_together, device=TorchDevice(device))
    elif getattr(get_active_backend(prefer="threads")[0], "uses_threads", False):
        with _threads(n_workers) as workers:
            yield workers
    else:
        with parallel_pool(n_jobs) as parallel:
            yield partial(_in_batches, parallel, n_workers, dataset, sent_once(dataset))


@contextmanager
def _threads(n_workers: int) -> Iterator[Workers]:
    # joblib's own threads are polled every 10 ms, which is longer than most rounds of jobs.
    if n_workers == 1:
        yield lambda jobs: list(map(train, jobs))
        return
    ended = Event()
    started: list[Thread] = []

    def start_thread() -> None:
        started.append(current_thread())
        limit_this_thread()
        stop_on(ended)

    pool = ThreadPoolExecutor(n_workers, initializer=start_thread)

    def run(jobs: list[Job]) -> list[SolverResult]:
        # One step on a large table is too long for Ctrl-C to wait for in another thread.
        long = len(jobs[0].sample) > jobs[0].config.max_train_rows
        if long:
            return list(map(train, jobs))
        # Random features are the longest job, so they start first.
        order = sorted(range(len(jobs)), key=lambda k: jobs[k].stage.kind != "random features")
        futures = {k: pool.submit(train, jobs[k]) for k in order}
        return [futures[k].result() for k in range(len(jobs))]

    try:
        yield run
    finally:
        ended.set()
        pool.shutdown(cancel_futures=True)
        # The pool does not wait for a thread that it was still starting when Ctrl-C came.
        for thread in started:
            thread.join()


def _in_batches(
    parallel: Callable[[Iterable[Any]], list[Any]],
    n_workers: int,
    dataset: Dataset,
    shared: Any,
    jobs: list[Job],
) -> list[SolverResult]:
    """Run jobs on workers that have `dataset`. Jobs on any other, too large to send, run here."""
    if jobs[0].sample.dataset is not dataset:
        return list(map(train, jobs))
    # Jobs are short, so each worker gets one task. Neighbours are folds of one stage, so assigning
    # them in turn evens the load.
    count = min(n_workers, len(jobs))
    results = parallel(delayed(_train)(shared, JobBatch(jobs[k::count])) for k in range(count))
    return [results[k % count][k // count] for k in range(len(jobs))]


@contextmanager
def parallel_pool(n_jobs: int | None) -> Iterator[Callable[[Iterable[Any]], list[Any]]]:
    """Runs `delayed` tasks on joblib's backend. One that kills its worker is a MemoryError."""
    backend = get_active_backend()[0]
    advice = (
        "Use fewer workers (n_jobs, or --jobs), give each more memory, or fit fewer rows or inputs."
    )
    with explaining_killed_workers(advice):
        if hasattr(backend, "client"):
            yield partial(_on_dask, backend)
        else:
            with Parallel(n_jobs, batch_size=1) as parallel:
                yield parallel


def _on_dask(backend: Any, tasks: Iterable[Any]) -> list[Any]:
    # joblib itself would wait for ever on a task that Dask has given up.
    submit = partial(backend.client.submit, pure=False, **backend.submit_kwargs)
    futures = [submit(function, *args, **kwargs) for function, args, kwargs in tasks]
    with backend.retrieval_context():
        return list(backend.client.gather(futures))


def sent_once(data: Any) -> Any:
    """What to pass to joblib's tasks in place of `data`.

    On a Dask cluster it is a future. The data goes as a task, which the scheduler keeps, and not
    by `scatter`, whose only copy may be lost with a worker.
    """
    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return Parcel(data)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_same, data), pure=False)


def received(shared: Any) -> Any:
    """The data behind `sent_once`, in a task."""
    return shared.data if isinstance(shared, Parcel) else shared


class Parcel:
    """A dataclass of arrays, which other processes receive by value and threads as it is.

    joblib would send a memory-mapped array as its file's name. A worker then reads a transposed or
    reversed view in the wrong order, misses changes made in memory, or finds the file gone.
    """

    def __init__(self, data: Any) -> None:
        arrays = {field.name: getattr(data, field.name) for field in fields(data)}
        views = {name: _anonymous(a) for name, a in arrays.items() if isinstance(a, np.ndarray)}
        self.data, self._by_value = data, replace(data, **views)

    def __reduce__(self) -> tuple[Any, ...]:
        return _same, (self._by_value,)


def _anonymous(array: Array) -> Array:
    """A view that keeps `array` alive, and whose chain of bases does not lead to a file."""
    return np.asarray(SimpleNamespace(__array_interface__=array.__array_interface__, owner=array))


class JobBatch:
    """Jobs without their dataset."""

    def __init__(self, jobs: list[Job]) -> None:
        self._parts = [(job.stage, job.start, job.seed, job.config) for job in jobs]
        self._samples = [(job.sample.rows, job.sample.weights, job.sample.gated) for job in jobs]

    def jobs(self, dataset: Dataset) -> list[Job]:
        return [
            Job(stage, start, Sample(dataset, *sample), seed, config)
            for (stage, start, seed, config), sample in zip(self._parts, self._samples, strict=True)
        ]


def _train(shared: Any, batch: JobBatch) -> list[SolverResult]:
    with one_thread():
        return [train(job) for job in batch.jobs(received(shared))]


def _same(data: Any) -> Any:
    return data
