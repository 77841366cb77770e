"""Which of a model's outputs, or classes, a user means."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewdim._data.encoding.column import level_label
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array, finite_array
from fewdim._math.network import Network
from fewdim._text.names import Names
from fewdim._text.wording import named


def class_names(model: Any) -> list[str]:
    """A classifier's classes, as a table would spell them."""
    return [level_label(c) for c in model.classes_.tolist()]


def output_position(model: Any, output: object) -> int:
    """The place of an output that is given by its name, or by its number from 0."""
    encoder = fitted_model(model).encoder
    names = encoder.target_names
    if isinstance(output, str):
        called = encoder.target_names_in(Names([output], "output")) or names
        if (position := Names(called, "the model").match(output)) is not None:
            return position
        output = int(output) if output.isdecimal() else output
    if isinstance(output, Integral) and 0 <= int(output) < len(names):
        return int(output)
    raise ValueError(f"The model has no output {output!r}. It has {named(names)}, numbered from 0.")


def class_position(model: Any, wanted: object) -> int:
    """The place of a class in ``classes_``."""
    names = class_names(model)
    position = Names(names, "the model").match(level_label(wanted))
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


def checked_targets(model: Any, y: Any, n: int) -> Array:
    """The true values for n rows, in the user's units, shaped like the model's predictions."""
    fitted = fitted_model(model)
    y, outputs = np.asarray(fitted.encoder.select_targets(y)), len(fitted.encoder.targets)
    if y.shape[:1] != (n,) or y.size != n * outputs:
        raise ValueError(
            f"y must have X's {n} rows and the model's {outputs} outputs, but has shape {y.shape}."
        )
    if fitted.classes is not None:
        return np.ravel(y)
    return finite_array(y, "y", 1, 2).reshape(n, *fitted.numeric.link.c.shape)


def logit_weights(link: Network) -> tuple[Array, Array]:
    """A classifier's ``a`` and ``c`` with a logit for each class. The first of two gets 0."""
    a, c = link.a.reshape(len(link.a), link.c.size), link.c.reshape(-1)
    return (np.c_[np.zeros(len(a)), a], np.r_[0, c]) if len(c) == 1 else (a, c)
