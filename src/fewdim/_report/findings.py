"""What a fit comes to, in a headline and a few plain sentences. All scores here are held out."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fewdim._estimators.base import fitted_model
from fewdim._report.words import percent, score_text, target_title
from fewdim._text.wording import SHOWN, counted, listed

# A score must beat a constant's by this many standard errors to count as a finding.
STANDARD_ERRORS = 2

# Under this many rows, even a good held-out score can be luck.
FEWEST_ROWS = 20

# With fewer rows than this for each input, a fit that finds little may just lack rows.
ROWS_PER_INPUT = 5

# Shares of the way from a constant's score to a perfect one. A weak fit leaves most unexplained,
# and a strong one on few rows is not luck.
WEAK, STRONG = 0.5, 0.9

# The leading directions are the fewest with this share of the model's gain over a constant, and
# the leading inputs the fewest with this share of the activity.
LEADING = 0.9

# A linear fit is as good if its error is within this factor of the model's, or is under the least
# that matters: a thousandth of the standard deviation.
AS_GOOD = 1.1
LEAST_ERROR = 1e-6

# An input with less of the activity than the first hardly matters; one with the second is named.
IDLE, NOTABLE = 0.01, 0.05

_NUMBERS = {1: "One direction", 2: "Two directions"}


class Findings:
    """The verdict on a fitted model."""

    def __init__(self, model: Any) -> None:
        fitted = fitted_model(model)
        self.model, self.encoder, self.numeric = model, fitted.encoder, fitted.numeric
        self.rank, self.score = int(model.rank_), float(model.cv_score_)
        self.scores = model.rank_scores_
        self.linear, self.n = (
            float(self.numeric.linear_score),
            int(self.numeric.n_distinct_rows),
        )
        self.d = len(self.encoder.inputs)
        self.classes = hasattr(model, "classes_")
        self.measure = "accuracy" if self.classes else "R²"
        self.target = listed([target_title(column) for column in self.encoder.targets])
        self.error = float(np.nan_to_num(model.rank_scores_se_[self.rank]))

        # A constant's held-out R² is a little under 0, which is no credit to a model.
        self.constant = max(float(self.scores[0]), 0)
        gain = self.score - self.constant
        self.skill = gain / (1 - self.constant) if self.constant < 1 else 0
        self.found = self.rank > 0 and gain > STANDARD_ERRORS * self.error
        self.leading = 0
        if self.found:
            self.leading = int(np.argmax(self.scores - self.constant >= LEADING * gain))
        # A rare class may never be the likeliest, and yet its probability depend on the inputs.
        self.odds_only = (
            self.classes
            and not self.found
            and self.numeric.loss_gain > STANDARD_ERRORS * self.numeric.loss_gain_se
        )

    @property
    def too_few(self) -> bool:
        thin = self.n < ROWS_PER_INPUT * self.d and self.skill < STRONG
        # The score may be so uncertain that it could hide a fit that is more than weak.
        blurred = STANDARD_ERRORS * self.error > WEAK * (1 - self.constant)
        return self.n < FEWEST_ROWS or thin or (blurred and not (self.found or self.odds_only))

    @property
    def linear_is_as_good(self) -> bool:
        allowed = max(AS_GOOD * (1 - self.score), 1 - self.score + self.error, LEAST_ERROR)
        return self.found and 1 - self.linear <= allowed

    @property
    def no_reduction(self) -> bool:
        """Whether the model predicts, but only by using most of the directions that there are."""
        width = int(self.model.n_features_in_)
        return self.leading > max(width / 2, 2) or self.leading == width > 1

    @property
    def is_warning(self) -> bool:
        return not self.found or self.too_few or self.no_reduction or self.skill < WEAK

    def headline(self) -> str:
        if self.model.rank == 0:
            return f"No direction was asked for, so {self.target} is predicted by a constant"
        if self.odds_only and self.n >= FEWEST_ROWS:
            subject = _NUMBERS.get(self.rank, f"{self.rank} directions")
            return f"{subject} shift{'s' * (self.rank == 1)} the odds of {self.target}"
        if self.n < FEWEST_ROWS or (self.too_few and not self.found):
            return f"Too few rows to tell what drives {self.target}"
        if not self.found or self.no_reduction:
            return f"No low-dimensional structure found in {self.target}"
        if self.linear_is_as_good:
            return f"A linear model is as good for {self.target}"
        subject = _NUMBERS.get(self.leading, f"{self.leading} directions")
        ending, share = "s" * (self.leading == 1), percent(self.scores[self.leading])
        if self.classes:
            return f"{subject} predict{ending} {self.target} with {share} accuracy"
        return f"{subject} explain{ending} {share} of the variation in {self.target}"

    def sentences(self) -> list[str]:
        if self.found:
            parts = [self._directions(), self._against_linear(), self._inputs()]
        else:
            parts = [self._odds(), self._inputs()] if self.odds_only else [self._nothing()]
        return [" ".join(part) for part in parts]

    def cautions(self) -> Iterator[str]:
        size = f"{counted(self.n, 'distinct row')} for {counted(self.d, 'input')}"
        if self.odds_only:
            yield "Use the model's probabilities, not the classes that it names."
        if self.too_few:
            wanted = max(ROWS_PER_INPUT * self.d, 2 * self.n, FEWEST_ROWS)
            some = self.found or self.odds_only
            doubt = "be sure of the directions" if some else "tell whether there is structure"
            yield (
                f"With {size}, the samples are too few to {doubt}. Try {wanted:,} rows or more, "
                "or fewer inputs."
            )
        elif not (self.found or self.odds_only or self.model.rank == 0):
            yield (
                "The target may be noise, depend on something that is not in the table, or vary "
                f"in a way that is too intricate to learn from {size}."
            )
        if self.no_reduction:
            yield (
                f"The model predicts, but it takes {self.leading} of the "
                f"{self.model.n_features_in_} possible directions to get most of the way."
            )
        if self.found and self.skill < WEAK:
            yield (
                "The fit is weak: it removes less than half of a constant's error. The rest is "
                "noise, or is due to something that the model has not found."
            )
        elif self.found and len(self.encoder.targets) > 1:
            scores = zip(self.encoder.targets, self.model.output_scores_, strict=True)
            if weak := [f"{target_title(c)} ({score_text(s)})" for c, s in scores if s < WEAK]:
                yield f"Not every output is explained: the held-out R² is low for {listed(weak)}."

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
        yield f"A linear fit gets {score_text(self.linear)}."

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
        linear = f"A linear fit reaches {score_text(self.linear)}"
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

    def _inputs(self) -> Iterator[str]:
        shares = self.encoder.by_input(self.model.feature_importances_)
        ranked = sorted(shares, key=lambda name: -shares[name])
        needed = int(np.searchsorted(np.cumsum([shares[name] for name in ranked]), LEADING)) + 1
        word = "input " * self.encoder.numbered
        shown = min(max(needed, sum(share >= NOTABLE for share in shares.values())), SHOWN)
        top = [f"{word}{name} ({shares[name]:.0%})" for name in ranked[:shown]]
        subject = "input that matters most is" if len(top) == 1 else "inputs that matter most are"
        yield f"The {subject} {listed(top)}."
        if needed > SHOWN:
            yield f"It takes {min(needed, self.d):,} inputs to make up {LEADING:.0%} of the effect."
        idle = [f"{word}{name}" for name in ranked[needed:] if shares[name] < IDLE]
        if idle:
            who = listed(idle) if len(idle) <= SHOWN else f"{len(idle):,} others"
            yield f"Under {IDLE:.0%}{' each' * (len(idle) > 1)}: {who}."
