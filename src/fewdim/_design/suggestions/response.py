"""The one number that a suggestion steers, on the cube of the designs that it may take."""

from typing import Any

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from fewdim._design.suggestions.bounds import secants
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names, class_position, output_position
from fewdim._math.arrays import Array
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._space.domain import Domain
from fewdim._text.wording import named, quoted


class Response:
    """One output of a regressor, on the scale that it was fitted on.

    Attributes
    ----------
    slopes : (d, rank), those of the indices in the cube's coordinates. A choice has 0.
    """

    def __init__(self, surrogate: FittedSurrogate, name: str) -> None:
        self.surrogate, self.name = surrogate, name
        ends, first, changes = secants(surrogate)
        Z = surrogate.indices(np.vstack([first, first + changes]))
        self.slopes: Array = (Z[1:] - Z[0]) / (ends[1] - ends[0])[:, None]
        self._offsets: dict[bytes, Array] = {}

    def __call__(self, U: Array) -> Array:
        """(n,) at rows of the cube."""
        return self.of_outputs(self.surrogate.posterior(U).mean)

    def indices(self, U: Array) -> Array:
        """Those of rows that share their whole numbers and choices, without encoding each."""
        domain = self.surrogate.domain
        origin = domain.snapped(U[:1]) * ~domain.continuous
        if (key := origin.tobytes()) not in self._offsets:
            self._offsets[key] = self.surrogate.indices(self.surrogate.encoded(origin))
        return np.asarray(self._offsets[key] + (U - origin) @ self.slopes)

    def at_indices(self, Z: Array) -> Array:
        return self.of_outputs(self.surrogate.link(Z))

    def with_slope(self, u: Array) -> tuple[float, Array]:
        """At one row, with the slope (d,)."""
        Z = self.indices(u[None])
        F = self.surrogate.link(Z)
        slope = self.slopes @ (self.weights(F[0]) @ self.surrogate.link_slopes(Z[0]))
        return float(self.of_outputs(F)[0]), slope

    def of_outputs(self, F: Array) -> Array:
        """(n,) from the surrogate's means (n, m)."""
        return F[:, 0]

    def weights(self, f: Array) -> Array:
        """(m,) the gradient of `of_outputs` at one row."""
        return np.ones_like(f)

    def in_units(self, levels: Array) -> Array:
        return self.surrogate.unwarp(levels[:, None])[:, 0]

    def level(self, value: float) -> float:
        return float(self.surrogate.warp(np.array([value]))[0])


class LogOdds(Response):
    """The log-odds of one class, which keep a slope where its probability has none."""

    def __init__(self, surrogate: FittedSurrogate, name: str, at: int) -> None:
        super().__init__(surrogate, name)
        # Of two classes, only the second has a logit.
        logits = np.eye(len(surrogate.outputs)) if surrogate.outputs[1:] else np.array([[0.0], [1]])
        #: (other classes, m): gives each other class's logit, less this one's.
        self._rivals = np.delete(logits - logits[at], at, axis=0)

    def of_outputs(self, F: Array) -> Array:
        return np.asarray(-logsumexp(F @ self._rivals.T, axis=1))

    def weights(self, f: Array) -> Array:
        return np.asarray(-softmax(self._rivals @ f) @ self._rivals)

    def in_units(self, levels: Array) -> Array:
        return np.asarray(expit(levels))

    def level(self, value: float) -> float:
        return float(logit(np.clip(value, 0, 1)))


def steered(model: Any, output: object) -> tuple[int, str]:
    """The place and the name of the output or the class that the goal is for."""
    fitted = fitted_model(model)
    has_classes = fitted.classes is not None
    names = class_names(model) if has_classes else [c.name for c in fitted.encoder.targets]
    if output is not None:
        at = class_position(model, output) if has_classes else output_position(model, output)
    elif len(names) == (2 if has_classes else 1):
        at = len(names) - 1
    else:
        raise ValueError(
            f"The model has several {'classes' if has_classes else 'outputs'} ({named(names)}). "
            "Say which one the goal is for, with output= in Python or --target on the command line."
        )
    return at, names[at]


def response_of(model: Any, domain: Domain, output: object) -> Response:
    fitted, (at, name) = fitted_model(model), steered(model, output)
    if fitted.classes is None:
        return Response(FittedSurrogate(fitted, domain, [at]), quoted(name))
    logits = range(len(fitted.classes) if len(fitted.classes) > 2 else 1)
    return LogOdds(
        FittedSurrogate(fitted, domain, logits), f"the probability of {quoted(name)}", at
    )
