"""The rows that a classifier gets wrong, those that it is surest of first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names, class_numbers
from fewdim._math.arrays import Array
from fewdim._report.residuals import LISTED_ROWS, Residuals
from fewdim._text.wording import counted


@dataclass(frozen=True, eq=False)
class WrongClasses:
    """What `Residuals` says of suspect rows, for a classifier."""

    errors: Residuals

    headings = ("Observed", "Predicted", "Probability of the observed class")

    @cached_property
    def numbers(self) -> tuple[Array, Array]:
        """The number of each row's observed class, and that of its predicted one."""
        model, n = self.errors.rows.model, len(self.errors.at)
        kind = np.asarray(fitted_model(model).classes).dtype
        return (
            class_numbers(model, self.errors.observed.astype(kind), n),
            class_numbers(model, self.errors.predicted.astype(kind), n),
        )

    @cached_property
    def chances(self) -> Array:
        """The probability that the finished model gives each row's observed class."""
        rows, at = self.errors.rows, self.errors.at
        fitted = fitted_model(rows.model)
        P = fitted.probabilities(fitted.numeric.indices(rows.encoded)[at])
        return np.asarray(P[np.arange(len(at)), self.numbers[0]])

    @cached_property
    def suspects(self) -> Array:
        wrong = np.flatnonzero(np.not_equal(*self.numbers))
        return np.asarray(wrong[np.argsort(self.chances[wrong], kind="stable")])

    def sentence(self) -> str:
        when = " when held out" * self.errors.held_out
        if not (count := len(self.suspects)):
            return f"Every row is given its own class{when}."
        shown = f" These are the {LISTED_ROWS} least likely." * (count > LISTED_ROWS)
        return (
            f"{counted(count, 'row')} {'is' if count == 1 else 'are'} given another class{when}."
            f"{shown} A very low probability from the finished model may mark a wrong label."
        )

    def table(self) -> Iterator[list[str]]:
        names = class_names(self.errors.rows.model)
        for k in self.suspects[:LISTED_ROWS]:
            classes = (names[numbers[k]] for numbers in self.numbers)
            yield [self.errors.name(k), *classes, f"{self.chances[k]:.1%}"]
