"""`fewdim fit`: from a table to a model."""

import json
import os
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fewdim._cli import options, outputs, terminal
from fewdim._cli.cheap import CheapTable, check_apart, naming
from fewdim._cli.cluster import running_on, workers_can_read
from fewdim._cli.report import resampled, write_report
from fewdim._data.tables.options import TableOptions

if TYPE_CHECKING:
    import pandas as pd

    from fewdim._data.columns.large import Resources
    from fewdim._data.columns.roles import ColumnRequest
    from fewdim._data.columns.training import Training
    from fewdim._math.arrays import Array

# The largest seed that numpy's RandomState takes.
MAX_SEED = 2**32 - 1


class Effort(StrEnum):
    quick = "quick"
    normal = "normal"
    thorough = "thorough"


class Loss(StrEnum):
    squared_error = "squared_error"
    huber = "huber"
    poisson = "poisson"


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


def fit(
    table: options.TableFile,
    target: Annotated[
        list[str],
        Option(
            metavar="COL", help="The output, or several: A,B, 't*' or t1:t99.", show_default=False
        ),
    ],
    inputs: Annotated[
        list[str] | None, Option(metavar="A,B", help="The inputs. Default: the other columns.")
    ] = None,
    space: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fit on this space's inputs, without failed or pending runs."),
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")] = None,
    log: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns to fit as logarithms, or none. Default: auto, chosen."),
    ] = None,
    categorical: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Inputs whose numbers stand for categories, as text does."),
    ] = None,
    weights: Annotated[str | None, Option(metavar="COL", help="How much each row counts.")] = None,
    groups: Annotated[
        str | None, Option(metavar="COL", help="Rows of one group are held out together.")
    ] = None,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Leave out rows that lack a value.")
    ] = False,
    impute: Annotated[
        bool, Option("--impute", help="Estimate a missing input from the others in its row.")
    ] = False,
    classify: Annotated[
        bool, Option("--classify", help="The target holds classes. Implied if it is all text.")
    ] = False,
    loss: Annotated[
        Loss, Option(help="huber resists outliers in the target; poisson is for counts.")
    ] = Loss.squared_error,
    gradients: Annotated[
        Path | None,
        Option(metavar="FILE", help="The target's slope along each input, in the table's rows."),
    ] = None,
    low_fidelity: CheapTable = None,
    rank: Annotated[
        int | None, Option(metavar="N", min=0, help="The number of directions. Default: chosen.")
    ] = None,
    depth: Annotated[
        int | None, Option(metavar="L", min=2, help="The network's layers. Default: chosen.")
    ] = None,
    effort: Annotated[Effort, Option(help="How wide the search is.")] = Effort.normal,
    seed: Annotated[
        int, Option(metavar="N", min=0, max=MAX_SEED, help="The same seed gives the same model.")
    ] = 0,
    jobs: Annotated[
        int, Option(metavar="N", help="Cores to use. Default: all.", show_default=False)
    ] = -1,
    device: Annotated[Device, Option(help="cuda trains on a GPU.")] = Device.cpu,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None,
    output: Annotated[
        Path | None, Option("-o", metavar="MODEL", help="Save the model to this file.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the findings, with pictures, here.")
    ] = None,
    bootstrap: options.Resamples = None,
    title: options.Title = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    na: options.Na = None,
) -> None:
    """Find the directions that a table's target depends on.

    A column is a name or, failing that, a number counted from 0. In a list of columns, a pattern
    such as 't*' or a range such as t001:t199 stands for many.
    """
    reading = TableOptions.parse(sep, decimal, encoding, header, sheet, na)
    if jobs == 0:
        raise ValueError("--jobs must not be 0. Leave it out to use all cores.")
    if bootstrap is not None and report is None:
        raise ValueError("--bootstrap shows its ranges in the report, so add --report FILE.html.")
    if title is not None and report is None:
        raise ValueError("--title heads the report, so add --report FILE.html.")
    if output and report and os.path.realpath(output) == os.path.realpath(report):
        raise ValueError(f"-o and --report both name {report}. Give each its own file.")
    if low_fidelity is not None:
        _check_cheap_options(bootstrap, depth, loss, classify)
        check_apart(low_fidelity, table)
    outputs.check_standard_output([table, gradients, space, low_fidelity])
    for path, kind in ((output, outputs.MODEL), (report, outputs.REPORT)):
        if path is not None:
            outputs.check_output(path, kind, [table, gradients, space, low_fidelity])

    from fewdim._data.columns.roles import ColumnRequest

    request = ColumnRequest(
        targets=target,
        inputs=inputs or (),
        drop=drop or (),
        log=log or (),
        categorical=categorical or (),
        weights=weights,
        groups=groups,
        drop_missing=drop_missing,
        impute=impute,
        classify=classify,
        space={} if space is None else _inputs_of(space),
    )
    with running_on(scheduler):
        from fewdim._data.columns.large import Resources

        resources = Resources(seed, jobs, partial(workers_can_read, table) if scheduler else None)
        training, slopes, notes = _read(table, request, gradients, reading, resources)
        cheap = {}
        if low_fidelity is not None:
            _check_cheap_options(bootstrap, depth, loss, training.classify)
            cheap["low_fidelity"] = _read_cheap(low_fidelity, training, reading, notes)

        from fewdim._estimators.classifier import MultiIndexClassifier
        from fewdim._estimators.regressor import MultiIndexRegressor
        from fewdim._progress import reporting

        model = (MultiIndexClassifier if training.classify else MultiIndexRegressor)(
            rank="auto" if rank is None else rank,
            depth="auto" if depth is None else depth,
            effort=effort.value,
            random_state=seed,
            n_jobs=jobs,
            device=device.value,
            **training.arguments,
        )
        if loss != Loss.squared_error:
            if training.classify:
                raise ValueError(f"--loss {loss} is for numbers, but the target holds classes.")
            model.set_params(loss=loss.value)
        with (
            terminal.collected_warnings() as warned,
            terminal.progress_bar("Fitting") as advance,
            reporting(advance),
            naming(low_fidelity),
        ):
            X, y = training.dated_X, training.named_y
            model.fit(X, y, training.weights, groups=training.groups, gradients=slopes, **cheap)
    findings = [finding.message for finding in model.diagnostics_]
    warned = [text for text in warned if text.split() not in map(str.split, findings)]

    from fewdim._cli.report_rows import training_rows
    from fewdim._cli.summary import as_lines, as_object
    from fewdim._estimators.base import fitted_model, of_table

    terminal.note(*notes, *fitted_model(model).notes, *warned)
    notes = [training.description, *notes, *warned]
    model = of_table(model, training.targets, notes, training.numbered)
    if output is not None:
        model.save(output)
    rows = training_rows(model, training, slopes, str(table), title)
    if as_json:
        terminal.note(training.description)
        terminal.show(json.dumps(as_object(model, training.n_rows), allow_nan=False))
    else:
        saved = f"Saved the model to {output}." if output else "Add -o FILE to save the model."
        terminal.show(training.description, *as_lines(rows, len(training.X)), "", saved)
    terminal.note(*findings)  # after the result, which they qualify
    if report is not None:  # last, so that Ctrl-C in a long bootstrap does not cost the model
        with running_on(scheduler if bootstrap else None):
            write_report(report, rows, resampled(rows, bootstrap))
        terminal.note(f"Wrote the report to {report}.")


