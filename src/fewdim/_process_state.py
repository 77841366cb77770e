"""Settings of the process that fits in several threads share, and the deaths of its workers."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from threading import Lock, Thread
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

LARGE_BLOCK = 2**24


class SharedContext:
    """A context that the first thread to come enters, and the last to go leaves.

    Were each thread to save and restore a setting, one would save another's change and restore it.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._context, self._stack, self._lock, self._users = context, ExitStack(), Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS to one thread: faster on small matrices, and the same sums on any machine size."""
    # Some builds of BLAS have one limit for the process, and some have one for each thread.
    with _process_limit, _blas().limit(limits=1):
        yield


def limit_this_thread() -> None:
    """Keep BLAS to one thread for good, in a thread that ends with the `one_thread` around it."""
    _blas().limit(limits=1)


@contextmanager
def explaining_killed_workers(advice: str) -> Iterator[None]:
    """Within the block, a task that kills its worker for good is a MemoryError with this advice."""
    try:
        yield
    except Exception as error:
        # Dask is an extra, so its error is known by name.
        if type(error).__name__ not in ("TerminatedWorkerError", "KilledWorker"):
            raise
        raise MemoryError(
            f"A worker was killed, most likely for lack of memory. {advice}"
        ) from None


@contextmanager
def _limit_of_the_process() -> Iterator[None]:
    # A thread that ends at once changes no other thread's own limit. Nor does it keep the sole
    # right to set the process's, which threadpoolctl gives to the first living thread that asks.
    limiter = _blas().limit(limits=None)  # only remembers
    _in_new_thread(partial(_blas().limit, limits=1))
    try:
        yield
    finally:
        _in_new_thread(limiter.restore_original_limits)


def _in_new_thread(function: Callable[[], Any]) -> None:
    thread = Thread(target=function)
    thread.start()
    thread.join()


@cache
def _blas() -> ThreadpoolController:
    # Freeing one large block teaches glibc to keep smaller ones, and not fault in fresh pages for
    # every Gram matrix. That saves a new process a tenth of its time.
    np.empty(LARGE_BLOCK, dtype=np.uint8)
    return ThreadpoolController().select(user_api="blas")


_process_limit = SharedContext(_limit_of_the_process)

#: Restores the warning filters, which any `catch_warnings` in two threads at once may garble.
restored_filters = SharedContext(warnings.catch_warnings)
