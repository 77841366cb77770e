"""Learning an encoder from the training rows and the estimator's arguments."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import Column, categorical_column, continued_log, numbers
from fewdim._data.encoding.encoder import Encoder, stand_in_names
from fewdim._data.encoding.frames import column_names
from fewdim._data.encoding.imputer import Imputer
from fewdim._math.arrays import Array
from fewdim._memory import require_memory
from fewdim._text.cells import as_column, holds_numbers, is_word
from fewdim._text.names import Names
from fewdim._text.wording import named, quoted

FROM_DTYPE = "from_dtype"
AUTO = "auto"

# Text with more values than this, or with fewer rows than this for each, is not plainly a category.
FEW_LEVELS = 50
ROWS_PER_LEVEL = 2

# A chosen logarithm's knot, over the least training value. New rows often fall a little below that
# value, and a power law should hold for them too.
KNOT_SHARE = 0.5


def input_columns(
    frame: pd.DataFrame, categorical: Any, log: Any, typed: bool
) -> tuple[Column, ...]:
    """How to encode each input, by the arguments `categorical_features` and `log_features`.

    A frame is `typed` unless it stands for an array, whose one dtype says nothing of a column.
    """
    given = column_names(frame)
    names = given or [str(at) for at in range(frame.shape[1])]
    if isinstance(categorical, str) and categorical == FROM_DTYPE:
        others = (at for at, dtype in enumerate(frame.dtypes) if typed and dtype.kind in "Ob")
        categories = {at for at in others if _is_category(frame.iloc[:, at], names[at])}
    else:
        categories = positions(categorical, "categorical_features", "X", given, len(names))
    logs = positions(log, "log_features", "X", given, len(names))
    if both := logs & categories:
        raise ValueError(
            f"log_features takes numeric inputs, not the category {named(names[j] for j in both)}."
        )
    return tuple(
        categorical_column(frame.iloc[:, at], name)
        if at in categories
        else Column(name, log=at in logs)
        for at, name in enumerate(names)
    )


def target_columns(given: list[str] | None, count: int, log: Any) -> tuple[Column, ...]:
    """How to encode each of `count` targets, by the argument `log_target`."""
    if isinstance(log, bool | np.bool_):
        log = [log] * count
    logs = positions(log, "log_target", "y", given, count)
    names = given or stand_in_names(count)
    return tuple(Column(name, log=at in logs) for at, name in enumerate(names))


def with_imputer(encoder: Encoder, values: Array, weights: Array) -> Encoder:
    """`encoder` with what it needs to fill in and flag missing cells, as learned from `values`."""
    missing = encoder.missing(values)[weights > 0]
    if empty := [encoder.input_names[at] for at in np.flatnonzero(missing.all(axis=0))]:
        raise ValueError(f"Every training row lacks {named(empty)}, so leave that out.")
    flagged = tuple(np.flatnonzero(missing.any(axis=0)).tolist())
    return replace(encoder, imputer=Imputer.learn(values, weights), flagged=flagged)


def with_logarithms(
    encoder: Encoder, values: Array, weights: Array, inputs: Array, targets: Array
) -> tuple[Encoder, Array]:
    """`encoder` and its `values`, with more logarithms, which the fit chose.

    `inputs` is a mask of the columns of `values`, and `targets` one of the outputs.
    """
    # A classifier has one target, however many indicators.
    pairs = zip(encoder.targets, targets.tolist(), strict=False)
    encoder = replace(encoder, targets=tuple(replace(c, log=c.log or log) for c, log in pairs))
    if not inputs.any():
        return encoder, values
    require_memory(8 * values.size, "A copy of the rows in logarithms")
    values, columns = values.astype(np.float64), list(encoder.inputs)
    for j in np.flatnonzero(inputs):
        at, least = encoder.owners[j], float(np.nanmin(values[weights > 0, j]))
        columns[at] = replace(columns[at], log=True, knot=KNOT_SHARE * least)
        values[:, j] = continued_log(values[:, j], columns[at].knot)
    encoder = replace(encoder, inputs=tuple(columns))
    return encoder if encoder.imputer is None else with_imputer(encoder, values, weights), values


def with_target_knots(encoder: Encoder, given: Encoder, Y: Array, weights: Array) -> Encoder:
    """`encoder`, with a knot for each target that the fit logged, and the encoder `given` did not.

    Y is in the user's units. The knot serves only to score a later value of zero or less.
    """
    least = Y.reshape(len(Y), -1).min(axis=0, where=weights[:, None] > 0, initial=np.inf)
    targets = (
        replace(new, knot=KNOT_SHARE * float(low)) if new.log and not old.log else new
        for new, old, low in zip(encoder.targets, given.targets, least, strict=False)
    )
    return replace(encoder, targets=tuple(targets))


def without_auto(chosen: Any, names: list[str] | None) -> tuple[bool, Any]:
    """Whether an argument leaves logarithms to the fit, and the columns that it asks for outright.

    In a list, "auto" is the column of that name if there is one.
    """
    if isinstance(chosen, str):
        return (True, None) if chosen == AUTO else (False, chosen)
    if isinstance(chosen, list | tuple):
        others = [item for item in chosen if not (isinstance(item, str) and item == AUTO)]
        if len(others) < len(chosen) and Names(names or [], "X").match(AUTO) is None:
            return True, others or None
    return False, chosen


def positions(chosen: Any, argument: str, source: str, names: list[str] | None, d: int) -> set[int]:
    """The columns that an argument picks among d, by names, by indices or by a mask."""
    if chosen is None:
        return set()
    items: list[Any] = (
        list(chosen) if np.iterable(chosen) and not isinstance(chosen, str) else [None]
    )
    if all(isinstance(item, str) for item in items):
        if names is None and items:
            raise ValueError(
                f"{argument} holds names, but the columns of {source} have none. Give indices, "
                "or pass a data frame."
            )
        columns = Names(names or [], source)
        found = {name: columns.match(name) for name in items}
        if unknown := [name for name, at in found.items() if at is None]:
            raise ValueError(f"{argument} is wrong: {columns.unknown(unknown)}")
        return {at for at in found.values() if at is not None}
    if all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) == d:
            return set(np.flatnonzero(items).tolist())
    elif all(isinstance(item, Integral) and 0 <= int(item) < d for item in items):
        return set(map(int, items))
    word = FROM_DTYPE if argument == "categorical_features" else AUTO
    raise ValueError(
        f"{argument} must be a list of names, of indices from 0 to {d - 1}, or of {d} booleans, "
        f'or "{word}", but is {chosen!r}.'
    )


def are_few(levels: int, rows: int) -> bool:
    """Whether text with this many values plainly is a category."""
    return levels <= min(FEW_LEVELS, max(rows // ROWS_PER_LEVEL, 2))


def _is_category(column: pd.Series, name: str) -> bool:
    """Whether a column that is not of a numeric dtype is a category. Numbers as text are not."""
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    cells = as_column(column)
    if not any(map(is_word, cells.unique())):
        return False
    levels, rows = cells.nunique(), cells.count()
    if holds_numbers(cells) and not are_few(levels, rows):
        numbers(cells, name)  # names the stray word
    if levels > max(FEW_LEVELS, rows // ROWS_PER_LEVEL):
        raise ValueError(
            f"{quoted(name)} has {levels:,} different values in {rows:,} rows, like free text or "
            "an identifier. Leave it out, or name it in categorical_features."
        )
    return True
