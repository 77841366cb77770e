"""A table of measurements, matched to a model and a space: what was set, seen, and is unknown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import numbers
from fewdim._data.encoding.frames import rows_text
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import output_position
from fewdim._math.arrays import Array, finite_array
from fewdim._questions.surrogate import warn
from fewdim._space.constraints import parse_constraints
from fewdim._space.domain import Domain
from fewdim._text.names import Names
from fewdim._text.wording import counted, named, quoted


@dataclass(frozen=True)
class Measurements:
    #: The known inputs, under the names that the space, or else the model, gives them.
    settings: pd.DataFrame
    #: The places of the m measured outputs among the model's.
    outputs: list[int]
    #: (rows, m) with NaN for what was not measured, and (m,) the noise's standard deviations.
    values: Array
    noise: Array

    @classmethod
    def match(cls, model: Any, domain: Domain, table: Any, noise: Any, output: object) -> Self:
        if not isinstance(table, pd.DataFrame | Mapping):
            raise TypeError(f"measurements must be a data frame, not a {type(table).__name__}.")
        table, encoder = pd.DataFrame(table, copy=True), fitted_model(model).encoder
        table.index = pd.Index(table.index.to_flat_index(), name=table.index.name or "row")
        columns = Names(list(map(str, table.columns)), "The table of measurements")
        listed = Names([item.name for item in domain.inputs], "The space")
        inputs = listed.names + [name for name in encoder.input_names if listed.match(name) is None]
        targets = [column.name for column in encoder.targets]
        known = _places(columns, inputs, targets)
        measured = _outputs(model, columns, known, output)
        used = {
            *known.values(),
            *(at for _, at in measured),
            *_places(columns, targets, []).values(),
        }
        if ignored := [name for at, name in enumerate(columns.names) if at not in used]:
            warn(
                f"Ignored {named(ignored)} in the measurements: no input or output has such a name."
            )
        values = np.column_stack([numbers(table.iloc[:, at], targets[o]) for o, at in measured])
        rows = ~np.isnan(values).all(axis=1)
        if not rows.any():
            raise ValueError("The table of measurements has no value of an output.")
        if not rows.all():
            warn(
                f"Left out {rows_text(table.index, ~rows)} of the measurements: no output is given."
            )
        settings = table.iloc[rows, list(known.values())].set_axis(list(known), axis=1)
        for name, cells in settings.items():
            if (empty := cells.isna().to_numpy()).any():
                raise ValueError(
                    f"The setting {quoted(name)} is missing in {rows_text(cells.index, empty)} of "
                    "the measurements. Fill it in, or remove the column if that input is unknown."
                )
        outputs = [o for o, _ in measured]
        return cls(settings, outputs, values[rows], _deviations(model, noise, outputs))


def _places(columns: Names, names: list[str], others: list[str]) -> dict[str, int]:
    """Where the table has each name. Its T is not t, if there is a T among the names or others."""
    found, own = {name: columns.match(name) for name in names}, {*names, *others}
    return {
        name: at
        for name, at in found.items()
        if at is not None and (columns.names[at] == name or columns.names[at] not in own)
    }


def _outputs(
    model: Any, columns: Names, known: dict[str, int], output: object
) -> list[tuple[int, int]]:
    """Each measured output's place among the model's, and in the table."""
    encoder = fitted_model(model).encoder
    targets = [column.name for column in encoder.targets]
    wanted = range(len(targets)) if output is None else [output_position(model, output)]
    places = _places(columns, targets, list(known))
    if found := [(o, places[targets[o]]) for o in wanted if targets[o] in places]:
        return found
    # A fit in Python never learns what its outputs are called.
    rest = [at for at in range(len(columns.names)) if at not in {*known.values(), *places.values()}]
    if not encoder.from_table and len(rest) == len(wanted):
        return list(zip(wanted, rest, strict=True))
    raise columns.unknown([targets[o] for o in wanted])


def _deviations(model: Any, noise: Any, outputs: list[int]) -> Array:
    targets = fitted_model(model).encoder.targets
    if isinstance(noise, Mapping | pd.Series):
        given = {output_position(model, name): value for name, value in noise.items()}
        if lacking := [targets[o].name for o in outputs if o not in given]:
            raise ValueError(f"The noise of {named(lacking)} is not given.")
        noise = [given[o] for o in outputs]
    values = finite_array(noise, "noise", 0, 1).ravel()
    if len(values) == len(targets):
        values = values[outputs]
    if len(values) not in (1, len(outputs)):
        raise ValueError(
            f"The noise must be one number, or one for each measured output, but there are "
            f"{counted(len(values), 'number')} for {counted(len(outputs), 'output')}."
        )
    if (values <= 0).any():
        raise ValueError(f"The noise must be a positive standard deviation, not {values.min():g}.")
    return np.broadcast_to(values, len(outputs))


def unknown_part(domain: Domain, known: list[str]) -> Domain:
    """The domain of the inputs that were not set, with the constraints on those."""
    unknown = np.array([name not in known for name in domain.names], dtype=bool)
    if not unknown.any():
        raise ValueError(
            "Nothing is unknown: each input of the space is fixed, or has a column in the "
            "measurements. Remove the columns of the inputs that you want to find."
        )
    kept = []
    for text in domain.constraints:
        parsed = parse_constraints([text], domain.inputs)
        involved = unknown[np.any([constraint.weights for constraint in parsed], axis=0)]
        if involved.any() and not involved.all():
            raise ValueError(
                f"The constraint {quoted(text)} ties an unknown input to one that the measurements "
                "set. Give the unknown input bounds of its own."
            )
        kept += [text] * int(involved.any())
    inputs = [item for item in domain.inputs if item.name not in known or item.kind == "fixed"]
    return Domain(inputs, kept)
