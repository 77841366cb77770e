"""Where jobs run: on joblib's workers, or together on a PyTorch device."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from fewdim._solvers.devices import TorchDevice
from fewdim._solvers.problem import Dataset, Sample
from fewdim._solvers.result import SolverResult
from fewdim._solvers.train import Job, train, train_together

LARGE_BLOCK = 2**24

#: Runs jobs on one dataset, and gives their results in order.
Workers: TypeAlias = Callable[[list[Job]], list[SolverResult]]


@contextmanager
def worker_pool(n_jobs: int | None, device: str, dataset: Dataset) -> Iterator[Workers]:
    """Workers that are sent `dataset` once. Jobs on any other, too large to send, run here."""
    with one_thread():
        if device != "cpu":
            yield partial(train_together, device=TorchDevice(device))
            return
        with Parallel(n_jobs, batch_size=1) as parallel:
            shared = sent_once(dataset)

            def run(jobs: list[Job]) -> list[SolverResult]:
                if jobs[0].sample.dataset is not dataset:
                    return list(map(train, jobs))
                # Jobs are short, so each worker gets one task. Neighbours are folds of one stage,
                # so assigning them in turn evens the load.
                n_workers = min(max(effective_n_jobs(n_jobs), 1), len(jobs))
                batches = [JobBatch(jobs[k::n_workers]) for k in range(n_workers)]
                results = parallel(delayed(_train)(shared, batch) for batch in batches)
                return [results[k % n_workers][k // n_workers] for k in range(len(jobs))]

            yield run


def sent_once(data: Any) -> Any:
    """What to pass to joblib's tasks in place of `data`.

    On a Dask cluster it is a future. The data goes as a task, which the scheduler keeps, and not
    by `scatter`, whose only copy may be lost with a worker.
    """
    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return data
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_same, data), pure=False)


def received(shared: Any) -> Any:
    """The data behind `sent_once`. Dask fetches it, but joblib bypasses a cluster of one core."""
    return shared.result() if hasattr(shared, "result") else shared


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS to one thread: faster on small matrices, and the same sums on any machine size."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


class JobBatch:
    """Jobs without their dataset. Layers travel as copies, which have no cached products."""

    def __init__(self, jobs: list[Job]) -> None:
        self._parts = [
            (job.stage, job.start and replace(job.start), job.seed, job.config) for job in jobs
        ]
        self._samples = [(job.sample.rows, job.sample.weights) for job in jobs]

    def jobs(self, dataset: Dataset) -> list[Job]:
        return [
            Job(stage, start, Sample(dataset, *sample), seed, config)
            for (stage, start, seed, config), sample in zip(self._parts, self._samples, strict=True)
        ]


def _train(shared: Any, batch: JobBatch) -> list[SolverResult]:
    with one_thread():
        results = [train(job) for job in batch.jobs(received(shared))]
    return [replace(result, layers=replace(result.layers)) for result in results]


def _same(data: Any) -> Any:
    return data


@cache
def _controller() -> ThreadpoolController:
    # Freeing one large block teaches glibc to keep smaller ones, and not fault in fresh pages for
    # every Gram matrix. That saves a new process a tenth of its time.
    np.empty(LARGE_BLOCK, dtype=np.uint8)
    return ThreadpoolController()
