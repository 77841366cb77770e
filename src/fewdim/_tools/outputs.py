"""Which of a model's outputs, or classes, a user means."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewdim._columns.models import encoding_of
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._tables.cells import label
from fewdim._tables.names import Names
from fewdim._tables.wording import named


def class_names(model: Any) -> list[str]:
    """A classifier's classes, as a table would spell them."""
    return [label(c) if isinstance(c, float) else str(c) for c in model.classes_.tolist()]


def output_position(model: Any, output: object) -> int:
    """The place of an output that is given by its name, or by its number from 0."""
    names = [column.name for column in encoding_of(model).targets]
    if isinstance(output, str):
        if (position := Names(names, "the model").match(output)) is not None:
            return position
        output = int(output) if output.isdecimal() else output
    if isinstance(output, Integral) and 0 <= int(output) < len(names):
        return int(output)
    raise ValueError(f"The model has no output {output!r}. It has {named(names)}, numbered from 0.")


def class_position(model: Any, wanted: object) -> int:
    """The place of a class in ``classes_``."""
    names = class_names(model)
    position = Names(names, "the model").match(
        label(wanted) if isinstance(wanted, float) else str(wanted)
    )
    if position is None:
        raise ValueError(f"The model has no class {wanted!r}. It has {named(names)}.")
    return position


def class_numbers(model: Any, y: ArrayLike, n: int) -> Array:
    """Each label's place in ``classes_``."""
    labels = np.asarray(y, dtype=object).reshape(-1)
    if len(labels) != n:
        raise ValueError(f"y must have a label for each of X's {n} rows, but has {len(labels)}.")
    places = {label: at for at, label in enumerate(model.classes_.tolist())}
    try:
        return np.array([places[label] for label in labels], dtype=np.intp)
    except KeyError as error:
        raise ValueError(
            f"y has the label {error}, but the model knows only {named(class_names(model))}."
        ) from None


def logit_weights(link: Network) -> tuple[Array, Array]:
    """A classifier's ``a`` and ``c`` with a logit for each class. The first of two gets 0."""
    a, c = link.a.reshape(len(link.a), link.c.size), link.c.reshape(-1)
    return (np.c_[np.zeros(len(a)), a], np.r_[0, c]) if len(c) == 1 else (a, c)
