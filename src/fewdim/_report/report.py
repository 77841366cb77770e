"""The report on a model and a table."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from numpy.typing import ArrayLike

from fewdim._data.columns.dates import date_columns, orders
from fewdim._data.encoding.frames import column_names
from fewdim._estimators.base import MultiIndexModel, fitted_model, of_table
from fewdim._estimators.inputs import input_values
from fewdim._estimators.outputs import checked_targets, class_numbers
from fewdim._questions.bootstrap import Bootstrap
from fewdim._report import tables, what_if
from fewdim._report.page import filled, load_matplotlib, write_page
from fewdim._report.products import is_power_law, logarithms_taken, products
from fewdim._report.residuals import WrongClasses, residuals
from fewdim._report.rows import ReportRows
from fewdim._report.verdict import Verdict, failure, intervals, on_this_table, stability
from fewdim._report.words import cheap_runs, figure, score_text
from fewdim._text.wording import counted, without_folders


def report(
    model: MultiIndexModel,
    X: Any,
    y: ArrayLike,
    path: str | PathLike[str],
    *,
    title: str | None = None,
) -> None:
    """Write what a model found as one HTML page, which needs no network.

    Parameters
    ----------
    model : fitted MultiIndexRegressor or MultiIndexClassifier
    X, y
        The training rows, or new rows to test the model on, as `fit` takes them. The page says
        which they are. A frame's columns are matched by name, or lend their names to targets
        that have none.
    path : str or path
        An earlier file there is replaced only once the page is complete.
    title : str, optional
        A heading for the page, above its verdict.
    """
    fitted = fitted_model(model)
    encoder = fitted.encoder
    values = checked_targets(model, y, len(input_values(model, encoder, X)))
    if fitted.classes is not None:
        values = fitted.classes[class_numbers(model, values, len(values))]
    names, given = encoder.target_names, column_names(y)
    is_unnamed = not (encoder.by_name or encoder.has_target_names)
    if is_unnamed and given and encoder.target_places(y) is None:
        names = [new or old for new, old in zip(given, names, strict=True)]
    inputs, dates = encoder.select(X), orders(X, date_columns(X, encoder.input_names))
    rows = ReportRows(of_table(model, names), inputs, values, source="", title=title, dates=dates)
    write_page(Path(path), render(rows))


def render(rows: ReportRows, ranges: Bootstrap | None = None) -> str:
    """The report on `rows.model`, as one HTML document."""
    load_matplotlib()
    from fewdim._report import curve_pictures, pictures
    from fewdim._report.drawing import Picture

    model, encoder = rows.model, rows.fitted.encoder
    errors = residuals(rows)
    rows, verdict = errors.rows, Verdict(model, rows.curves)
    first, whole = tables.directions(rows, ranges)
    notes = without_folders(fitted_model(model).notes)
    inputs, shape = [], []
    predictions: list[Picture] = []
    if model.rank_:
        inputs = [pictures.of_shares(rows)]
        for curve in rows.curves[: pictures.PICTURED_CURVES]:
            inputs += curve_pictures.of_inputs(curve, rows)
            predictions += curve_pictures.of_predictions(curve, errors)
        inputs += pictures.of_effects(rows)
        predictions += pictures.of_predictions(errors)
        shape = [*pictures.of_shape(rows), *pictures.of_directions(model, ranges)]
    pictured = len(pictures.pictured_outputs(rows))
    pictured += sum(len(curve.outputs) for curve in rows.curves[: pictures.PICTURED_CURVES])
    part = what_if.WhatIf.of([rows]) if model.rank_ else None
    return filled(
        "report.html",
        is_scripted=bool(part),
        model=model,
        verdict=verdict,
        source=PurePath(rows.source).name,
        size=f"{counted(len(rows.X), 'row')}, {counted(len(encoder.inputs), 'input')}",
        tiles=list(_tiles(verdict)),
        title=rows.title,
        leading=" ".join(rows.shares.sentences()) if verdict.found or verdict.odds_only else "",
        part=part,
        part_notes=part and what_if.notes(rows, part),
        inputs=inputs,
        how_to_read=" ".join(pictures.how_to_read(rows)),
        shape=shape,
        rank=list(pictures.of_rank(model, ranges)),
        predictions=predictions,
        errors=(WrongClasses(errors) if verdict.classes else errors) if model.rank_ else None,
        unpictured=len(encoder.targets) - pictured if model.rank_ else 0,
        failure=failure(rows, verdict.measure),
        accuracy=[on_this_table(rows, verdict.measure), *intervals(rows)],
        stability=[] if ranges is None else list(stability(rows, ranges)),
        ranges=ranges,
        outputs=tables.outputs(rows) if len(encoder.targets) > 1 else [],
        first=first,
        whole=whole,
        preamble=[*cheap_runs(model), *logarithms_taken(model)],
        products=products(model),
        is_power_law=is_power_law(model),
        logs=any(column.log for column in encoder.inputs),
        categories=any(column.levels for column in encoder.inputs),
        flags=bool(encoder.flagged),
        fit_notes=notes,
        table_notes=[note for note in without_folders(rows.notes) if note not in notes],
        settings=", ".join(
            f"{name} {figure(value) if isinstance(value, float) else value}"
            for name, value in model.best_params_.items()
        ),
    )


def _tiles(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """Held-out scores, and whose each is."""
    rank = verdict.rank
    for k in range(1, min(rank, 3)):
        yield score_text(verdict.scores[k]), counted(k, "direction")
    yield score_text(verdict.score), f"{counted(rank, 'direction')} (kept)"
    yield score_text(verdict.linear), f"a {verdict.plain} fit"
