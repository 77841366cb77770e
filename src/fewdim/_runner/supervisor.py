"""One run of a command, from its start to how it ended.

As a script, this outlives a study that is killed, and leaves the run's ending in a file for the
next. It starts once for each run, so it imports little, and nothing from fewdim.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, Any

# The end of each stream that is kept. The last line of results may hold whole curves.
KEPT_OUTPUT, KEPT_ERRORS = 2**22, 2**16
# Seconds in which a run that is asked to end may tidy up, before it is killed.
GRACE = 3.0

# The process of each run that is going on here, by the run's key.
_RUNNING: dict[str, int] = {}


def execute(key: str, words: list[str], timeout: float | None, folder: str) -> dict[str, Any]:
    """Run a command without a shell. The result has `status`, `out` and `err`, or `unstarted`.

    The status is None after a time-out. The streams go to files, which a process that the command
    leaves behind cannot hold open against us as it could a pipe.
    """
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder if os.path.isdir(folder) else None,
                start_new_session=True,
            )
        except OSError as error:
            return {"unstarted": error.strerror}
        try:
            _RUNNING[key] = process.pid
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _RUNNING.pop(key, None)
            if process.returncode is None:
                end([process.pid])
                process.poll()
        return {"status": status, "out": _tail(out, KEPT_OUTPUT), "err": _tail(err, KEPT_ERRORS)}


def end_runs(keys: list[str]) -> None:
    """End those of these runs that `execute` has going in this process."""
    end([pid for pid in map(_RUNNING.get, keys) if pid])


def end(leaders: list[int]) -> None:
    """End processes that lead their own groups, and all that they started."""
    import psutil

    processes = []
    for pid in leaders:
        with suppress(psutil.Error):
            processes += [leader := psutil.Process(pid), *leader.children(recursive=True)]
    for ask in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.Error):
                ask(process)
        processes = psutil.wait_procs(processes, GRACE * (ask is psutil.Process.terminate))[1]
    if sys.platform != "win32":  # those whose parent has gone are still in the group
        for pid in leaders:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
    return file.read().decode(errors="replace")


def _supervise(path: str, timeout: str, *words: str) -> None:
    """Leave the run's ending at `path`. If a killed study's supervisor is at it, wait for that."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with open(f"{path}.lock", "w") as lock:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network disks have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(path):
            ending = execute(path, list(words), json.loads(timeout), ".")
            with open(draft := f"{path}.{os.getpid()}", "w") as file:
                json.dump(ending, file)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
