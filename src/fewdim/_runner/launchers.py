"""Launching runs: on this machine, or on a Dask cluster.

A run is known by the folder of its state. That lasts even if the study is killed, so launching a
job again finds the same run and does not repeat it.
"""

import hashlib
import os
import secrets
import socket
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from fewdim._runner import folders
from fewdim._runner.execution import GO_ON, Ending, Execution, Job, halt
from fewdim._runner.supervisor import GRACE, LOOK

# What Dask sets in a worker for its own sake, unless the worker's user has set it.
DASK_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": "65536",
    "PYTHONHASHSEED": "6640",
}

# The tasks that this process, as a Dask worker, is doing.
_TASKS: set[str] = set()


class Launcher(Protocol):
    def launch(self, job: Job) -> None: ...

    def ending(self, job: Job) -> Ending | None:
        """How the run ended, or None while it is going on."""

    def keep(self, states: Collection[Path]) -> None:
        """Let go of every run but these."""

    def stop(self) -> None:
        """End the runs that are going on."""


class LocalLauncher:
    def __init__(self) -> None:
        self._going: dict[Path, Execution] = {}

    def launch(self, job: Job) -> None:
        self._going[job.state] = Execution(job)

    def ending(self, job: Job) -> Ending | None:
        if ending := self._going[job.state].poll():
            del self._going[job.state]
        return ending

    def keep(self, states: Collection[Path]) -> None:
        """Nothing but its state is held for a run."""

    def stop(self) -> None:
        while self._going:
            self._going.popitem()[1].stop()


class DaskLauncher:
    """Each run is a task, which the scheduler holds as a published dataset.

    A task leaves a ticket in the run's state. A worker that finds it shares the study's disk.
    """

    def __init__(self, table: Path, client: Any) -> None:
        where = os.fsencode(f"{socket.gethostname()}:{os.path.realpath(table)}")
        self._client, self._prefix = client, f"fewdim-{hashlib.sha256(where).hexdigest()[:16]}-"
        self._futures: dict[Path, Any] = {}
        self._sends_files = False  # until a worker has asked for them

    def launch(self, job: Job) -> None:
        client, name = self._client, self._prefix + job.state.name
        if name not in client.list_datasets():
            (ticket := job.state / f"fewdim-{secrets.token_hex(8)}").touch()
            if self._sends_files:
                job = replace(job, parcel=job.setup.layout.parcel(job.words, job.setup.origin))
            own = {key: os.environ[key] for key in DASK_VARIABLES if key in os.environ}
            client.datasets[name] = client.submit(_Task(job, ticket, own), key=ticket.name)
        self._futures[job.state] = client.datasets[name]

    def ending(self, job: Job) -> Ending | None:
        if not (future := self._futures[job.state]).done():
            return None
        name = self._prefix + job.state.name
        if future.status == "error":
            self._client.unpublish_dataset(name)
            raise ValueError(f"A Dask worker could not do a run: {future.exception()!r}. {GO_ON}")
        ending: Ending | None = future.result()
        del self._futures[job.state]
        if ending is None:
            self._sends_files = True
            self._client.unpublish_dataset(name)
            self.launch(job)
        elif ending.parcel is not None and job.folder is not None:
            folders.unpack(ending.parcel, job.folder)
        return ending

    def keep(self, states: Collection[Path]) -> None:
        kept = {self._prefix + state.name for state in states}
        for name in map(str, self._client.list_datasets()):
            if name.startswith(self._prefix) and name not in kept:
                self._client.unpublish_dataset(name)

    def stop(self) -> None:
        """The scheduler is asked, as an interrupt may have come before a task was noted here."""
        client, keys = self._client, set()
        ended = {self._prefix + state.name for state, f in self._futures.items() if _has_ended(f)}
        for name in map(str, client.list_datasets()):
            if name.startswith(self._prefix) and name not in ended:
                keys.add((future := client.datasets[name]).key)
                client.unpublish_dataset(name)
                client.cancel([future], force=True)
        deadline = time.monotonic() + 2 * GRACE
        while time.monotonic() < deadline:
            if not any(client.run(_is_doing, keys, on_error="ignore").values()):
                break
            time.sleep(LOOK)


class _Task:
    """One run on a Dask worker. It gives None if the worker needs the job's files sent to it.

    If a worker is lost, Dask gives its task to another. On a shared disk the run goes on, and the
    second task waits for it. Elsewhere nobody could collect it, so it is tethered to its worker.
    """

    def __init__(self, job: Job, ticket: Path, variables: Mapping[str, str]) -> None:
        self.job, self.ticket, self.variables = job, ticket, variables

    def __call__(self) -> Ending | None:
        _TASKS.add(self.ticket.name)
        try:
            if self.ticket.exists():
                return self._execute(self.job, tether=False)
            return None if self.job.parcel is None else self._execute_apart()
        finally:
            _TASKS.discard(self.ticket.name)

    def _execute_apart(self) -> Ending:
        from distributed import get_worker

        # All workers of a machine have their scratch folders in one place.
        state = Path(get_worker().local_directory).parent / self.ticket.name
        state.mkdir(exist_ok=True)
        job, setup = self.job, self.job.setup
        if not setup.origin.is_dir():
            setup = replace(setup, origin=Path.cwd())
        parcel = setup.layout.lacking(job.parcel or {}, setup.origin)
        folder = state / "run" if job.folder or parcel else None
        try:
            here = replace(job, setup=setup, state=state, folder=folder, parcel=parcel)
            ending = self._execute(here, tether=True)
            if folder and job.folder and (setup.keeps_all or ending.outcome.fault):
                return replace(ending, parcel=folders.pack(folder))
            return ending
        finally:
            halt(state)
            folders.remove(state)

    def _execute(self, job: Job, tether: bool) -> Ending:
        from distributed import Reschedule, get_worker

        worker, pause = get_worker(), LOOK / 10
        env = {k: v for k, v in os.environ.items() if DASK_VARIABLES.get(k) != v}
        execution = Execution(job, {**self.variables, **env}, tether)
        while (ending := execution.poll()) is None:
            task = worker.state.tasks.get(self.ticket.name)
            is_cancelled = task is None or task.state == "cancelled"
            if is_cancelled or worker.status.name in ("closing", "closed", "failed"):
                if tether or not self.ticket.exists():
                    execution.stop()
                raise Reschedule
            time.sleep(pause := min(1.2 * pause, LOOK))
        return ending


def _has_ended(future: Any) -> bool:
    return bool(future.status == "finished")


def _is_doing(tasks: set[str]) -> bool:
    return bool(tasks & _TASKS)
