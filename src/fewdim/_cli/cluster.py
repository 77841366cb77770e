"""Sending a command's parallel work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

# A scheduler that is up answers in well under a second, even across a campus.
CONNECT_SECONDS = 5.0


@contextmanager
def running_on(scheduler: str | None) -> Iterator[None]:
    """Within the block, joblib's tasks run on the cluster at `scheduler`, if there is one."""
    if scheduler is None:
        yield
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
    with client, joblib.parallel_config(backend="dask"):
        yield
