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


@contextmanager
def part(number: int, count: int) -> Iterator[None]:
    """This block is one of `count` equal parts of the whole, counted from 0."""
    outer = _listener.get()
    with reporting(None if outer is None else lambda done: outer((number + done) / count)):
        yield


def report(fraction: float) -> None:
    if (callback := _listener.get()) is not None:
        callback(fraction)
