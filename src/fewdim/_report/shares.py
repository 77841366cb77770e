"""The inputs' shares of variance over a table's rows, in numbers and in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewdim._data.encoding.column import continued_log
from fewdim._fit.clusters import evenly
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._model.fitted import FittedModel
from fewdim._model.numeric import shares
from fewdim._questions.variance_shares import Effects, at_quantiles, effects
from fewdim._report.curves import Curve, separate_outputs
from fewdim._report.words import leading_inputs
from fewdim._text.wording import SHOWN, listed

# More rows than this would not change a share or a mean curve visibly.
SAMPLE_ROWS = 4096

# The leading inputs are the fewest with this share of the variance.
LEADING = 0.9

# An input with a share under the first hardly matters; one with the second is named.
IDLE, NOTABLE = 0.01, 0.05

# Of many outputs, this many are measured, evenly spread, and so are the first few on no curve.
MEASURED_OUTPUTS, LISTED_OUTPUTS = 200, 20


@dataclass(frozen=True, eq=False)
class Subsample:
    """Encoded rows X, with their targets y in the user's units, and their first indices."""

    X: Array
    y: Array
    weights: Array
    first_index: Array

    def typical(self, count: int) -> Array:
        """The positions of `count` rows that stand for all, evenly along the first index."""
        return at_quantiles(self.first_index, self.weights, (np.arange(count) + 0.5) / count)


def scored(fitted: FittedModel, values: Array) -> Array:
    """Values of the targets as (n, outputs), in logarithms where the model is scored on those.

    If the fit chose the logarithm, a value of zero or less lies on the tangent at its knot.
    """
    values = np.array(values, dtype=np.float64).reshape(len(values), -1)
    targets, limits = fitted.encoder.targets, np.finfo(float)
    logged, knots = [c.log for c in targets], np.array([c.knot for c in targets if c.log])
    y = values[:, logged]
    on_tangent = (y <= 0) & (knots > 0)
    y = np.where(on_tangent, y, y.clip(limits.tiny, limits.max))
    values[:, logged] = continued_log(y, knots * on_tangent)
    return values


@dataclass(frozen=True, eq=False)
class Shares:
    """The effects on the `outputs` that were measured, each in units of its output's variance."""

    names: list[str]
    outputs: Array
    effects: Effects
    numbered: bool = False

    @cached_property
    def overall(self) -> Array:
        """(inputs,) the shares over all outputs, among which a curve counts as one."""
        return shares(self.effects.values.sum(axis=1))

    def of(self, outputs: Array | int) -> Array:
        """(inputs,) the shares in one output, or in several together."""
        return shares(self.effects.values[:, np.isin(self.outputs, outputs)].sum(axis=1))

    def tie(self, at: int) -> Array | None:
        return next((tie for tie in self.effects.ties if at in tie), None)

    def main_inputs(self, values: Array, count: int) -> list[int]:
        """Up to `count` inputs with the largest shares. Tied ones count as their largest."""
        pooled = values.copy()
        for tie in self.effects.ties:
            pooled[tie] = values[tie].sum() * (tie == tie[values[tie].argmax()])
        return [int(at) for at in np.argsort(-pooled, kind="stable")[:count] if pooled[at] >= IDLE]

    def sentences(self) -> Iterator[str]:
        values = self.overall
        if not values.any():
            yield "The predictions are the same for all these rows, so no input has a share."
            return
        ranked = np.argsort(-values, kind="stable")
        needed = int(np.searchsorted(values[ranked].cumsum(), LEADING)) + 1
        shown = min(max(needed, int((values >= NOTABLE).sum())), SHOWN)
        top = [f"{self._name(at)} ({values[at]:.0%})" for at in ranked[:shown]]
        if values.max() < NOTABLE:
            yield f"By share of variance, no input stands out: the largest is {top[0]}."
        else:
            yield f"By share of variance, {leading_inputs(top)}."
        if needed > SHOWN:
            yield f"It takes {needed:,} inputs to make up {LEADING:.0%}."
        tied = {at for tie in self._notable_ties() for at in tie}
        idle = [self._name(j) for j in ranked[needed:] if values[j] < IDLE and j not in tied]
        if idle and values[ranked[needed - 1]] >= IDLE:  # or else small shares are the rule
            who = listed(idle) if len(idle) <= SHOWN else f"{len(idle):,} others"
            yield f"Under {IDLE:.0%}{' each' * (len(idle) > 1)}: {who}."
        yield from self.on_ties()

    def on_ties(self) -> Iterator[str]:
        for tie in self._notable_ties():
            names = [self._name(at) for at in tie[np.argsort(-self.overall[tie], kind="stable")]]
            yield (
                f"In this table {listed(names)} move together, so their joint share of "
                f"{self.overall[tie].sum():.0%} is surer than how it is divided."
            )

    def _notable_ties(self) -> list[Array]:
        ties = sorted(self.effects.ties, key=lambda tie: -self.overall[tie].sum())
        return [tie for tie in ties[:SHOWN] if self.overall[tie].sum() >= NOTABLE]

    def _name(self, at: int) -> str:
        return "input " * self.numbered + self.names[at]


def measure(fitted: FittedModel, sample: Subsample, curves: Sequence[Curve]) -> Shares:
    """A regressor's shares are on the scale of its score, and a classifier's in probabilities."""
    names, numbered = fitted.encoder.input_names, fitted.encoder.numbered
    if fitted.classes is not None:
        found = effects(fitted, sample.X, sample.weights, fitted.probabilities)
        return Shares(names, np.arange(len(fitted.classes)), found, numbered)
    m = len(fitted.encoder.targets)
    listed_ones = np.array(separate_outputs(m, curves)[:LISTED_OUTPUTS], dtype=np.intp)
    outputs = np.unique(
        np.concatenate([evenly(m, MEASURED_OUTPUTS), listed_ones, *(c.outputs[:1] for c in curves)])
    )
    part = restricted(fitted, outputs)
    found = effects(fitted, sample.X, sample.weights, lambda Z: scored(part, part.link(Z)))
    variances = scored(fitted, sample.y)[:, outputs].var(axis=0)
    for curve in curves:
        on_it = np.isin(outputs, curve.outputs)
        variances[on_it] = variances[on_it].sum()
    values = found.values / np.where(variances > 0, variances, 1)
    return Shares(names, outputs, replace(found, values=values), numbered)


def restricted(fitted: FittedModel, outputs: Array) -> FittedModel:
    """A regressor of only these outputs."""
    numeric, targets, uncertainty = fitted.numeric, fitted.encoder.targets, fitted.uncertainty
    link = numeric.link
    a, c = link.a.reshape(len(link.a), len(targets))[:, outputs], link.c.reshape(-1)[outputs]
    link = Network(link.W, link.b, a, c, softness=link.softness)
    return replace(
        fitted,
        encoder=replace(fitted.encoder, targets=tuple(targets[at] for at in outputs)),
        numeric=replace(numeric, link=link, errors=numeric.errors[:, outputs]),
        uncertainty=uncertainty and uncertainty.of_outputs(outputs.tolist()),
        dispersion=None if fitted.dispersion is None else fitted.dispersion[:, outputs],
    )