def _check_cheap_options(
    bootstrap: int | None, depth: int | None, loss: Loss, classify: bool
) -> None:
    if bootstrap is not None:
        from fewdim._questions.bootstrap import NO_BOOTSTRAP

        raise ValueError(f"{NO_BOOTSTRAP} Leave out --bootstrap or --low-fidelity.")
    if depth is not None or loss is Loss.poisson:
        option = "--loss poisson" if depth is None else "--depth"
        raise ValueError(f"--low-fidelity cannot be used with {option}. Leave out one of them.")
    if classify:
        raise ValueError("--low-fidelity is for numbers, but the target holds classes.")


def _read_cheap(
    path: Path, training: "Training", reading: TableOptions, notes: list[str]
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """The cheap runs' inputs and outputs. The notes on reading them are added to `notes`."""
    from fewdim._data.columns.cheap import read_cheap

    inputs = {name: name in training.categories for name in training.X}
    reading = replace(reading, any_sheet=True)  # --sheet is first of all the costly table's
    X, Y, more = read_cheap(path, reading, inputs, training.targets)
    notes += more
    return X, Y


def _inputs_of(path: Path) -> dict[str, bool]:
    """The inputs that vary in a space file, and for each whether it is a choice."""
    from fewdim._space.space import Space, domain_of

    return {item.name: item.kind == "choice" for item in domain_of(Space.read(path)).free}


def _read(
    path: Path,
    request: "ColumnRequest",
    gradients: Path | None,
    reading: TableOptions,
    resources: "Resources",
) -> tuple["Training", "Array | None", list[str]]:
    """The rows to fit, their gradients if there are any, and the notes on reading both."""
    from fewdim._data.columns.large import prepare_any
    from fewdim._data.columns.training import prepare, read_gradients
    from fewdim._data.tables.opening import open_table
    from fewdim._progress import reporting

    with open_table(path, reading) as table:
        if gradients is None:
            with terminal.progress_bar("Reading") as advance, reporting(advance):
                return prepare_any(table, request, resources), None, table.notes
        training = prepare(table, request)  # gradients are held in memory, so their rows are too
    with open_table(gradients, reading) as slopes:
        G = read_gradients(slopes, training)
    return training, G, table.notes + [f"{slopes.name}: {note}" for note in slopes.notes]
