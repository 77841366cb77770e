"""Where jobs run: on joblib's workers, or together on a PyTorch device."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from fewdim._solvers.devices import TorchDevice
from fewdim._solvers.layers import Layers
from fewdim._solvers.problem import Sample, Table
from fewdim._solvers.train import Job, train, train_together

#: Runs jobs on one table, and gives their results in order.
Workers: TypeAlias = Callable[[list[Job]], list[Layers]]


@contextmanager
def hired(n_jobs: int | None, device: str, table: Table) -> Iterator[Workers]:
    """Workers that are sent `table` once. Jobs on any other table, too large to send, run here."""
    with one_thread():
        if device != "cpu":
            yield partial(train_together, device=TorchDevice(device))
            return
        with Parallel(n_jobs) as parallel:
            shared = sent_once(table)

            def run(jobs: list[Job]) -> list[Layers]:
                if jobs[0].sample.table is not table:
                    return list(map(train, jobs))
                return list(parallel(delayed(_train)(shared, _Parcel(job)) for job in jobs))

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


class _Parcel:
    """A job without its table."""

    def __init__(self, job: Job) -> None:
        self.rows, self.weights = job.sample.rows, job.sample.weights
        self.stage, self.seed = job.stage, job.seed
        self.start = job.start and replace(job.start)  # a copy has no cached products to send


def _train(table: Any, parcel: _Parcel) -> Layers:
    sample = Sample(received(table), parcel.rows, parcel.weights)
    with one_thread():
        return replace(train(Job(parcel.stage, parcel.start, sample, parcel.seed)))


def _same(data: Any) -> Any:
    return data


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
