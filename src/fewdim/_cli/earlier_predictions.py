"""Telling what `fewdim predict` wrote from any other text, so that only the first is replaced."""

from collections.abc import Sequence
from pathlib import Path

from fewdim._data.writing import is_as_written


def holds_predictions(path: Path, targets: Sequence[str], classes: bool) -> bool:
    return is_as_written(path)
