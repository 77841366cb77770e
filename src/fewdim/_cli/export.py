"""`fewdim export`: a model for other programs to run."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from fewdim._cli import options, terminal
from fewdim._files.atomic import check_output, replacing
from fewdim._tables.wording import named


def export(
    model: options.ModelFile,
    output: Annotated[
        Path, Option("-o", metavar="FILE.onnx", help="The file to write.", show_default=False)
    ],
) -> None:
    """Write a model as an ONNX graph, to run without fewdim.

    The graph takes rows X of float64, and gives the prediction and the indices.
    """
    check_output(output, [model])
    if find_spec("onnx") is None:
        raise ValueError("fewdim export needs: pip install 'fewdim[onnx]'")

    from fewdim._columns.models import encoding_of
    from fewdim._files.models import load
    from fewdim._tools.onnx_graph import onnx_model

    fitted = load(model)
    graph = onnx_model(fitted)
    with replacing(output) as file:
        file.write(graph.SerializeToString())
    encoding = encoding_of(fitted)
    columns = named(encoding.encoded_names)
    terminal.note(f"Wrote {output}. The columns of X are {columns}, as listed in its metadata.")
    if any(column.log or column.categories for column in encoding.inputs):
        terminal.note(
            "X is encoded: log(a) is the natural logarithm of a, and a=b is 1 where a is b and "
            "0 elsewhere. The prediction is in the table's own units."
        )
