"""The formats that a model can be exported in, by suffix.

A format is a row in `FORMATS`, and a module with ``emit(model: Arithmetic, stem: str) -> bytes``,
where `stem` is the file's name without its suffix. It raises ValueError for what it cannot hold.
"""

import re
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from fewdim._data.writing import is_stream, replacing
from fewdim._estimators.base import MultiIndexModel, fitted_model
from fewdim._export.arithmetic import arithmetic
from fewdim._text.wording import listed, quoted

# Enough of a file for any format's `start`.
HEAD_BYTES = 1024


class Format(NamedTuple):
    #: The emitter's module in this package. It is loaded only to write such a file.
    module: str
    #: A pattern that the start of its files matches, so that an export replaces nothing else.
    start: bytes
    #: The optional package that it needs, if any, which is also the name of fewdim's extra.
    needs: str | None = None


FORMATS = {
    ".c": Format("c_source", rb"// A model exported by fewdim "),
    ".fmu": Format("fmu", rb"PK.{28}sources/fewdim_model\.c"),
    ".m": Format("matlab_source", rb"function [^\n]*\n% A model exported by fewdim "),
    ".onnx": Format("onnx_graph", rb"\x08.\x12\x06fewdim", needs="onnx"),
    ".py": Format("python_source", rb'"""A model exported by fewdim '),
    ".xlsx": Format("workbook", rb"PK.{28}docProps/core\.xml<.*>fewdim export</dc:creator>"),
}
EXPORT_START = b"|".join(known.start for known in FORMATS.values())


def export(model: MultiIndexModel, path: str | PathLike[str]) -> None:
    """Write a model's predictions as a file that runs without fewdim.

    The file takes the columns of ``feature_names_in_``, in that order and in their own units. It
    states their ranges, and holds no training row.

    Parameters
    ----------
    model : fitted MultiIndexRegressor or MultiIndexClassifier
    path : str or path
        Its suffix chooses the format: ``.c``, ``.fmu``, ``.m``, ``.onnx``, ``.py`` or ``.xlsx``.
        An earlier export there is replaced once the new one is complete. Any other file is kept,
        with an error.
    """
    path = Path(path)
    chosen = _format_of(path)
    if chosen.needs and find_spec(chosen.needs) is None:
        raise ValueError(f"This format needs: pip install 'fewdim[{chosen.needs}]'")
    if _holds_other_data(path):
        raise ValueError(
            f"{path} exists and is not an export, so it is kept. Choose another name, or delete it "
            "first."
        )
    emitter = import_module(f"{__package__}.{chosen.module}")
    content = emitter.emit(arithmetic(fitted_model(model)), path.stem)
    with replacing(path) as file:
        file.write(content)


def _format_of(path: Path) -> Format:
    """The format that the suffix names. A name without one, such as a pipe's, means ONNX."""
    if (suffix := path.suffix.lower() or ".onnx") not in FORMATS:
        known = listed([*FORMATS], most=len(FORMATS))
        raise ValueError(f"fewdim cannot export to {quoted(path.suffix)}. It writes {known} files.")
    return FORMATS[suffix]


def _holds_other_data(path: Path) -> bool:
    """A table or a script is often named like the model that was made from it."""
    if is_stream(path) or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return bool(head) and not re.match(EXPORT_START, head, re.DOTALL)
