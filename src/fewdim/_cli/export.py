"""`fewdim export`: a model for other programs to run."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from fewdim._cli import options, outputs, terminal
from fewdim._text.wording import named, quoted


def export(
    model: options.ModelFile,
    output: Annotated[
        Path, Option("-o", metavar="FILE.onnx", help="The file to write.", show_default=False)
    ],
) -> None:
    """Write a model as an ONNX graph, to run without fewdim.

    The graph takes rows X of the table's own inputs, and gives the prediction and the indices.
    """
    from fewdim._estimators.base import fitted_model
    from fewdim._estimators.load import load
    from fewdim._export.formats import FORMATS, format_of, write_export

    starts = b"|".join(known.start for known in FORMATS.values())
    kind = outputs.FileKind("a file from fewdim export", starts)
    outputs.check_output(output, kind, [model])
    if (package := format_of(output).needs) and find_spec(package) is None:
        raise ValueError(f"fewdim export needs: pip install 'fewdim[{package}]'")
    fitted = fitted_model(load(model))
    write_export(fitted, output)
    encoder = fitted.encoder
    columns = named(encoder.input_names)
    terminal.note(f"Wrote {output}. The columns of X are {columns}, as listed in its metadata.")
    if encoder.imputer is not None:
        terminal.note("Give NaN for an input that is missing.")
    for column in encoder.inputs:
        if column.levels:
            levels = named(column.labels)
            terminal.note(f"Give {quoted(column.name)} as its position, from 0, among {levels}.")
