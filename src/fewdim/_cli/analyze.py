"""`fewdim analyze`: how the outputs spread over a space, and which inputs cause it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fewdim import _progress
from fewdim._cli import options, outputs, space_options, terminal
from fewdim._text.wording import counted

if TYPE_CHECKING:
    from fewdim._report.estimates import Estimates

# A model with more outputs than this, such as a curve, must be told which are wanted.
MOST_OUTPUTS = 8


def analyze(
    model: options.ModelFile,
    space: space_options.SpaceFile,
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
) -> None:
    """Find how outputs spread, and which inputs cause it.

    The inputs follow their distributions in the space. Prints each output's mean, quantiles and
    Sobol indices, and the chance that it breaks each --limit, with 90% ranges.
    """
    limits = space_options.parse_limits(limit)
    outputs.check_standard_output([model, space])
    if report is not None:
        outputs.check_output(report, outputs.ANALYSIS, [model, space])

    from fewdim._estimators.load import load
    from fewdim._questions.analysis import Analysis
    from fewdim._report import estimates
    from fewdim._space.space import domain_of

    fitted, laws = load(model), space_options.read_space(space, require)
    wanted, analyses = _wanted(fitted, target or [], limits), []
    with terminal.collected_warnings() as warned, terminal.progress_bar("Analysing") as advance:
        for number, (at, ends) in enumerate(wanted.items()):
            with _progress.reporting(advance), _progress.part(number, len(wanted)):
                analyses.append(Analysis.of(fitted, laws, at, ends, seed, noise=not no_noise))
    if as_json:
        result = {"outputs": [found.as_object() for found in analyses], "warnings": warned}
        terminal.show(json.dumps(result, allow_nan=False))
    else:
        tables = (table for found in analyses for table in estimates.tables(found))
        terminal.show(estimates.HOW_TO_READ, *(line for t in tables for line in ["", *aligned(t)]))
    terminal.note(*warned)
    if report is not None:
        from fewdim._report.analysis_page import write_analysis

        write_analysis(report, analyses, domain_of(laws), f"{model.name} · {space.name}", warned)
        terminal.note(f"Wrote the report to {report}.")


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
