"""`fewdim analyze`: how the outputs spread over a space, and which inputs cause it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fewdim import _progress
from fewdim._cli import options, outputs, space_options, terminal
from fewdim._data.tables.options import TableOptions
from fewdim._text.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from fewdim._report.estimates import Estimates

# A model with more outputs than this, such as a curve, must be told which are wanted.
MOST_OUTPUTS = 8


def analyze(
    model: options.ModelFile,
    space: Annotated[
        Path | None, Option("--space", metavar="FILE", help=space_options.SPACE_HELP)
    ] = None,
    samples: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="Samples of the inputs, in place of --space; - for standard input.",
        ),
    ] = None,
    limit: space_options.Limit = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An output to analyse; repeat for several. Default: all."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page with pictures too.")
    ] = None,
    no_noise: Annotated[
        bool, Option("--no-noise", help="Describe the noise-free function, not new observations.")
    ] = False,
    require: space_options.Require = None,
    seed: space_options.Seed = 0,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    na: options.Na = None,
) -> None:
    """Find how outputs spread, and which inputs cause it.

    The inputs follow the space, or the rows of --samples. Prints each output's mean and quantiles,
    and the chances of breaking each --limit and of meeting them all, with 90% ranges. A space also
    gives Sobol indices, or Shapley effects if its inputs are dependent.
    """
    limits = space_options.parse_limits(limit)
    reading = TableOptions.parse(sep, decimal, encoding, header, sheet, na)
    if (source := space or samples) is None or (space and samples):
        raise ValueError("Give either --space or --samples, to say how the inputs vary.")
    if samples and require:
        raise ValueError("--require goes with --space. Leave such rows out of the samples instead.")
    if space and reading != TableOptions():
        raise ValueError("The options for reading a table go with --samples, and not with --space.")
    outputs.check_standard_output([model, source])
    if report is not None:
        outputs.check_output(report, outputs.ANALYSIS, [model, source])

    from fewdim._estimators.load import load
    from fewdim._questions.analysis import AllLimits, Analysis
    from fewdim._report import estimates

    fitted, noise = load(model), not no_noise
    wanted, analyses = _wanted(fitted, target or [], limits), []
    cases, notes = (
        (space_options.read_space(space, require), [])
        if space
        else _samples(fitted, source, reading)
    )
    with terminal.collected_warnings() as warned, terminal.progress_bar("Analysing") as advance:
        for number, (at, ends) in enumerate(wanted.items()):
            with _progress.reporting(advance), _progress.part(number, len(wanted)):
                analyses.append(Analysis.of(fitted, cases, at, ends, seed, noise))
        together = AllLimits.of(fitted, cases, wanted, analyses, seed, noise)
    if as_json:
        result = {
            "outputs": [found.as_object() for found in analyses],
            "reliability": together and together.as_object(),
            "warnings": warned,
        }
        terminal.show(json.dumps(result, allow_nan=False))
    else:
        tables = [table for found in analyses for table in estimates.tables(found)]
        tables += [estimates.limits_table(together)] if together else []
        terminal.show(estimates.HOW_TO_READ, *(line for t in tables for line in ["", *aligned(t)]))
    terminal.note(*notes, *warned)
    if report is not None:
        from fewdim._report.analysis_page import write_analysis

        write_analysis(report, analyses, together, cases, f"{model.name} · {source.name}", warned)
        terminal.note(f"Wrote the report to {report}.")


def _samples(model: Any, path: Path, reading: TableOptions) -> tuple["pd.DataFrame", list[str]]:
    """The table's columns of the model's inputs, found as `fewdim predict` does, and notes."""
    from fewdim._data.tables.opening import open_table
    from fewdim._estimators.base import fitted_model
    from fewdim._text.names import Names

    encoder = fitted_model(model).encoder
    with open_table(path, reading) as table:
        positions, note = encoder.locate(Names(table.names, table.source, table.has_header))
        cells = table.read_observations()
    notes = [table.description(len(cells)), *table.notes, *filter(None, [note])]
    return cells[positions].set_axis(encoder.input_names, axis=1), notes


def _wanted(
    model: Any, targets: list[str], limits: dict[str, tuple[float | None, float | None]]
) -> dict[int, tuple[float | None, ...]]:
    """The places of the outputs to analyse, each with its lower and upper limit."""
    from fewdim._estimators.outputs import output_position
    from fewdim._questions.answers import regressor_of

    count = len(regressor_of(model).encoder.targets)
    places = [output_position(model, name) for name in targets]
    if not places and count <= MOST_OUTPUTS:
        places = list(range(count))
    wanted: dict[int, tuple[float | None, ...]] = dict.fromkeys(places, (None, None))
    for name, (lower, upper) in limits.items():  # one output may be spelled in two ways
        old = wanted.get(at := output_position(model, name), (None, None))
        wanted[at] = tuple(
            tightest((x for x in ends if x is not None), default=None)
            for tightest, ends in ((max, (lower, old[0])), (min, (upper, old[1])))
        )
    if not wanted:
        raise ValueError(f"The model has {counted(count, 'output')}. Choose some with --target.")
    return wanted


def aligned(table: "Estimates") -> Iterator[str]:
    """The lines of a table, with each estimate to the right and its range to the left."""
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width + 1) if at % 2 else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
    if table.footer:
        yield table.footer
