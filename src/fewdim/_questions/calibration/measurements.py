"""A table of measurements, and how well values of the unknown inputs explain it.

The residuals ``r = (y - f(settings, u)) / noise`` are taken as normal, of covariance ``I + E E^T``.
The columns of E are the drawn functions' departures from f, also over the noise. So an error that
the model makes at every setting counts once, however many measurements there are.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import numbers
from fewdim._data.encoding.frames import rows_text
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import output_position
from fewdim._math.arrays import Array, finite_array, row_blocks
from fewdim._model.fitted_surrogate import DRAWS, FittedSurrogate
from fewdim._questions.answers import POOLED_WIDTH, warn
from fewdim._space.constraints import parse_constraints
from fewdim._space.domain import Domain
from fewdim._space.inputs import fixed
from fewdim._text.names import Names
from fewdim._text.wording import counted, named, quoted

# A residual is cut off here, so that its square is finite where a logged output overflows.
LARGEST = 1e100
# The noise is at least this share of the largest measurement. That is far under any model's error,
# and keeps the whitened residuals above round-off.
LEAST_NOISE = 1e-12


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
        targets = encoder.target_names_in(columns) or encoder.target_names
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
    called = encoder.target_names_in(columns)
    targets = called or encoder.target_names
    wanted = range(len(targets)) if output is None else [output_position(model, output)]
    places = _places(columns, targets, list(known))
    if found := [(o, places[targets[o]]) for o in wanted if targets[o] in places]:
        return found
    rest = [at for at in range(len(columns.names)) if at not in {*known.values(), *places.values()}]
    if called is None and len(rest) == len(wanted):
        encoder.warn_of_order([columns.names[at] for at in rest], [targets[o] for o in wanted])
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


def unknown_part(domain: Domain, settings: pd.DataFrame) -> Domain:
    """The domain in which only the unknown inputs are free, with what ties those together."""
    known = list(settings.columns)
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
    for pair in domain.correlation:
        if set(pair) <= set(domain.names) and len(set(pair).intersection(known)) == 1:
            warn(
                f"The correlation of {named(pair)} is not used, since the measurements set one of "
                "them. A setting says nothing about an unknown input."
            )
    inputs = {item.name: item for item in domain.inputs}
    for name, cells in settings.items():
        if name in domain.names or name not in inputs:
            inputs[name] = fixed(name, cells.iloc[0])
    return Domain(list(inputs.values()), kept, correlation=domain.correlation)


class Residuals:
    """At rows U (n, k) on the cube of the unknown inputs, for the N values that were measured."""

    def __init__(self, surrogate: FittedSurrogate, measured: Measurements) -> None:
        self.surrogate, self._measured = surrogate, measured
        self._seen = ~np.isnan(measured.values)
        largest = np.where(self._seen, abs(measured.values), 0).max(axis=0)
        self._noise = np.maximum(measured.noise, LEAST_NOISE * largest)
        settings, domain = measured.settings, surrogate.domain
        middle = np.full((len(settings), domain.dimension), 0.5)
        # Each input is encoded alone, so a row at any setting is the domain's own row plus a step.
        steps = surrogate.encoded(middle, settings) - surrogate.encoded(middle[:1])
        self._steps, self._repeats = np.unique(steps, axis=0, return_inverse=True)
        self._index_steps = surrogate.indices(self._steps) - surrogate.indices(0 * steps[:1])

    def rows(self, U: Array) -> Array:
        """(n * distinct settings, d) the encoded rows of each u at every setting."""
        return np.vstack(list(self.surrogate.encoded(U)[:, None] + self._steps))

    def __call__(self, U: Array) -> Array:
        """(n, N)"""
        surrogate, parts = self.surrogate, []
        Z = surrogate.indices(surrogate.encoded(U))
        for rows in row_blocks(len(Z), self._seen.size // 16):
            F = surrogate.unwarp(surrogate.link(np.vstack(list(Z[rows, None] + self._index_steps))))
            parts.append(self._scaled(self._measured.values - self._by_row(F)))
        return np.concatenate(parts)

    def whitener(self, U: Array) -> Callable[[Array], Array]:
        """``r (I + E E^T)^(-1/2)`` as a function of r, for the model's mean error over rows U."""
        X = self.rows(U)
        departures = POOLED_WIDTH * (self.surrogate.draws(X) - self.surrogate.predict(X)[..., None])
        E = np.vstack([self._scaled(self._by_row(F)) for F in np.moveaxis(departures, 2, 0)])
        _, singular, Vt = np.linalg.svd(E / np.sqrt(len(U) * DRAWS), full_matrices=False)
        removed = 1 - 1 / np.hypot(1, singular)
        return lambda R: R - (R @ Vt.T * removed) @ Vt

    def _by_row(self, F: Array) -> Array:
        """From (n * distinct settings, m) to (n, rows, m)."""
        return np.asarray(F.reshape(-1, len(self._steps), F.shape[1])[:, self._repeats.ravel()])

    def _scaled(self, F: Array) -> Array:
        scaled = (F / self._noise)[:, self._seen]
        return np.asarray(np.nan_to_num(scaled, nan=LARGEST).clip(-LARGEST, LARGEST))
