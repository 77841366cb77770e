"""What `fewdim suggest` reads and writes: a table of bounds, and a table of designs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fewdim._cli.predictions import is_outside
from fewdim._columns.models import encoding_of
from fewdim._math.arrays import Array
from fewdim._tables.cells import label
from fewdim._tables.names import Names
from fewdim._tables.table import Table
from fewdim._tables.wording import counted, quoted, where
from fewdim._tools.response import Odds
from fewdim._tools.suggest import Suggestions

BOUNDS_COLUMNS = ("input", "lower", "upper")


def read_bounds(table: Table, model: Any) -> Array:
    """Shape (inputs, 2), with NaN for each limit that the table does not give."""
    inputs = Names([column.name for column in encoding_of(model).inputs], "the model")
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
        try:
            at = inputs.find(label(name))
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        if at in seen:
            raise ValueError(f"{place}: {quoted(inputs.names[at])} has bounds already.")
        seen.add(at)
        bounds[at] = ends
    return bounds


def as_frame(found: Suggestions, model: Any, output: str | None) -> pd.DataFrame:
    """The inputs, then each target, then the targets' intervals, as `fewdim predict` has them."""
    encoding = encoding_of(model)
    inputs = pd.DataFrame(found.X, columns=[column.name for column in encoding.inputs])
    targets = [column.name for column in encoding.targets]
    if hasattr(model, "classes_"):
        names, answers = [f"P({targets[0]}={Odds(model, output).label})"], found.prediction
    else:
        names = targets + [f"{name}_{end}" for name in targets for end in ("lower", "upper")]
        ends = np.stack([found.lower, found.upper], axis=-1).reshape(len(inputs), -1)
        answers = np.c_[found.prediction, ends]
    return pd.concat([inputs, pd.DataFrame(answers, columns=names)], axis=1)


def cautions(found: Suggestions, model: Any) -> Iterator[str]:
    if outside := int(is_outside(model, np.asarray(model.transform(found.X))).sum()):
        yield (
            "Outside the range of the training indices, where the model extrapolates and is less "
            f"sure than it seems: {outside:,} of {counted(len(found.X), 'suggestion')}. Run one, "
            "add it to the table and fit again."
        )
    if np.isinf(found.upper).any():
        yield "The model had too few rows to bound its error, so the interval is infinite."
