"""How far to trust a model: its score on a table, its intervals, and its bootstrap, in words."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import bdtrc

from fewdim._estimators.base import fitted_model
from fewdim._inspection.bootstrap import Bootstrap
from fewdim._report.rows import ReportRows
from fewdim._report.words import figure, score_text, too_few
from fewdim._text.wording import counted, listed

# The share that every range and interval in the report holds.
COVERAGE = 0.9

# Past this angle in degrees, a subspace is too loose to be read input by input.
LOOSE_ANGLE = 30

# A model fails on a table if it misses this many times as often as it should, more than chance
# gives this share of the time, and its score falls by this much, which is more than round-off.
TOO_OFTEN, CHANCE, NOTABLE_FALL = 2, 0.01, 0.01


def failure(rows: ReportRows, measure: str) -> str | None:
    """A caution, if the model does much worse on these rows than its held-out score promises."""
    model, n, score, missed = rows.model, len(rows.X), rows.score(), rows.missed(COVERAGE)
    classes, rate = hasattr(model, "classes_"), 1 - COVERAGE
    if classes:  # a perfect held-out accuracy still allows a miss in every n or so rows
        rate = min(1 - model.cv_score_ + 1 / fitted_model(model).numeric.n_distinct_rows, 1)
    often = missed > TOO_OFTEN * rate and bdtrc(round(missed * n) - 1, n, rate) < CHANCE
    if not often or score > model.cv_score_ - NOTABLE_FALL or not model.rank_:
        return None
    outside = f", and {missed:.0%} of true values lie outside its {COVERAGE:.0%} interval"
    return (
        f"On the rows of this table the model does much worse: its {measure} is {_value(score)}"
        f"{'' if classes else outside}. The held-out figures here come from the fit, and hold only "
        "for rows like the training rows."
    )


def _value(score: float) -> str:
    return "undefined, as the target does not vary" if math.isnan(score) else score_text(score)


def on_this_table(rows: ReportRows, measure: str) -> str:
    seen, value = rows.seen, _value(rows.score())
    if "weights" in rows.lacking:
        value += ", without the weights that the fit had"
    held_out = f"The held-out {measure} from the fit is {score_text(rows.model.cv_score_)}"
    if seen == 1:
        return (
            f"The model was fitted on these rows, which tends to flatter it: its training "
            f"{measure} is {value}. {held_out}, and is the one to go by."
        )
    if seen == 0:
        return (
            f"These rows are new to the model, so they are a fair test, unless they are rounded "
            f"copies of its own. Its {measure} on them is {value}. {held_out}."
        )
    share = (
        "Some of these rows may be" if math.isnan(seen) else f"About {seen:.0%} of these rows are"
    )
    return (
        f"{share} training rows, which flatter the model. Its {measure} on the whole table is "
        f"{value}. {held_out}."
    )


def intervals(model: Any) -> Iterator[str]:
    if hasattr(model, "classes_"):
        return
    halves = fitted_model(model).numeric.error_bound(COVERAGE)
    if not np.isfinite(halves).all():
        yield f"The model had {too_few(model)} to bound {COVERAGE:.0%} of the errors."
        return
    targets = fitted_model(model).encoder.targets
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


def stability(rows: ReportRows, ranges: Bootstrap) -> Iterator[str]:
    model, counts, total = rows.model, ranges.rank_counts, int(ranges.rank_counts.sum())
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
    if rows.lacking:
        yield (
            f"The fit had {listed(rows.lacking)}, but the resamples had none, so these figures may "
            "mislead. Use --bootstrap with fewdim fit instead."
        )
    elif rows.seen != 1 or len(rows.X) < fitted_model(model).numeric.n_distinct_rows:
        yield (
            "This table is not the one that the model was fitted on, so these figures show how far "
            "fits to this table are from the model."
        )
