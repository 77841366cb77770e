"""What the commands that take --low-fidelity share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

CheapTable = Annotated[
    Path | None,
    Option(metavar="TABLE", help="Runs of a cheaper model of the same inputs, to learn from."),
]


def check_apart(cheap: Path, costly: Path) -> None:
    is_same = os.path.realpath(cheap) == os.path.realpath(costly)
    with suppress(OSError):  # a study's table may not exist yet
        is_same |= cheap.samefile(costly)
    if is_same:
        raise ValueError(
            f"--low-fidelity {cheap} is the same file as the costly runs, {costly}. Give the cheap "
            "model's own table."
        )


@contextmanager
def naming(cheap: Path | None) -> Iterator[None]:
    """Put the file's name before a message about the cheap runs."""
    from fewdim._estimators.cheap_rows import CheapRunsError

    try:
        yield
    except CheapRunsError as error:
        raise ValueError(f"{cheap}: {error}") from None
