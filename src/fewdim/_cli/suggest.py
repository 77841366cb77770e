"""`fewdim suggest`: the inputs to try next."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from fewdim._cli import options, outputs, space_options, terminal
from fewdim._data.tables.options import TableOptions


def suggest(
    model: options.ModelFile,
    maximize: Annotated[bool, Option("--maximize", help="Seek the greatest prediction.")] = False,
    minimize: Annotated[bool, Option("--minimize", help="Seek the least prediction.")] = False,
    value: Annotated[float | None, Option(metavar="Y", help="Seek this prediction.")] = None,
    target: Annotated[
        str | None,
        Option(metavar="NAME", help="Which of several targets, or which class's probability."),
    ] = None,
    bounds: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table input,lower,upper, or a space file. Default: the training ranges.",
        ),
    ] = None,
    require: space_options.Require = None,
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many equal designs.")] = 1,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    na: options.Na = None,
) -> None:
    """Suggest inputs that meet a goal, as CSV.

    Each row has its prediction, and bounds that hold about 90% of true values near the training
    rows. This is the model's best guess, and a loop on it proposes the same design again. To
    search for the best design run by run, use fewdim next or fewdim run.
    """
    reading = TableOptions.parse(sep, decimal, encoding, header, sheet, na)
    if maximize + minimize + (value is not None) != 1:
        raise ValueError("Give exactly one of --maximize, --minimize and --value.")
    if value is not None and not math.isfinite(value):
        raise ValueError(f"--value must be a finite number, but is {value}.")
    if require and bounds is None:
        raise ValueError("--require needs a space file under --bounds.")
    outputs.check_standard_output([model, bounds])
    extreme: Literal["min", "max"] = "max" if maximize else "min"

    from fewdim._cli.suggestions import COLUMNS, as_frame, cautions, is_space, read_bounds
    from fewdim._data.results import write_csv
    from fewdim._data.tables.opening import open_table
    from fewdim._design.suggestions.suggest import suggest as find
    from fewdim._estimators.load import load

    fitted = load(model)
    limits: Any = None
    notes: list[str] = []
    if bounds is not None:
        # A row of words holds a category fixed.
        with open_table(bounds, replace(reading, units=False, names=COLUMNS)) as table:
            if require or is_space(table):
                limits = space_options.read_space(bounds, require)
            else:
                limits, notes = read_bounds(table, fitted), table.notes
    goal = extreme if value is None else value
    with terminal.collected_warnings() as warned:
        found = find(fitted, goal, bounds=limits, n=n, output=target, random_state=0)
    write_csv([as_frame(found, fitted, target)], None)
    terminal.note(*notes, *warned, *cautions(found, fitted, target))
