"""What is known of some outputs over a space: the boundary between models and their users.

Studies, suggestions and questions ask a `Surrogate`, and read nothing else of the model behind it.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtr

from fewdim._math.arrays import Array


class Posterior(Protocol):
    """A normal belief about m outputs at n points, on the scale of `Surrogate.warp`."""

    @property
    def mean(self) -> Array:
        """(n, m)"""

    @property
    def deviation(self) -> Array:
        """(n, m): the standard deviation of the noise-free function: the epistemic part."""

    @property
    def noise(self) -> Array:
        """The standard deviation of a run about that function. It broadcasts to (n, m)."""


class Marginals(NamedTuple):
    """A `Posterior` that is worked out already."""

    mean: Array
    deviation: Array
    noise: Array


class Surrogate(Protocol):
    def posterior(self, U: Array) -> Posterior:
        """At rows U (n, d) of the space's unit cube."""

    def warp(self, Y: Array) -> Array:
        """Outputs (..., m) in the user's units, on the scale where the posterior is normal.

        It is increasing, and takes infinite values.
        """


def chance_within(surrogate: Surrogate, U: Array, lower: Array, upper: Array) -> Array:
    """(n, m): the chance that a run at each row gives each output between its limits (m,)."""
    at, ends = surrogate.posterior(U), surrogate.warp(np.array([lower, upper]))
    below = ndtr((ends[:, None] - at.mean) / np.hypot(at.deviation, at.noise))
    return np.asarray(below[1] - below[0])
