"""A fitted regressor as a function on the unit cube of a space, with the functions it may be."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import output_position
from fewdim._math.arrays import Array
from fewdim._model.finding import DataWarning
from fewdim._model.fitted import FittedModel
from fewdim._questions.quick import QuickNetwork
from fewdim._space.domain import Domain
from fewdim._text.names import Names
from fewdim._text.wording import counted, named, quoted

# The functions drawn for a range. With this many, its width is known to about 6%.
DRAWS = 200
# The most drawn values, of all the outputs, that exist at one time.
DRAWN_ENTRIES = 2**22
# Single precision is used if its rounding is under this share of the mean held-out error, and so
# adds at most 4% to that error's variance.
ROUNDING = 0.25
# The share of rows that may extrapolate without a warning. Of held-out rows, up to 3% do.
ORDINARY_SHARE = 0.1
# A logged input may have this chance of not being positive, as in the far tail of a normal one.
# It is then taken as the second number times its least training value.
NEGLIGIBLE, NEAR_ZERO = 1e-4, 1e-3


def regressor_of(model: Any) -> FittedModel:
    """What a model has learned, if it can say how unsure it is."""
    fitted = fitted_model(model)
    if fitted.classes is not None:
        raise ValueError(
            "This needs a model of a numeric output, but the model is a classifier. Fit a "
            "regressor to the quantity that decides the class."
        )
    if fitted.posterior is None:
        raise ValueError(
            "This model was fitted by the first release, which kept nothing to give the ranges "
            "of these answers from. Refit it on its table."
        )
    return fitted


def doubting(fitted: FittedModel) -> FittedModel:
    """The model, with drawn functions that carry its whole held-out error, noise included.

    Noise cannot be told from detail that the fit missed, and an average over the space errs by
    either one over the root of the rows. A drawn function is only as rough as its anchors are many,
    so in a larger table it carries that share of the noise.
    """
    if (posterior := fitted.posterior) is None:
        return fitted
    left = max(1 - len(posterior.support.anchors) / fitted.numeric.n_distinct_rows, 0)
    return replace(fitted, posterior=replace(posterior, noise_share=left * posterior.noise_share))


def one_output(model: Any, output: object) -> int:
    """The place of the output that a question is about."""
    targets = regressor_of(model).encoder.targets
    if output is None and len(targets) > 1:
        raise ValueError(
            f"The model has several outputs ({named(column.name for column in targets)}). Say "
            "which one with output=."
        )
    return 0 if output is None else output_position(model, output)


class Surrogate:
    """Some of a model's outputs, in the user's units. Rows U (n, d) are on the domain's cube.

    `names` are all the inputs in their order, if the domain has only some of them.
    """

    def __init__(
        self,
        fitted: FittedModel,
        domain: Domain,
        outputs: Sequence[int],
        seed: int,
        names: Sequence[str] = (),
    ) -> None:
        self.fitted, self.domain, self.outputs, self._seed = fitted, domain, list(outputs), seed
        names = list(dict.fromkeys([*names, *(item.name for item in domain.inputs)]))
        #: The name that each of the model's inputs has among those.
        self.columns = [names[at] for at in _located(fitted, names)]
        if unused := [name for name in domain.names if name not in self.columns]:
            warn(f"The model has no input {named(unused)}, so it shows no effect of that.")
        encoder, least = fitted.encoder, fitted.numeric.input_range[0]
        self._floors = {
            name: NEAR_ZERO * float(np.exp(least[start]))
            for name, column, start in zip(
                self.columns, encoder.inputs, encoder.starts, strict=True
            )
            if column.log and name in domain.names
        }
        lowest = domain.from_unit(np.full((1, domain.dimension), NEGLIGIBLE))
        for name in self._floors:
            if not pd.to_numeric(lowest[name], errors="coerce")[0] > 0:
                raise ValueError(
                    f"The model takes the logarithm of {quoted(name)}, so the space must keep "
                    "that input positive."
                )

    @property
    def name(self) -> str:
        """That of the first of the outputs."""
        return self.fitted.encoder.targets[self.outputs[0]].name

    def quicken(self, X: Array) -> None:
        """Work in single precision from now on, if at rows X that is lost in the model's error."""
        numeric, link = self.fitted.numeric, self.fitted.numeric.link
        quick = QuickNetwork(link.W, link.b, link.a, link.c, softness=link.softness)
        Z = numeric.indices(X)
        rounding = (quick.predict(Z) - link.predict(Z)).reshape(len(Z), -1).std(axis=0)
        if (rounding <= ROUNDING * numeric.errors.mean(axis=0))[self.outputs].all():
            self.fitted = replace(self.fitted, numeric=replace(numeric, link=quick))

    def encoded(self, U: Array) -> Array:
        return self.encode(self.domain.from_unit(U))

    def encode(self, frame: pd.DataFrame) -> Array:
        """The encoded rows, from a frame of all the inputs."""
        encoder = self.fitted.encoder
        inputs = frame[self.columns].assign(
            **{name: np.where(frame[name] > 0, frame[name], x) for name, x in self._floors.items()}
        )
        inputs.columns = encoder.input_names
        return encoder.completed(encoder.values(inputs), inputs.index)

    def predict(self, X: Array) -> Array:
        """(n, outputs) at encoded rows."""
        return self.link(self.fitted.numeric.indices(X))

    def link(self, Z: Array) -> Array:
        """(n, outputs) at indices."""
        step = max(DRAWN_ENTRIES // len(self.fitted.encoder.targets), 1)
        blocks = (self.fitted.link(Z[at : at + step]) for at in range(0, len(Z), step))
        return np.concatenate([F.reshape(len(F), -1)[:, self.outputs] for F in blocks])

    def draws(self, X: Array) -> Array:
        """(n, outputs, DRAWS) at encoded rows. They are the same functions in every call."""
        step = max(DRAWN_ENTRIES // (DRAWS * len(self.fitted.encoder.targets)), 1)
        blocks = (
            self.fitted.draws(X[at : at + step], DRAWS, self._seed) for at in range(0, len(X), step)
        )
        return np.concatenate([F.reshape(len(F), -1, DRAWS)[:, self.outputs] for F in blocks])

    def __call__(self, U: Array) -> Array:
        """(n,) the first of the outputs."""
        return self.predict(self.encoded(U))[:, 0]

    def allowed(self, U: Array) -> Array:
        """Whether the values that each row selects meet the constraints."""
        if not self.domain.constrained:
            return np.ones(len(U), dtype=bool)
        snapped = [item.snapped(u) for item, u in zip(self.domain.free, U.T, strict=True)]
        return self.domain.allowed(np.column_stack(snapped))


def _located(fitted: FittedModel, names: list[str]) -> list[int]:
    encoder = fitted.encoder
    if encoder.numbered and not encoder.from_table and len(names) != len(encoder.inputs):
        raise ValueError(
            f"The model has {counted(len(encoder.inputs), 'input')} without names, so the space "
            f"must list just those, in their order, but it has {len(names):,}."
        )
    return encoder.locate(Names(names, "The space", noun="input"))[0]


def warn_of_extrapolation(share: float, where: str) -> None:
    if share > ORDINARY_SHARE:
        warn(
            f"The model extrapolates {where.format(f'{share:.0%}')}, so the answer and its range "
            "rest on a guess. Add runs there."
        )


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    warnings.warn(message, category, stacklevel=3)
