"""Putting the report together."""

import math
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import jinja2
import numpy as np

from fewdim._columns.models import encoding_of
from fewdim._report import pictures, tables
from fewdim._report.findings import Findings
from fewdim._report.rows import Rows
from fewdim._report.words import figure, score_text
from fewdim._tables.wording import counted, listed
from fewdim._tools.bootstrap import Bootstrap

# The share that every range and interval in the report holds.
COVERAGE = 0.9

# Past this angle in degrees, a subspace is too loose to be read input by input.
LOOSE_ANGLE = 30

# Controls, marks that reorder a line, and halves of characters, which UTF-8 cannot hold.
_UNSHOWN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render(rows: Rows, ranges: Bootstrap | None = None) -> str:
    """The report on `rows.model`, as one HTML document."""
    model, findings, seen = rows.model, Findings(rows.model), rows.seen
    encoding = encoding_of(model)
    kind = {1.0: "training rows", 0.0: "new rows"}.get(seen, "rows of this table")
    first, whole = tables.directions(model, ranges)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("fewdim._report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: _UNSHOWN.sub("\ufffd", value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template("report.html").render(
        model=model,
        findings=findings,
        source=PurePath(rows.source).name,
        size=f"{counted(len(rows.X), 'row')}, {counted(len(encoding.inputs), 'input')}",
        tiles=list(_tiles(findings)),
        shape=list(pictures.of_shape(rows, kind)),
        inputs=list(pictures.of_inputs(model, ranges)),
        rank=list(pictures.of_rank(model, ranges)),
        predictions=list(pictures.of_predictions(rows, kind)) if model.rank_ else [],
        unpictured=max(len(encoding.targets) - pictures.PICTURED_OUTPUTS, 0),
        accuracy=[_on_this_table(rows, seen, findings.measure), *_intervals(model)],
        stability=[] if ranges is None else list(_stability(model, ranges, seen)),
        ranges=ranges,
        outputs=tables.outputs(model),
        first=first,
        whole=whole,
        logs=any(column.log for column in encoding.inputs),
        categories=any(column.categories for column in encoding.inputs),
        fit_notes=encoding.notes,
        table_notes=[note for note in rows.notes if note not in encoding.notes],
        settings=", ".join(
            f"{name} {figure(value) if isinstance(value, float) else value}"
            for name, value in model.best_params_.items()
        ),
        version=version("fewdim"),
    )


def _tiles(findings: Findings) -> Iterator[tuple[str, str]]:
    """Held-out scores, and whose each is."""
    rank = findings.rank
    for k in range(1, min(rank, 3)):
        yield score_text(findings.scores[k]), counted(k, "direction")
    yield score_text(findings.score), f"{counted(rank, 'direction')} (kept)"
    yield score_text(findings.linear), "a linear fit"


def _on_this_table(rows: Rows, seen: float, measure: str) -> str:
    score = rows.score()
    value = "undefined, as the target does not vary" if math.isnan(score) else score_text(score)
    held_out = f"The held-out {measure} from the fit is {score_text(rows.model.cv_score_)}"
    if seen == 1:
        return (
            f"The model was fitted on these rows, so they flatter it: its training {measure} is "
            f"{value}. {held_out}, and is the one to go by."
        )
    if seen == 0:
        return (
            f"These rows are new to the model, so they are a fair test: its {measure} on them is "
            f"{value}. {held_out}."
        )
    share = (
        "Some of these rows may be" if math.isnan(seen) else f"About {seen:.0%} of these rows are"
    )
    return (
        f"{share} training rows, which flatter the model. Its {measure} on the whole table is "
        f"{value}. {held_out}."
    )


def _intervals(model: Any) -> Iterator[str]:
    if hasattr(model, "classes_"):
        return
    halves = model._fit.error_bound(COVERAGE)
    if not np.isfinite(halves).all():
        yield f"The rows were too few to bound {COVERAGE:.0%} of the errors."
        return
    targets = encoding_of(model).targets
    widths = [
        f"a factor of {figure(math.exp(half), math.expm1(half))}"
        if column.log
        else f"±{figure(float(f'{half:.2g}'))}"
        for column, half in zip(targets, halves, strict=True)
    ]
    if len(targets) > 1:
        widths = [f"{width} for {c.name}" for width, c in zip(widths, targets, strict=True)]
    yield (
        f"Going by the held-out errors, {COVERAGE:.0%} of predictions for rows like the training "
        f"rows are right to within {listed(widths)}."
    )


def _stability(model: Any, ranges: Bootstrap, seen: float) -> Iterator[str]:
    counts, total = ranges.rank_counts, int(ranges.rank_counts.sum())
    order = np.argsort(-counts, kind="stable")
    chosen = [f"{counts[k]} chose {counted(int(k), 'direction')}" for k in order if counts[k]]
    refits = f"The model was fitted again on {total:,} resamples of the rows."
    if model.rank == "auto":
        refits += f" Of these, {'; '.join(chosen)}."
    yield refits
    if model.rank_:
        degrees = math.degrees(ranges.angle)
        what = "direction" if model.rank_ == 1 else f"span of the first {model.rank_} directions"
        advice = ""
        if degrees > LOOSE_ANGLE:
            advice = (
                " That is loose. The angle is set by the weakest direction, so see each one's own "
                "ranges before relying on it."
                if model.rank_ > 1
                else " That is loose: more rows are needed to pin it down."
            )
        yield (
            f"In {COVERAGE:.0%} of them, the {what} was within {degrees:.2g}° of the model's."
            f"{advice} The ranges in the pictures and the table also hold {COVERAGE:.0%}."
        )
    if model.rank_ > 1:
        yield "A loading's range shows how that span moves, but not how directions turn inside it."
    if seen < 1:
        yield (
            "This table is not the one that the model was fitted on, so these figures show how far "
            "fits to this table are from the model."
        )
