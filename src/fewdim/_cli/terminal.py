"""What the commands show: results on standard output; notes and progress on standard error."""

import os
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

# Controls, and the marks that reorder a line, would let a user's text redraw the terminal.
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def show(*lines: str) -> None:
    for line in lines:
        _write(line, sys.stdout)


def note(*texts: object) -> None:
    for text in texts:
        _write(f"Note: {text}", sys.stderr)


def status(text: str) -> None:
    _write(text, sys.stderr)


def error(text: object) -> None:
    _write(f"Error: {' '.join(str(text).split())}", sys.stderr)


def _write(line: str, stream: TextIO) -> None:
    """Write one line as plain text, with escapes for whatever the stream cannot show."""
    line = "".join(ascii(sign)[1:-1] if _is_control(sign) else sign for sign in line)
    encoding = stream.encoding or "utf-8"
    try:
        print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # That nobody is reading is no reason to lose the files that are yet to be written.
        _discard(stream)
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "Standard output") from None


def _discard(stream: TextIO) -> None:
    """Drop all that a broken stream holds or is given, so that it does not fail again at exit."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _is_control(sign: str) -> bool:
    return unicodedata.category(sign) == "Cc" or unicodedata.bidirectional(sign) in _REORDERING


@contextmanager
def usable_streams() -> Iterator[None]:
    """Stand in for closed standard streams, so that no output file is given their descriptors."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # the write has failed once already
            _discard(sys.stdout)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """A list that holds the block's distinct warnings once it has ended."""
    texts: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield texts
    texts += dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A function that takes the fraction done, and draws it if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
