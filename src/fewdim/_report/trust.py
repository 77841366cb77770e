"""How far to trust a model: its score on a table, its intervals, and its bootstrap, in words."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc

from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._questions.replicates import Bootstrap
from fewdim._report.curves import separate_outputs
from fewdim._report.rows import COVERAGE, ReportRows
from fewdim._report.words import figure, score_text, too_few
from fewdim._text.wording import counted, listed

# Past this angle in degrees, a subspace is too loose to be read input by input.
LOOSE_ANGLE = 30

# With fewer resamples, one or two of them set a range.
ENOUGH_RESAMPLES = 30

# A model fails on a table if it misses this many times as often as it should, more than chance
# gives this share of the time, and its score falls by this much, which is more than round-off.
TOO_OFTEN, CHANCE, NOTABLE_FALL = 2, 0.01, 0.01


def failure(rows: ReportRows, measure: str) -> str | None:
    """A caution, if the model does much worse on these rows than its held-out score promises."""
    model, n, score, missed = rows.model, len(rows.X), rows.score(), rows.missed()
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
    if rows.set_aside:
        value += f", leaving out the {counted(len(rows.set_aside), 'suspect row')}"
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


def intervals(rows: ReportRows) -> Iterator[str]:
    model = rows.model
    if hasattr(model, "classes_"):
        return
    halves = fitted_model(model).numeric.error_bound(COVERAGE)
    if not np.isfinite(halves).all():
        yield f"The model had {too_few(model)} to bound {COVERAGE:.0%} of the errors."
        return
    targets, widths = fitted_model(model).encoder.targets, []
    for curve in rows.curves:
        width = _width(halves[curve.outputs].max(), curve.log)
        widths.append(f"{width} at the hardest point of {curve.title}")
    for at in separate_outputs(len(targets), rows.curves):
        whose = f" for {targets[at].name}" * (len(targets) > 1)
        widths.append(_width(halves[at], targets[at].log) + whose)
    yield (
        f"Going by the held-out errors, {COVERAGE:.0%} of predictions for rows like the training "
        f"rows are right to within {listed(widths)}."
    )


def _width(half: float, log: bool) -> str:
    if log:
        return f"a factor of {figure(math.exp(half), math.expm1(half), digits=2)}"
    return f"±{figure(float(f'{half:.2g}'))}"


def stability(rows: ReportRows, ranges: Bootstrap) -> Iterator[str]:
    model, counts, total = rows.model, ranges.rank_counts, int(ranges.rank_counts.sum())
    order = np.argsort(-counts, kind="stable")
    chosen = [f"{counts[k]} chose {counted(int(k), 'direction')}" for k in order if counts[k]]
    clustered = any(finding.code == "clustered_rows" for finding in model.diagnostics_)
    units = "groups" if rows.groups is not None else "clusters of rows" if clustered else "rows"
    refits = f"The model was fitted again on {total:,} resamples of the {units}, at quick effort."
    if model.rank == "auto":
        refits += f" Of these, {'; '.join(chosen)}."
    if total < ENOUGH_RESAMPLES:
        refits += f" Ranges from under {ENOUGH_RESAMPLES} resamples are rough."
    yield refits
    # A span of all the inputs cannot move.
    if len(degrees := np.degrees(ranges.angles[: len(model.mean_) - 1])):
        yield " ".join(_angles(degrees, model.rank_))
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


def _angles(degrees: Array, rank: int) -> Iterator[str]:
    """From the bounds for the first direction, the span of the first two, and so on."""
    first = "first direction" if rank > 1 else "direction"
    moves = [f"the {first} was within {degrees[0]:.2g}° of the model's"]
    loose = np.flatnonzero(degrees > LOOSE_ANGLE)
    moves += [
        f"the span of the first {k} within {degrees[k - 1]:.2g}°"
        for k in sorted({2, rank, *(loose[:1] + 1)})
        if 1 < k <= len(degrees)
    ]
    yield f"In {COVERAGE:.0%} of them, {listed(moves)}."
    if len(loose):
        later = " or a later one" * int(loose[0] + 1 < rank)
        which = f"direction {loose[0] + 1}{later}" if rank > 1 else "the direction"
        yield f"Over {LOOSE_ANGLE}° is too loose to read {which} input by input."
    yield f"The ranges in the pictures and the table hold {COVERAGE:.0%} of the refits."
