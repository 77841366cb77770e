"""Launching runs: on this machine, or on a Dask cluster.

A run is known by a key. Its ending is kept until it is forgotten, even if the study is killed, so
launching a key again finds the same run and does not repeat it.
"""

import hashlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from fewdim._data.writing import beside
from fewdim._runner import supervisor

Ending = dict[str, Any]

_GO_ON = "The same command goes on from here."


class Launcher(Protocol):
    def launch(self, key: str, words: list[str], timeout: float | None) -> None: ...

    def ending(self, key: str) -> Ending | None:
        """What `supervisor.execute` gave, or None while the run is going on."""

    def keep(self, keys: Collection[str]) -> None:
        """Forget every run but these."""

    def stop(self, keys: Collection[str]) -> None:
        """End those of these runs that are going on, as if they had never been started."""


class LocalLauncher:
    """Each run has a supervisor process, which leaves its ending in a folder beside the table."""

    def __init__(self, table: Path) -> None:
        self._folder = beside(table, "running")
        self._supervisors: dict[str, subprocess.Popen[bytes]] = {}

    def launch(self, key: str, words: list[str], timeout: float | None) -> None:
        self._folder.mkdir(exist_ok=True)
        script = [sys.executable, "-P", supervisor.__file__]
        self._supervisors[key] = subprocess.Popen(
            [*script, str(self._folder / key), json.dumps(timeout), *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def ending(self, key: str) -> Ending | None:
        if self._supervisors[key].poll() is None:
            return None
        del self._supervisors[key]
        try:
            return dict(json.loads((self._folder / key).read_bytes()))
        except FileNotFoundError:
            raise ValueError(
                f"A run was ended from outside, or the disk is full. {_GO_ON}"
            ) from None

    def keep(self, keys: Collection[str]) -> None:
        for file in self._folder.glob("*"):
            if file.name.partition(".")[0] not in keys:
                file.unlink(missing_ok=True)
        if not self._supervisors:  # one that has just started has no file there yet
            with suppress(OSError):  # it is not empty, or not there
                self._folder.rmdir()

    def stop(self, keys: Collection[str]) -> None:
        going = [p for key, p in self._supervisors.items() if key in keys and p.poll() is None]
        supervisor.end([process.pid for process in going])
        for process in going:
            process.poll()


class DaskLauncher:
    """Each run is a task, which the scheduler holds as a published dataset."""

    def __init__(self, table: Path, client: Any) -> None:
        where = os.fsencode(f"{socket.gethostname()}:{os.path.realpath(table)}")
        self._client, self._prefix = client, f"fewdim-{hashlib.sha256(where).hexdigest()[:16]}-"
        self._futures: dict[str, Any] = {}

    def launch(self, key: str, words: list[str], timeout: float | None) -> None:
        client, name = self._client, self._prefix + key
        if name not in client.list_datasets():
            arguments = key, words, timeout, os.getcwd()
            client.datasets[name] = client.submit(supervisor.execute, *arguments, key=name)
        self._futures[key] = client.datasets[name]

    def ending(self, key: str) -> Ending | None:
        if not (future := self._futures[key]).done():
            return None
        if future.status == "error":
            self._client.unpublish_dataset(self._prefix + key)
            raise ValueError(f"A Dask worker could not do a run: {future.exception()!r}. {_GO_ON}")
        return dict(self._futures.pop(key).result())

    def keep(self, keys: Collection[str]) -> None:
        for name in map(str, self._client.list_datasets()):
            if name.startswith(self._prefix) and name.removeprefix(self._prefix) not in keys:
                self._client.unpublish_dataset(name)

    def stop(self, keys: Collection[str]) -> None:
        going = {key: f for key, f in self._futures.items() if key in keys and not f.done()}
        for key in going:
            self._client.unpublish_dataset(self._prefix + key)
        self._client.cancel(list(going.values()), force=True)
        self._client.run(supervisor.end_runs, list(going), on_error="ignore")
