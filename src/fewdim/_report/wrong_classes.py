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

FINISHED = "Finished model"


@dataclass(frozen=True, eq=False)
class WrongClasses:
    """What `Residuals` says of suspect rows, for a classifier."""

    errors: Residuals

    @property
    def headings(self) -> list[str]:
        return ["Observed", "Predicted", *self.chances]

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
    def chances(self) -> dict[str, Array]:
        """The probability of each row's observed class, by the model that gave it."""
        rows, at = self.errors.rows, self.errors.at
        fitted, found = fitted_model(rows.model), {}
        if self.errors.held_out and fitted.row_predictions is not None:
            P = fitted.row_predictions[self.errors.places]
            found["Held out"] = np.c_[1 - P, P] if P.shape[1] == 1 else P
        found[FINISHED] = fitted.probabilities(fitted.numeric.indices(rows.encoded)[at])
        return {whose: P[np.arange(len(at)), self.numbers[0]] for whose, P in found.items()}

    @cached_property
    def suspects(self) -> Array:
        """In the finished model's order, since one fold can be very sure of a borderline row."""
        wrong = np.flatnonzero(np.not_equal(*self.numbers))
        return np.asarray(wrong[np.argsort(self.chances[FINISHED][wrong], kind="stable")])

    def sentence(self) -> str:
        when = " when held out" * self.errors.held_out
        if not (count := len(self.suspects)):
            return f"Every row is given its own class{when}."
        shown = f" These are the {LISTED_ROWS} least likely." * (count > LISTED_ROWS)
        return (
            f"{counted(count, 'row')} {'is' if count == 1 else 'are'} given another class{when}."
            f"{shown} The percentages are the probability of the observed class. A very low one "
            "from the finished model may mark a wrong label."
        )

    def table(self) -> Iterator[list[str]]:
        names = class_names(self.errors.rows.model)
        for k in self.suspects[:LISTED_ROWS]:
            classes = (names[numbers[k]] for numbers in self.numbers)
            yield [self.errors.name(k), *classes, *(f"{p[k]:.1%}" for p in self.chances.values())]
