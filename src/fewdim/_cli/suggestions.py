"""What `fewdim suggest` reads and writes: a table of bounds, and a table of designs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fewdim._cli.predictions import is_outside, outside_range
from fewdim._data.tables.table import Table
from fewdim._design.suggestions.response import steered
from fewdim._design.suggestions.suggest import Suggestions
from fewdim._diagnostics.score import WEAK
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._report.words import score_text, too_few
from fewdim._text.cells import label
from fewdim._text.names import Names
from fewdim._text.wording import counted, named, quoted, where

BOUNDS_COLUMNS = ("input", "lower", "upper")
# A table with one of these columns is a space file.
SPACE_COLUMNS = ("kind", "step", "correlation", "mean", "sd", "choices")
COLUMNS = BOUNDS_COLUMNS + SPACE_COLUMNS


def is_space(table: Table) -> bool:
    names = Names(table.names, table.source)
    return any(names.match(name) is not None for name in SPACE_COLUMNS)


def read_bounds(table: Table, model: Any) -> Array:
    """Shape (inputs, 2), with NaN for each limit that the table does not give."""
    inputs = Names(fitted_model(model).encoder.input_names, "the model")
    names = Names(table.names, table.source)
    positions = [names.match(name) for name in BOUNDS_COLUMNS]
    if not table.has_header and len(table.names) == len(BOUNDS_COLUMNS):
        positions = list(range(len(BOUNDS_COLUMNS)))
    if None in positions:
        raise ValueError(f"{table.source} must have the header {','.join(BOUNDS_COLUMNS)}.")
    bounds = np.full((len(inputs.names), 2), np.nan, dtype=object)
    seen = set()
    for line, name, *ends in table.without_empty(table.read())[positions].itertuples():
        place = f"{table.source}, {where([line], table.unit)}"
        if pd.isna(name):
            raise ValueError(f"{place}: it needs three cells, of which the first names an input.")
        try:
            at = inputs.find(label(name))
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        if at in seen:
            raise ValueError(f"{place}: {quoted(inputs.names[at])} has bounds already.")
        seen.add(at)
        bounds[at] = ends
    if open_ended := [inputs.names[at] for at in sorted(seen) if pd.isna(bounds[at]).any()]:
        table.notes.append(
            f"Took the training rows' limit where {named(open_ended)} had no finite one."
        )
    return bounds


def as_frame(found: Suggestions, model: Any, output: str | None) -> pd.DataFrame:
    """The inputs, then each target, then the targets' intervals, as `fewdim predict` has them."""
    encoder = fitted_model(model).encoder
    inputs = pd.DataFrame(found.X, columns=encoder.input_names)
    targets = [column.name for column in encoder.targets]
    if hasattr(model, "classes_"):
        names, answers = [f"P({targets[0]}={steered(model, output)[1]})"], found.prediction
    else:
        names = targets + [f"{name}_{end}" for name in targets for end in ("lower", "upper")]
        ends = np.stack([found.lower, found.upper], axis=-1).reshape(len(inputs), -1)
        answers = np.c_[found.prediction, ends]
    names = [name + "_" * (name in inputs) for name in names]
    return pd.concat([inputs, pd.DataFrame(answers, columns=names)], axis=1)


def cautions(found: Suggestions, model: Any, output: str | None) -> Iterator[str]:
    encoder = fitted_model(model).encoder
    if not hasattr(model, "classes_"):
        at, name = steered(model, output)
        if (score := model.output_scores_[at]) < WEAK:
            yield (
                f"The model predicts {quoted(name)} poorly: its held-out R² "
                f"is {score_text(score)}. Do not rely on these suggestions."
            )
    beyond = outside_range(encoder.encode(found.X), fitted_model(model).numeric.input_range)
    if names := [column.name for column, span in encoder.spans() if beyond[:, span].any()]:
        yield f"The model has not seen such values of {named(names)}, and extrapolates there."
    if outside := int(is_outside(model, np.asarray(model.transform(found.X))).sum()):
        yield (
            "Outside the range of the training indices, where the model extrapolates: "
            f"{outside:,} of {counted(len(found.X), 'suggestion')}. Run one, "
            "add it to the table and fit again."
        )
    if np.isinf(found.upper).any():
        yield f"The model had {too_few(model)} to bound its error, so the interval is infinite."
