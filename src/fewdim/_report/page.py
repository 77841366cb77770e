"""Putting the report together."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path, PurePath

import jinja2

from fewdim._data.writing import replacing
from fewdim._estimators.base import fitted_model
from fewdim._questions.replicates import Bootstrap
from fewdim._report import tables, trust
from fewdim._report.backend import load_matplotlib
from fewdim._report.products import is_power_law, products
from fewdim._report.residuals import residuals
from fewdim._report.rows import ReportRows
from fewdim._report.verdict import Verdict
from fewdim._report.words import figure, score_text
from fewdim._report.wrong_classes import WrongClasses
from fewdim._text.wording import counted

# Controls, marks that reorder a line, and halves of characters, which UTF-8 cannot hold.
_UNSHOWN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# The folders in the note on a table's size. A page is sent to others, so it names only the file.
_FOLDERS = re.compile(r"^(Read \S+ rows? and \S+ columns? from ).*[/\\](?=.+ \()")


def write_page(path: Path, rows: ReportRows, ranges: Bootstrap | None = None) -> None:
    page = render(rows, ranges)
    with replacing(path) as file:
        file.write(page.encode())


def template(name: str) -> jinja2.Template:
    """A page in which a user's text stays text."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("fewdim._report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: _UNSHOWN.sub("\ufffd", value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template(name)


def render(rows: ReportRows, ranges: Bootstrap | None = None) -> str:
    """The report on `rows.model`, as one HTML document."""
    load_matplotlib()
    from fewdim._report import curve_pictures, effect_pictures, error_pictures, pictures
    from fewdim._report.drawing import Picture

    model, encoder = rows.model, fitted_model(rows.model).encoder
    errors = residuals(rows)
    rows, verdict = errors.rows, Verdict(model, rows.curves)
    first, whole = tables.directions(rows, ranges)
    notes = _without_folders(fitted_model(model).notes)
    inputs, shape = [], []
    predictions: list[Picture] = []
    if model.rank_:
        inputs = [pictures.of_shares(rows)]
        for curve in rows.curves[: pictures.PICTURED_CURVES]:
            inputs += curve_pictures.of_inputs(curve, rows)
            predictions += curve_pictures.of_predictions(curve, errors)
        inputs += effect_pictures.of_effects(rows)
        predictions += error_pictures.of_predictions(errors)
        shape = [*pictures.of_shape(rows), *pictures.of_directions(model, ranges)]
    pictured = len(pictures.pictured_outputs(rows))
    pictured += sum(len(curve.outputs) for curve in rows.curves[: pictures.PICTURED_CURVES])
    return template("report.html").render(
        model=model,
        verdict=verdict,
        source=PurePath(rows.source).name,
        size=f"{counted(len(rows.X), 'row')}, {counted(len(encoder.inputs), 'input')}",
        tiles=list(_tiles(verdict)),
        title=rows.title,
        leading=" ".join(rows.shares.sentences()) if verdict.found or verdict.odds_only else "",
        inputs=inputs,
        how_to_read=" ".join(effect_pictures.how_to_read(rows)),
        shape=shape,
        rank=list(pictures.of_rank(model, ranges)),
        predictions=predictions,
        errors=(WrongClasses(errors) if verdict.classes else errors) if model.rank_ else None,
        unpictured=len(encoder.targets) - pictured if model.rank_ else 0,
        failure=trust.failure(rows, verdict.measure),
        accuracy=[trust.on_this_table(rows, verdict.measure), *trust.intervals(rows)],
        stability=[] if ranges is None else list(trust.stability(rows, ranges)),
        ranges=ranges,
        outputs=tables.outputs(rows) if len(encoder.targets) > 1 else [],
        first=first,
        whole=whole,
        products=products(model),
        is_power_law=is_power_law(model),
        logs=any(column.log for column in encoder.inputs),
        categories=any(column.levels for column in encoder.inputs),
        flags=bool(encoder.flagged),
        fit_notes=notes,
        table_notes=[note for note in _without_folders(rows.notes) if note not in notes],
        settings=", ".join(
            f"{name} {figure(value) if isinstance(value, float) else value}"
            for name, value in model.best_params_.items()
        ),
        version=version("fewdim"),
    )


def _without_folders(notes: tuple[str, ...]) -> list[str]:
    return [_FOLDERS.sub(r"\1", note) for note in notes]


def _tiles(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """Held-out scores, and whose each is."""
    rank = verdict.rank
    for k in range(1, min(rank, 3)):
        yield score_text(verdict.scores[k]), counted(k, "direction")
    yield score_text(verdict.score), f"{counted(rank, 'direction')} (kept)"
    yield score_text(verdict.linear), f"a {verdict.plain} fit"
