"""How a long computation tells its caller how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


@contextmanager
def reporting(callback: Callable[[float], None] | None) -> Iterator[None]:
    """Within this block, `callback` receives the fraction done. None silences an outer one."""
    token = _listener.set(callback)
    try:
        yield
    finally:
        _listener.reset(token)


def report(fraction: float) -> None:
    if (callback := _listener.get()) is not None:
        callback(fraction)
