"""`fewdim predict`: a model's answers for the rows of a table."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fewdim._cli import options, outputs, terminal
from fewdim._data.tables.options import TableOptions


def predict(
    model: options.ModelFile,
    table: options.TableFile,
    output: Annotated[
        Path | None, Option("-o", metavar="OUT.csv", help="Write here, not to standard output.")
    ] = None,
    indices: Annotated[
        bool, Option("--indices", help="Add each row's place along each direction.")
    ] = False,
    interval: Annotated[
        float | None,
        Option(metavar="P", help="Add bounds that hold this share of true values, such as 0.9."),
    ] = None,
    std: Annotated[
        bool, Option("--std", help="Add the standard deviation of a new observation.")
    ] = False,
    flag_extrapolation: Annotated[
        bool,
        Option("--flag-extrapolation", help="Add whether the row is unlike the training rows."),
    ] = False,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Give an incomplete row an empty result.")
    ] = False,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    na: options.Na = None,
) -> None:
    """Predict each row of a table, as CSV.

    Columns are matched by name, in any order; others are ignored.
    """
    reading = TableOptions.parse(sep, decimal, encoding, header, sheet, na)
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"--interval must lie between 0 and 1, such as 0.9, but is {interval:g}.")
    if output is None:
        outputs.check_standard_output([model, table])
    else:
        outputs.check_output(output, outputs.CSV, [model, table])

    from fewdim._cli.predictions import Extras, Predictions, holds_predictions
    from fewdim._data.results import write_csv
    from fewdim._data.tables.opening import open_table
    from fewdim._estimators.load import load

    predictions = Predictions(
        load(model), Extras(interval, std, flag_extrapolation, indices), skip_missing
    )
    if output is not None and outputs.holds_data(output):
        targets = [column.name for column in predictions.encoder.targets]
        if not holds_predictions(output, targets, predictions.fitted.classes is not None):
            raise outputs.kept(output, f"{outputs.CSV.name} from this model")
    with terminal.collected_warnings() as warned, open_table(table, reading) as rows:
        write_csv(predictions.blocks(rows), output)
    terminal.note(*rows.notes, *warned)
