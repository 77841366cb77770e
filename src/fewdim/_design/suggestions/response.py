"""The one number that a suggestion steers, as a function of the indices."""

from typing import Any

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names, class_position, logit_weights, output_position
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._text.wording import named, quoted


class Output:
    """One output of a regressor, on the scale that it was fitted on."""

    def __init__(self, model: Any, output: object) -> None:
        targets, link = fitted_model(model).encoder.targets, fitted_model(model).numeric.link
        if output is None and len(targets) > 1:
            raise ValueError(
                f"The model has several outputs ({named(c.name for c in targets)}). Say which one "
                "the goal is for, with output= in Python or --target on the command line."
            )
        at = 0 if output is None else output_position(model, output)
        a, c = link.a.reshape(len(link.a), link.c.size)[:, at], link.c.reshape(-1)[at]
        self._link = Network(link.W, link.b, a, c, softness=link.softness)
        self._log, self.name = targets[at].log_link, quoted(targets[at].name)

    def __call__(self, Z: Array) -> Array:
        return self._link.predict(Z)

    def gradient(self, z: Array) -> Array:
        return np.asarray(self._link.gradient(z[None])[0])

    def in_units(self, level: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(level) if self._log else level

    def level(self, value: float) -> float:
        if not self._log:
            return value
        return float(np.log(value)) if value > 0 else -np.inf


class Odds:
    """The log-odds of one class, which keep a slope where its probability has none."""

    def __init__(self, model: Any, output: object) -> None:
        names, link = class_names(model), fitted_model(model).numeric.link
        if output is None and len(names) > 2:
            raise ValueError(
                f"The model has several classes ({named(names)}). Say whose probability the goal "
                "is for, with output= in Python or --target on the command line."
            )
        at = 1 if output is None else class_position(model, output)
        a, c = logit_weights(link)
        # Each other class's logit, less this one's.
        a, c = np.delete(a - a[:, [at]], at, axis=1), np.delete(c - c[at], at)
        self._rivals = Network(link.W, link.b, a, c, softness=link.softness)
        self.label, self.name = names[at], f"the probability of {quoted(names[at])}"

    def __call__(self, Z: Array) -> Array:
        return np.asarray(-logsumexp(self._rivals.predict(Z), axis=1))

    def gradient(self, z: Array) -> Array:
        shares = softmax(self._rivals.predict(z[None])[0])
        return np.asarray(-shares @ self._rivals.gradient(z[None])[0])

    def in_units(self, level: Any) -> Any:
        return expit(level)

    def level(self, value: float) -> float:
        return float(logit(np.clip(value, 0, 1)))


Response = Output | Odds


def response_of(model: Any, output: object) -> Response:
    return Odds(model, output) if hasattr(model, "classes_") else Output(model, output)
