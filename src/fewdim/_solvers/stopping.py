"""How a solver in another thread learns that nobody waits for it, as after Ctrl-C."""

from concurrent.futures import CancelledError
from contextvars import ContextVar
from threading import Event

_stop: ContextVar[Event | None] = ContextVar("stop", default=None)


def stop_on(event: Event) -> None:
    """End this thread's training once `event` is set."""
    _stop.set(event)


def check_stop() -> None:
    """A solver calls this at each step that it takes in Python."""
    if (event := _stop.get()) is not None and event.is_set():
        raise CancelledError
