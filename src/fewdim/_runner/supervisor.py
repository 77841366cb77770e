"""One attempt at a run, from its start to how it ended.

As a script, this outlives a study that is killed. It starts once for each attempt, so it imports
little, and nothing from fewdim. Its argument is a folder, in which these files are the run's state:

order   What to start, as JSON. Removing the file ends the run, from any machine that sees it.
lock    Held for as long as the command may be going on, so that it never goes twice.
leader  The command's process, so that it can be ended even if its supervisor was killed.
ending  The order, with the command's `status` (None after a time-out) or why it is `unstarted`,
        and which of the files that it shares with other runs were `rewritten` meanwhile.
"""

from __future__ import annotations

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ORDER, LOCK, LEADER, ENDING = "order", "lock", "leader", "ending"

# Seconds between two looks at the order and the clock.
LOOK = 0.1
# Seconds in which a run that is asked to end may tidy up, before it is killed.
GRACE = 3.0
# Looks for which a process that the command has left behind may hold its streams open.
LAST_LOOKS = 20
# Seconds of silence after which a tethered run ends. Dask gives up on a worker after 300.
LEASE = 60.0
# Seconds by which the system's time of a process's start may differ from ours.
CLOCK_SLACK = 2.0
PIPE_BYTES, HEAD_BYTES = 2**16, 2**20

# What keeps a new process from the signals of its parent's terminal.
DETACHED: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    DETACHED = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}


@contextmanager
def locked(state: str) -> Iterator[None]:
    """Wait for the run's lock, and hold it. The system lets go however its holder ends."""
    with open(os.path.join(state, LOCK), "ab") as lock:
        if sys.platform == "win32":
            import msvcrt

            while True:
                try:
                    msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK, 1)
                    break
                except OSError as error:
                    if error.errno != errno.EDEADLOCK:  # which says that ten seconds have passed
                        raise
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read(state: str, name: str) -> Any:
    """What a file of the run's state holds, or None if there is no such file."""
    try:
        with open(os.path.join(state, name), "rb") as file:
            return json.load(file)
    except FileNotFoundError:
        return None


