"""The formats that a model can be exported in, by suffix.

A format is a module with ``emit(model: Arithmetic) -> bytes``, and a row in `FORMATS`.
"""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from fewdim._data.writing import replacing
from fewdim._export.arithmetic import arithmetic
from fewdim._model.fitted import FittedModel
from fewdim._text.wording import listed, quoted


class Format(NamedTuple):
    #: The emitter's module in this package. It is loaded only to write such a file.
    module: str
    #: A pattern that the start of its files matches, so that an export replaces nothing else.
    start: bytes
    #: The optional package that it needs, if any, which is also the name of fewdim's extra.
    needs: str | None = None


FORMATS = {".onnx": Format("onnx_graph", rb"\x08.\x12\x06fewdim", needs="onnx")}


def format_of(path: Path) -> Format:
    """The format that the suffix names. A name without one, such as a pipe's, means ONNX."""
    if (suffix := path.suffix.lower() or ".onnx") not in FORMATS:
        raise ValueError(
            f"fewdim cannot export to {quoted(path.suffix)}. It writes {listed([*FORMATS])} files."
        )
    return FORMATS[suffix]


def write_export(fitted: FittedModel, path: Path) -> None:
    content = import_module(f"{__package__}.{format_of(path).module}").emit(arithmetic(fitted))
    with replacing(path) as file:
        file.write(content)
