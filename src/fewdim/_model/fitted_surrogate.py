"""A fitted model as a `Surrogate`: a function on the unit cube of a space.

A row goes from the cube (U) to the model's encoded columns (X), to its indices (Z), and to its
outputs. A caller that changes one input at a time may enter at X or Z, where that is a sum.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from fewdim._math.arrays import Array
from fewdim._math.single_precision import SinglePrecisionNetwork
from fewdim._model.finding import DataWarning
from fewdim._model.fitted import FittedModel
from fewdim._space.domain import Domain
from fewdim._text.names import Names
from fewdim._text.wording import counted, named, quoted

# The functions drawn for a range. With this many, its width is known to about 6%.
DRAWS = 200
# An observation has this many coordinates besides its inputs: for its noise, and a gross error.
NOISE_LEVELS = 2
# The most values, of all the model's outputs, that exist at one time.
MOST_ENTRIES = 2**22
# Single precision is used if its rounding is under this share of the mean held-out error, and so
# adds at most 4% to that error's variance.
ROUNDING = 0.25
# An input that the user named for a logarithm may have this chance of not being positive, as in the
# far tail of a normal one. It is then taken as the second number times its least training value.
NEGLIGIBLE, NEAR_ZERO = 1e-4, 1e-3


class FittedOutputs:
    """The m `outputs` of a model, by their places, at encoded rows. A classifier's are its logits.

    Attributes
    ----------
    name : that of the first of the outputs
    """

    def __init__(self, fitted: FittedModel, outputs: Sequence[int], seed: int = 0) -> None:
        self.fitted, self.outputs, self._seed = fitted, list(outputs), seed

    @property
    def name(self) -> str:
        return self.fitted.encoder.targets[self.outputs[0]].name

    def warp(self, Y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.where(self._logged, np.log(np.maximum(Y, 0)), Y)

    def unwarp(self, F: Array) -> Array:
        """The inverse of `warp`."""
        with np.errstate(over="ignore"):
            return np.where(self._logged, np.exp(F), F) if any(self._logged) else F

    def indices(self, X: Array) -> Array:
        return self.fitted.numeric.indices(X)

    def link(self, Z: Array) -> Array:
        """(n, m) the posterior's mean, at indices."""
        return self._selected(self.fitted.numeric.link.predict, Z, 1)[..., 0]

    def link_slopes(self, z: Array) -> Array:
        """(m, rank) the gradient of `link`, at one row of indices."""
        return np.asarray(self._selected(self.fitted.numeric.link.gradient, z[None], len(z))[0])

    def predict(self, X: Array) -> Array:
        """(n, m) in the user's units, at encoded rows."""
        return self.unwarp(self.link(self.indices(X)))

    def draws(self, X: Array) -> Array:
        """(n, m, DRAWS) functions that the model could be. They are the same in every call."""
        return self._selected(lambda rows: self.fitted.draws(rows, DRAWS, self._seed), X, DRAWS)

    def observed(self, X: Array, levels: Array, values: Array) -> Array:
        """New observations, from predictions and any of the `draws`: (n, m, 1 + draws).

        `levels` has `NOISE_LEVELS` columns for each output in turn.
        """
        parts = zip(
            self._alone, np.hsplit(levels, len(self._alone)), values.swapaxes(0, 1), strict=True
        )
        return np.stack([fitted.observed(X, u, y, self._seed) for fitted, u, y in parts], axis=1)

    def try_single_precision(self, X: Array) -> None:
        """Work in it from here on, if at rows X its rounding is lost in the model's error."""
        numeric = self.fitted.numeric
        single = replace(numeric, link=SinglePrecisionNetwork.of(numeric.link))
        Z = numeric.indices(X)
        rounding = (single.link.predict(Z) - numeric.link.predict(Z)).reshape(len(Z), -1).std(0)
        if (rounding <= ROUNDING * numeric.errors.mean(axis=0))[self.outputs].all():
            self.fitted = replace(self.fitted, numeric=single)

    @cached_property
    def _alone(self) -> list[FittedModel]:
        is_alone = len(self.fitted.encoder.targets) == 1
        return [self.fitted if is_alone else self.fitted.of_output(at) for at in self.outputs]

    @cached_property
    def _logged(self) -> list[bool]:
        return [self.fitted.encoder.targets[at].log_link for at in self.outputs]

    def _selected(self, f: Callable[[Array], Array], rows: Array, width: int) -> Array:
        """(n, m, width), from a function that gives `width` values for each output of the model."""
        step = max(MOST_ENTRIES // (width * len(self.fitted.encoder.targets)), 1)
        blocks = (f(rows[at : at + step]) for at in range(0, len(rows), step))
        return np.concatenate([F.reshape(len(F), -1, width)[:, self.outputs] for F in blocks])


class FittedSurrogate(FittedOutputs):
    """Those outputs on a domain.

    Attributes
    ----------
    columns : the name that each of the model's inputs has in the domain
    """

    def __init__(
        self, fitted: FittedModel, domain: Domain, outputs: Sequence[int], seed: int = 0
    ) -> None:
        super().__init__(fitted, outputs, seed)
        self.domain, self.columns = domain, _columns(fitted, domain)
        self._floors = _floors(fitted, domain, self.columns)
        middle = domain.from_unit(np.full((1, domain.dimension), 0.5))
        self._middle = fitted.encoder.values(middle[self.columns].rename_axis("design"))

    def posterior(self, U: Array) -> "FittedPosterior":
        return FittedPosterior(self, self.encoded(U))

    def __call__(self, U: Array) -> Array:
        """(n,) the first of the outputs, in the user's units."""
        return self.unwarp(self.posterior(U).mean)[:, 0]

    def encoded(self, U: Array, settings: pd.DataFrame | None = None) -> Array:
        """The model's encoded rows. `settings` has a value for each row, of some fixed inputs."""
        encoder, values = self.fitted.encoder, np.tile(self._middle, (len(U), 1))
        index, cells = pd.RangeIndex(len(U), name="design"), {}
        for item, u in zip(self.domain.free, U.T, strict=True):
            x, floor = item.column(u), self._floors.get(item.name)
            cells[item.name] = pd.Series(x if floor is None else np.where(x > 0, x, floor), index)
        cells.update({} if settings is None else settings.items())
        for name, (column, span) in zip(self.columns, encoder.spans(), strict=True):
            if name in cells:
                values[:, span] = column.encode(cells[name])
        return encoder.completed(values, index)


class FittedPosterior:
    """The `Posterior` at encoded rows X. Each part is computed when it is first read."""

    def __init__(self, surrogate: FittedSurrogate, X: Array) -> None:
        self._surrogate, self._X = surrogate, X

    @cached_property
    def mean(self) -> Array:
        return self._surrogate.link(self._surrogate.indices(self._X))

    @property
    def deviation(self) -> Array:
        return self._deviations[0]

    @property
    def noise(self) -> Array:
        return self._deviations[1]

    @cached_property
    def _deviations(self) -> tuple[Array, Array]:
        fitted, outputs = self._surrogate.fitted, self._surrogate.outputs
        if fitted.uncertainty is None:
            raise ValueError("This model kept nothing to give standard deviations from.")
        epistemic, noise = fitted.uncertainty.deviations(fitted.numeric, self._X)
        return epistemic[:, outputs], noise[:, outputs]


def _columns(fitted: FittedModel, domain: Domain) -> list[str]:
    encoder, names = fitted.encoder, [item.name for item in domain.inputs]
    if not encoder.has_names and len(names) != len(encoder.inputs):
        raise ValueError(
            f"The model has {counted(len(encoder.inputs), 'input')} without names, so the space "
            f"must list just those, in their order, but it has {len(names):,}."
        )
    columns = [names[at] for at in encoder.locate(Names(names, "The space", noun="input"))[0]]
    if unused := [name for name in domain.names if name not in columns]:
        message = f"The model has no input {named(unused)}, so it shows no effect of that."
        warnings.warn(message, DataWarning, stacklevel=4)
    return columns


def _floors(fitted: FittedModel, domain: Domain, columns: list[str]) -> dict[str, float]:
    """For each free input whose logarithm has no knot, what stands for 0 or less."""
    encoder, least, floors = fitted.encoder, fitted.numeric.input_range[0], {}
    lowest = domain.from_unit(np.full((1, domain.dimension), NEGLIGIBLE))
    numeric = {item.name for item in domain.free if item.kind != "choice"}
    for name, (column, span) in zip(columns, encoder.spans(), strict=True):
        if not column.log or column.knot or name not in numeric:
            continue
        if not lowest[name][0] > 0:
            raise ValueError(
                f"The model takes the logarithm of {quoted(name)}, so the space must keep that "
                "input positive."
            )
        floors[name] = NEAR_ZERO * float(np.exp(least[span.start]))
    return floors