def write(state: str, name: str, value: Any) -> None:
    """Write a file of the run's state, whole or not at all."""
    with open(draft := os.path.join(state, f"{name}.{os.getpid()}"), "w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, os.path.join(state, name))


def end_orphan(state: str) -> None:
    """With the lock held: end a command whose supervisor was killed before it."""
    if (leader := read(state, LEADER)) and not read(state, ENDING):
        import psutil

        with suppress(psutil.Error):  # the time tells it from another process with its number
            if abs(psutil.Process(leader["pid"]).create_time() - leader["time"]) < CLOCK_SLACK:
                _end(leader["pid"], GRACE)


def _end(leader: int, grace: float) -> None:
    """End a process that leads its own group, and all that it started."""
    import psutil

    processes = _group(leader)
    with suppress(psutil.Error):
        first = psutil.Process(leader)
        processes |= {first, *first.children(recursive=True)}
    for ask, patience in (psutil.Process.terminate, grace), (psutil.Process.kill, GRACE):
        for process in sorted(processes, key=lambda process: process.pid != leader):
            with suppress(psutil.Error):
                ask(process)
        deadline = time.monotonic() + patience
        while any(map(_is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(LOOK / 10)
    if sys.platform != "win32":  # those that were started meanwhile
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _group(leader: int) -> set[Any]:
    """The live processes of a group, which has them even once their parent has gone."""
    members = set()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, 0)  # most often there are none, and psutil need not be imported
            import psutil

            for pid in psutil.pids():
                with suppress(OSError, psutil.Error):
                    if os.getpgid(pid) == leader:
                        members.add(psutil.Process(pid))
    return set(filter(_is_alive, members))


def _is_alive(process: Any) -> bool:
    import psutil

    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


class _Attempt:
    """Runs an order without a shell, and copies the command's streams from pipes to files.

    If it is `tethered`, it goes on only while its parent keeps writing to its standard input.
    """

    def __init__(self, state: str, order: dict[str, Any], tethered: bool) -> None:
        self.state, self.order, self.tethered = state, order, tethered
        self.heard, self.is_cut_short = time.monotonic(), False
        self.news = threading.Event()  # set when there is no need to wait for the next look
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "is_cut_short", True))
        if tethered:
            _in_background(self._listen)

    def ending(self) -> dict[str, Any] | None:
        """How the command ended, or None if it was no longer wanted."""
        order, start = self.order, time.monotonic() + self.order["pause"]
        while self._is_wanted() and time.monotonic() < start:
            time.sleep(LOOK)
        if not self._is_wanted():
            return None
        write(self.state, LEADER, {})  # from here on, the run's folder is not as it was prepared
        heads = {path: _head(path) for path in order["shared"]}
        try:
            process = subprocess.Popen(
                order["words"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=order["cwd"],
                **DETACHED,
            )
        except OSError as error:
            return {"unstarted": error.strerror}
        has_ended = False
        try:
            write(self.state, LEADER, {"pid": process.pid, "time": time.time()})
            pipes = zip((process.stdout, process.stderr), order["streams"], strict=True)
            copiers = [_in_background(self._copy, pipe, path) for pipe, path in pipes]
            has_ended = self._wait(process)
        finally:
            if not has_ended:  # a tethered run may be about to start on another machine
                _end(process.pid, 0 if self.tethered and self._is_abandoned() else GRACE)
        for _ in range(LAST_LOOKS):
            for copier in copiers:
                copier.join(LOOK / len(copiers))
        status = process.returncode if has_ended else None
        if status:  # a batch system that ends the whole job may reach the command first
            time.sleep(LOOK)
        if self.is_cut_short or not (has_ended or self._is_wanted()):
            return None
        rewritten = [path for path, head in heads.items() if not _head(path).startswith(head)]
        return {"status": status, "rewritten": rewritten}

    def _wait(self, process: subprocess.Popen[bytes]) -> bool:
        """Whether the command ends in time. Whatever it started may be writing a results file."""

        def watch() -> None:
            process.wait()
            self.news.set()

        deadline = time.monotonic() + (self.order["timeout"] or float("inf"))
        _in_background(watch)
        while self._is_wanted() and time.monotonic() < deadline:
            if process.returncode is None:
                self.news.wait(LOOK)
            elif process.returncode == 0 and self.order["results"] and _group(process.pid):
                time.sleep(LOOK)
            else:
                return True
        return False

    def _is_wanted(self) -> bool:
        if self._is_abandoned() or not os.path.exists(os.path.join(self.state, ORDER)):
            self.is_cut_short = True
        return not self.is_cut_short

    def _is_abandoned(self) -> bool:
        return self.tethered and time.monotonic() - self.heard > LEASE

    def _listen(self) -> None:
        while os.read(sys.stdin.fileno(), PIPE_BYTES):
            self.heard = time.monotonic()
        self.heard = -float("inf")
        self.news.set()

    def _copy(self, pipe: Any, path: str) -> None:
        try:
            with open(path, "wb") as file:
                while chunk := os.read(pipe.fileno(), PIPE_BYTES):
                    file.write(chunk)
                    file.flush()
        except OSError:  # a full disk is no fault of the design
            self.is_cut_short = True


def _head(path: str) -> bytes:
    """The start of a file, which stays the same in a log that is only added to."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read(HEAD_BYTES)
    return b""


def _in_background(function: Any, *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _supervise(state: str, packages: str, tethered: str = "") -> None:
    """Carry out the order, unless another supervisor has begun it. Then only wait for that one."""
    sys.path.append(packages)  # where psutil is, as Python starts sooner without site-packages
    with locked(state):
        if (order := read(state, ORDER)) is None or read(state, LEADER) is not None:
            return
        if ending := _Attempt(state, order, bool(tethered)).ending():
            write(state, ENDING, order | ending)


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
