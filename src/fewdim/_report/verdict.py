"""What a fit comes to and how far to trust it, in a headline and plain sentences."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import bdtrc

from fewdim._diagnostics.score import FEWEST_ROWS, WEAK, HeldOutScore
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._questions.bootstrap import Bootstrap
from fewdim._report.curves import Curve, outputs_title, separate_outputs
from fewdim._report.rows import COVERAGE, ReportRows
from fewdim._report.words import (
    figure,
    percent,
    plain_model,
    score_text,
    target_title,
    too_few,
    varies,
)
from fewdim._text.wording import counted, listed

# The leading directions are the fewest with this share of the model's gain over a constant.
LEADING = 0.9

# A linear fit is as good if its error is within this factor of the model's, or is under the least
# that matters: a thousandth of the standard deviation.
AS_GOOD = 1.1
LEAST_ERROR = 1e-6

_NUMBERS = {1: "One direction", 2: "Two directions", 3: "Three directions", 4: "Four directions"}

# Past this angle in degrees, a subspace is too loose to be read input by input.
LOOSE_ANGLE = 30

# With fewer resamples, one or two of them set a range.
ENOUGH_RESAMPLES = 30

# A model fails on a table if it misses this many times as often as it should, more than chance
# gives this share of the time, and its score falls by this much, which is more than round-off.
TOO_OFTEN, SIGNIFICANCE, NOTABLE_FALL = 2, 0.01, 0.01


class Verdict(HeldOutScore):
    """The verdict on a fitted model. All its scores are held out."""

    def __init__(self, model: Any, curves: Sequence[Curve] = ()) -> None:
        fitted = fitted_model(model)
        self.model, self.encoder, self.classes = model, fitted.encoder, fitted.classes is not None
        super().__init__(fitted.numeric, self.classes)
        self.numeric, self.diagnostics = fitted.numeric, fitted.diagnostics
        self.scores, self.linear = model.rank_scores_, float(self.numeric.linear_score)
        self.d, self.plain = len(self.encoder.inputs), plain_model(model)
        self.measure = "accuracy" if self.classes else "R²"
        self.curves, self.target = curves, outputs_title(self.encoder.targets, curves)
        self.codes = {finding.code for finding in self.diagnostics}
        self.too_few = "few_rows" in self.codes
        self.leading = 0
        if self.found:
            self.leading = int(np.argmax(self.scores - self.constant >= LEADING * self.gain))

    @property
    def linear_is_as_good(self) -> bool:
        allowed = max(AS_GOOD * (1 - self.score), 1 - self.score + self.error, LEAST_ERROR)
        return self.found and 1 - self.linear <= allowed

    @property
    def no_reduction(self) -> bool:
        """Whether the model predicts, but only by using most of the directions that there are."""
        width = len(self.encoder.encoded_names)
        return self.leading > max(width / 2, 2) or self.leading == width > 1

    @property
    def is_warning(self) -> bool:
        doubted = bool(self.codes & {"few_rows", "outliers", "leak"})
        return not self.found or doubted or self.no_reduction or self.skill < WEAK

    def headline(self) -> str:
        if self.model.rank == 0:
            return f"No direction was asked for, so {self.target} is predicted by a constant"
        if self.odds_only and self.n >= FEWEST_ROWS:
            subject = _NUMBERS.get(self.rank, f"{self.rank} directions")
            return f"{subject} shift{'s' * (self.rank == 1)} the odds of {self.target}"
        if "outliers" in self.codes and not self.found:
            return f"Outliers may hide what drives {self.target}"
        if self.n < FEWEST_ROWS or (self.too_few and not self.found):
            return f"Too few rows to tell what drives {self.target}"
        if not self.found or self.no_reduction:
            return f"No low-dimensional structure found in {self.target}"
        if self.linear_is_as_good:
            return f"A {self.plain} model is as good for {self.target}"
        subject = _NUMBERS.get(self.leading, f"{self.leading} directions")
        ending, share = "s" * (self.leading == 1), percent(self.scores[self.leading])
        if self.classes:
            return f"{subject} predict{ending} {self.target} with {share} accuracy"
        return f"{subject} explain{ending} {share} of the variation in {self.target}"

    def sentences(self) -> list[str]:
        if self.found:
            parts = [self._directions(), self._against_linear()]
        else:
            parts = [self._odds() if self.odds_only else self._nothing()]
        return [" ".join(part) for part in parts]

    def cautions(self) -> Iterator[str]:
        size = f"{counted(self.n, 'distinct row')} for {counted(self.d, 'input')}"
        if self.odds_only:
            yield "Use the model's probabilities, not the classes that it names."
        yield from (finding.message for finding in self.diagnostics)
        explained = self.too_few or "outliers" in self.codes or self.model.rank == 0
        if not (self.found or self.odds_only or explained):
            yield (
                "The target may be noise, depend on something that is not in the table, or vary "
                f"in a way that is too intricate to learn from {size}."
            )
        if self.no_reduction:
            yield (
                f"The model predicts, but it takes {self.leading} of the "
                f"{len(self.encoder.encoded_names)} possible directions to get most of the way."
            )
        if self.found and self.skill < WEAK:
            yield (
                "The fit is weak: it removes less than half of a constant's error. The rest is "
                "noise, or is due to something that the model has not found."
            )
        elif self.found and len(self.encoder.targets) > 1 and (weak := [*self._weak_outputs()]):
            yield f"Not every output is explained: the held-out R² is low for {listed(weak)}."

    def _weak_outputs(self) -> Iterator[str]:
        targets, scores = self.encoder.targets, self.model.output_scores_
        weak = (scores < WEAK) & varies(scores)
        for curve in self.curves:
            if count := int(weak[curve.outputs].sum()):
                yield f"{count:,} of the {len(curve.outputs):,} points of {curve.title}"
        for at in separate_outputs(len(targets), self.curves):
            if weak[at]:
                yield f"{target_title(targets[at])} ({score_text(scores[at])})"

    def _odds(self) -> Iterator[str]:
        yield (
            f"The held-out accuracy, {score_text(self.score)}, is not clearly better than the "
            f"{score_text(self.scores[0])} of always naming the commonest class."
        )
        yield (
            f"But the probabilities are: they remove {self.numeric.loss_gain:.0%} of the "
            "held-out cross-entropy of giving every row the same ones."
        )

    def _nothing(self) -> Iterator[str]:
        guess = "always naming the commonest class" if self.classes else "a constant"
        if self.rank:
            yield (
                f"With {counted(self.rank, 'direction')}, the held-out {self.measure} is "
                f"{score_text(self.score)} ± {self.error:.3f}, against "
                f"{score_text(self.scores[0])} for {guess}. That is not clearly better, so do not "
                "rely on the directions below."
            )
        else:
            why = "" if self.model.rank == 0 else f": none clearly beat {guess} on held-out rows"
            yield f"No direction was kept{why}."
            yield f"The held-out {self.measure} is {score_text(self.score)}."
        yield f"A {self.plain} fit gets {score_text(self.linear)}."

    def _directions(self) -> Iterator[str]:
        mean = "mean " * (len(self.encoder.targets) > 1)
        first = f"a held-out {mean}{self.measure} of {score_text(self.scores[1])}"
        asked = "" if self.model.rank == "auto" else ", as asked"
        inputs = counted(self.d, "input")
        if self.rank == 1:
            yield f"The model keeps one direction in {inputs}{asked}, and reaches {first}."
            return
        two = f", and two reach {score_text(self.scores[2])}" if self.rank > 2 else ""
        yield f"One direction alone reaches {first}{two}."
        yield (
            f"The model keeps {self.rank} directions in {inputs}{asked}, and reaches "
            f"{score_text(self.score)}."
        )
        if self.leading < self.rank and not self.no_reduction:
            leaders = "first carries" if self.leading == 1 else f"first {self.leading} carry"
            yield f"The {leaders} most of the effect."

    def _against_linear(self) -> Iterator[str]:
        linear = f"A {self.plain} fit reaches {score_text(self.linear)}"
        if self.linear_is_as_good:
            yield f"{linear} on the same rows: it is as good, and simpler to use."
        elif self.classes:
            yield (
                f"{linear}: it gets {1 - self.linear:.1%} of held-out rows wrong, against this "
                f"model's {1 - self.score:.1%}."
            )
        else:
            ratio = math.sqrt((1 - self.linear) / max(1 - self.score, np.finfo(float).eps))
            times = f"{ratio:.2f}" if ratio < 2 else f"{float(f'{ratio:.2g}'):,g}"
            yield f"{linear}: its typical error is {times} times this model's."


def failure(rows: ReportRows, measure: str) -> str | None:
    """A caution, if the model does much worse on these rows than its held-out score promises."""
    model, n, score, missed = rows.model, len(rows.X), rows.score(), rows.missed()
    classes, rate = hasattr(model, "classes_"), 1 - COVERAGE
    if classes:  # a perfect held-out accuracy still allows a miss in every n or so rows
        rate = min(1 - model.cv_score_ + 1 / fitted_model(model).numeric.n_distinct_rows, 1)
    often = missed > TOO_OFTEN * rate and bdtrc(round(missed * n) - 1, n, rate) < SIGNIFICANCE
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
            f"These rows are new to the model, so they are a fair test, unless some are copies of "
            f"its own that it cannot recognise. Its {measure} on them is {value}. {held_out}."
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
    units = "groups" if rows.groups is not None else "rows"
    if rows.groups is None and rows.clusters is not None:
        units = "blocks of rows" if rows.fitted.has_finding("serial_rows") else "clusters of rows"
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
