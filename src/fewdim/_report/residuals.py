"""The fairest predictions for a report's rows, and the values or classes that they miss most."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fewdim._data.encoding.fingerprint import row_hashes
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names, class_numbers
from fewdim._math.arrays import Array
from fewdim._report.rows import ReportRows
from fewdim._report.shares import scored
from fewdim._report.words import figure
from fewdim._text.wording import counted

# The residuals' scale is taken from this quantile of their sizes, which a few wild ones leave be.
BULK = 0.8
# A row is suspect this many standard deviations beyond the largest that normal errors would give.
# Real errors have heavier tails.
MARGIN = 1.5
# A miss under this share of the predictions' spread does no harm, however unusual it is.
HARMLESS = 0.2
# An interval counts as at least this share of the median one.
NARROWEST = 0.5
# The suspect rows that are listed.
LISTED_ROWS = 10

FINISHED = "Finished model"


@dataclass(frozen=True, eq=False)
class RowErrors:
    """The predictions, in the user's units, for the rows at the positions `at`.

    If they are held out, `places` holds each one's position among the model's training rows.
    """

    rows: ReportRows
    at: Array
    predicted: Array
    places: Array | None = None

    headings = ("Output", "Observed", "Predicted")

    @property
    def held_out(self) -> bool:
        return self.places is not None

    @cached_property
    def observed(self) -> Array:
        return np.asarray(self.rows.y[self.at].reshape(self.predicted.shape))

    @cached_property
    def errors(self) -> Array:
        """(n, outputs) observed less predicted, on the scale of the score."""
        fitted = self.rows.fitted
        return np.asarray(scored(fitted, self.observed) - scored(fitted, self.predicted))

    @cached_property
    def spread(self) -> Array:
        """(outputs,) the predictions' standard deviations. A curve's points take its greatest."""
        spread = scored(self.rows.fitted, self.predicted).std(axis=0)
        for curve in self.rows.curves:
            spread[curve.outputs] = spread[curve.outputs].max()
        return np.asarray(spread)

    @cached_property
    def surprises(self) -> Array:
        """(n, outputs) the size of each suspect error in standard deviations, and 0 for the rest.

        The deviation follows the width of the row's own interval, so that a large count, or a row
        where the model expects to be wrong, is not blamed for that.
        """
        fitted, sizes = self.rows.fitted, np.abs(self.errors)
        lower, upper = (scored(fitted, end[self.at]) for end in self.rows.interval)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            widths = np.nan_to_num((upper - lower) / np.median(upper - lower, axis=0), nan=1)
            z = sizes / np.maximum(widths, NARROWEST)
            z *= ndtri((1 + BULK) / 2) / np.quantile(z, BULK, axis=0)
        limit = MARGIN - ndtri(0.5 / sizes.size)
        return np.where((z > limit) & (sizes > HARMLESS * self.spread), z, 0)

    @cached_property
    def suspects(self) -> Array:
        """The suspect rows, as positions in `at`, the furthest out first."""
        worst = self.surprises.max(axis=1)
        return np.argsort(-worst, kind="stable")[: np.count_nonzero(worst)]

    def name(self, k: int) -> str:
        """Such as "line 12"."""
        index = self.rows.X.index
        return f"{index.name} {index[self.at[k]]}"

    def description(self) -> str:
        """What the predictions are, for a caption."""
        if self.held_out:
            return "each predicted by a model that had not seen it"
        flatters = ", which flatters it" * (self.rows.seen == 1)
        return f"predicted by the finished model{flatters}"

    def sentence(self) -> str:
        whose = "held-out prediction" if self.held_out else "prediction"
        if not (count := len(self.suspects)):
            return f"No row is suspiciously far from its {whose}. {self._largest_miss()}"
        shown = f" These are the {LISTED_ROWS} furthest." * (count > LISTED_ROWS)
        subject = f"is far from its {whose}" if count == 1 else f"are far from their {whose}s"
        return (
            f"{counted(count, 'row')} {subject}, given the model's interval there.{shown} Such "
            "a row may hold a mistake, or lie where the model knows little."
        )

    def table(self) -> Iterator[list[str]]:
        """For each suspect row: its name, its worst output, and that as observed and predicted."""
        return (self._cells(k, self.surprises[k].argmax()) for k in self.suspects[:LISTED_ROWS])

    def _cells(self, k: int, j: int) -> list[str]:
        values = self.observed[k, j], self.predicted[k, j]
        gap, target = abs(values[0] - values[1]), self.rows.fitted.encoder.targets[j]
        return [self.name(k), target.name, *(figure(value, gap) for value in values)]

    def _largest_miss(self) -> str:
        sizes = np.abs(self.errors) / np.where(self.spread > 0, self.spread, np.inf)
        row, output, observed, predicted = self._cells(*divmod(int(sizes.argmax()), sizes.shape[1]))
        return (
            f"The largest miss is on {row}, where {output} is {observed} and was predicted as "
            f"{predicted}."
        )


def residuals(rows: ReportRows) -> RowErrors:
    """A robust fit ignores gross errors, so its report sets the suspect rows aside too."""
    found = _fairest(rows)
    if getattr(rows.model, "loss", None) != "huber" or not rows.model.rank_:
        return found
    return replace(found, rows=replace(rows, set_aside=tuple(found.at[found.suspects].tolist())))


def _fairest(rows: ReportRows) -> RowErrors:
    """The held-out predictions, if these are training rows of a model that still has them."""
    fitted, n = rows.fitted, len(rows.X)
    shape = (-1,) if fitted.classes is not None else (-1, len(fitted.encoder.targets))
    if fitted.row_hashes is not None and fitted.row_predictions is not None:
        hashes = row_hashes(rows.encoded)
        known = np.flatnonzero(~np.isnan(fitted.row_predictions[:, 0]))
        place = pd.Series(known, fitted.row_hashes[known]).groupby(level=0).first().reindex(hashes)
        if np.isin(hashes, fitted.row_hashes).all() and place.notna().any():
            places = place.dropna().to_numpy(np.intp)
            predicted = fitted.decoded(fitted.row_predictions[places]).reshape(shape)
            return RowErrors(rows, np.flatnonzero(place.notna()), predicted, places)
    return RowErrors(rows, np.arange(n), rows.predicted.reshape(shape))


@dataclass(frozen=True, eq=False)
class WrongClasses:
    """What `RowErrors` says of suspect rows, for a classifier."""

    errors: RowErrors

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
        fitted, found = rows.fitted, {}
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
