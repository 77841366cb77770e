"""`fewdim export`: a model for other programs to run."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fewdim._cli import options, outputs, terminal
from fewdim._text.wording import named, quoted


def export(
    model: options.ModelFile,
    output: Annotated[
        Path,
        Option(
            "-o",
            metavar="FILE",
            help="The file to write: .xlsx, .c, .py, .m, .fmu or .onnx.",
            show_default=False,
        ),
    ],
) -> None:
    """Write a model as a workbook, source code, an FMU or ONNX, to run without fewdim.

    The suffix chooses the format. Each takes the table's own inputs, and states their ranges.
    """
    from fewdim._estimators.base import fitted_model
    from fewdim._estimators.load import load
    from fewdim._export import formats

    kind = outputs.FileKind("a file from fewdim export", formats.EXPORT_START)
    outputs.check_output(output, kind, [model])
    with terminal.collected_warnings() as warned:
        formats.export(loaded := load(model), output)
    terminal.note(*warned)
    if output.suffix.lower() == ".xlsx":  # which takes labels and empty cells, and says so itself
        terminal.note(f"Wrote {output}. Enter the inputs on its first sheet.")
        return
    encoder = fitted_model(loaded).encoder
    terminal.note(f"Wrote {output}. It lists its inputs, which are {named(encoder.input_names)}.")
    if encoder.imputer is not None:
        terminal.note("Give NaN for an input that is missing.")
    for column in encoder.inputs:
        if column.levels:
            levels = named(column.labels)
            terminal.note(f"Give {quoted(column.name)} as its position, from 0, among {levels}.")
