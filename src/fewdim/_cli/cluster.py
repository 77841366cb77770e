"""Sending a command's parallel work to a Dask cluster."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from fewdim._cli import terminal

# A scheduler that is up answers in well under a second, even across a campus.
CONNECT_SECONDS = 5.0
# Workers may be in a batch queue, so this is as good as no limit.
WORKER_SECONDS = 365 * 24 * 3600


@contextmanager
def running_on(scheduler: str | None) -> Iterator[Any]:
    """The client of the cluster at `scheduler`, or None. Within the block, joblib uses it."""
    if scheduler is None:
        yield None
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs: pip install 'fewdim[dask]'") from None
    if not scheduler.strip():  # Dask would start a cluster of its own
        raise ValueError("--scheduler needs an address, such as tcp://HOST:8786.")
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, RuntimeError):
        raise ValueError(
            f"No Dask scheduler answers at {scheduler}. Check that it is running, and that the "
            "address has the form tcp://HOST:PORT."
        ) from None
    with (
        _unlogged(),
        client,
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=WORKER_SECONDS),
    ):
        if not client.nthreads():  # type: ignore[no-untyped-call]
            terminal.note(f"Waiting for a worker to join {scheduler}. Ctrl-C gives up.")
        try:
            yield client
        except CancelledError:
            raise ValueError(
                f"The Dask scheduler at {scheduler} stopped, or cancelled the work."
            ) from None


def workers_can_read(path: Path) -> bool:
    """Within `running_on`: whether every worker finds the same files at `path` as this machine."""
    from distributed import get_client

    client, path = get_client(), path.absolute()
    client.wait_for_workers(1)
    return set(client.run(_listing, path).values()) == {_listing(path)}


def _listing(path: Path) -> str:
    """A digest of the names and sizes of the files there."""
    files = sorted(file for file in (path, *path.rglob("*")) if os.path.isfile(file))
    return sha256(repr([(str(file), file.stat().st_size) for file in files]).encode()).hexdigest()


@contextmanager
def _unlogged() -> Iterator[None]:
    """Dask logs a traceback of each failure, which the command names in one line."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
