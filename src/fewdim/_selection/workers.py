"""Where the stages of training run: here, or on joblib's workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from fewdim._solvers.layers import Layers
from fewdim._solvers.problem import Sample
from fewdim._solvers.train import Stage, train


@dataclass(frozen=True)
class Job:
    stage: Stage
    start: Layers | None
    sample: Sample
    seed: tuple[int, ...]


class Workers:
    def __init__(self, parallel: Parallel) -> None:
        self._parallel = parallel

    def run(self, jobs: list[Job]) -> list[Layers]:
        return list(self._parallel(delayed(_run)(job) for job in jobs))


@contextmanager
def hired(n_jobs: int | None, device: str = "cpu") -> Iterator[Workers]:
    with Parallel(n_jobs) as parallel, one_thread():
        yield Workers(parallel)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS to one thread: faster on small matrices, and the same sums on any machine size."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def _run(job: Job) -> Layers:
    with one_thread():
        return train(job.stage, job.start, job.sample, job.seed)
