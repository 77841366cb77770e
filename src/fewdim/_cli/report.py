"""`fewdim report`: a model and a table as one HTML page."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fewdim._cli import options, outputs, terminal
from fewdim._data.tables.options import TableOptions

if TYPE_CHECKING:
    from fewdim._questions.bootstrap import Bootstrap
    from fewdim._report.rows import ReportRows


def report(
    model: options.ModelFile,
    table: options.TableFile,
    output: Annotated[
        Path, Option("-o", metavar="FILE.html", help="The file to write.", show_default=False)
    ],
    bootstrap: options.Resamples = None,
    title: options.Title = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    na: options.Na = None,
) -> None:
    """Write a model's findings as one HTML page.

    The table needs the inputs and the target. It may be the training table, or new rows to test
    the model on.
    """
    reading = TableOptions.parse(sep, decimal, encoding, header, sheet, na)
    outputs.check_output(output, outputs.REPORT, [model, table])

    from fewdim._cli.report_rows import read_rows
    from fewdim._data.tables.opening import open_table
    from fewdim._estimators.load import load

    fitted = load(model)
    with open_table(table, reading) as cells:
        rows = replace(read_rows(cells, fitted), title=title)
    terminal.note(*cells.notes)
    write_report(output, rows, resampled(rows, bootstrap))
    terminal.note(f"Wrote the report to {output}.")


def resampled(rows: "ReportRows", count: int | None) -> "Bootstrap | None":
    """The bootstrap that `--bootstrap` asks for, with the seed and the cores of the fit."""
    if count is None:
        return None
    from fewdim._progress import reporting
    from fewdim._questions.bootstrap import bootstrap
    from fewdim._report.rows import COVERAGE

    model = rows.model
    with (
        terminal.collected_warnings() as warned,
        terminal.progress_bar("Resampling") as advance,
        reporting(advance),
    ):
        ranges = bootstrap(
            model,
            rows.X,
            rows.y,
            n_resamples=count,
            coverage=COVERAGE,
            n_jobs=model.n_jobs,
            random_state=model.random_state or 0,
            sample_weight=rows.weights,
            groups=rows.clusters if rows.dates else rows.groups,  # X has no dates to find them by
            gradients=rows.gradients,
        )
    terminal.note(*warned, *["Use --bootstrap with fewdim fit instead."] * bool(rows.lacking))
    return ranges


def write_report(path: Path, rows: "ReportRows", ranges: "Bootstrap | None") -> None:
    from fewdim._report.page import write_page
    from fewdim._report.report import render

    with terminal.collected_warnings() as warned:
        write_page(path, render(rows, ranges))
    terminal.note(*warned)
