"""Directions in logarithms, written as the products that they are."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats.qmc import Sobol

from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._text.wording import listed, quoted

# The most logarithms that a sentence names.
NAMED_LOGARITHMS = 12

# A direction is a product if logarithms hold this share of its squared loadings.
LOGGED_SHARE = 0.5

# The most factors of a product, and the least loading of one that is written.
FACTORS, LEAST_LOADING = 8, 0.02

# Directions that are written as products. Later ones are corrections, which no one recognises.
DIRECTIONS = 3

# A target follows a power law if a straight line in the first index has this share of its variance.
STRAIGHT = 0.8

# Points to average the link's slope over.
POINTS = 256


def logarithms_taken(model: Any) -> list[str]:
    """A sentence that names the logarithms, if there are any."""
    if not (names := [quoted(name) for name in model.logarithms_]):
        return []
    return [
        f"Took the logarithm{'s' * (len(names) > 1)} of {listed(names, most=NAMED_LOGARITHMS)}. "
        "The directions and the linear fit are on that scale."
    ]


def products(model: Any) -> list[tuple[int, str]]:
    """The number, from 1, and the product of each leading direction that is mostly in logarithms.

    The index ``sum_j c_j log(x_j) + sum_k c_k x_k`` is the logarithm of
    ``prod_j x_j^c_j prod_k exp(c_k x_k)``, and any multiple of it is the same direction. The
    multiple is the target's slope for a power law, and otherwise gives the leading input a 1.
    """
    encoder, found = fitted_model(model).encoder, []
    for k, loadings in enumerate(model.loadings_[:DIRECTIONS]):
        if np.square(loadings[encoder.logged]).sum() < LOGGED_SHARE:
            continue
        components, slope = model.components_[k], None if k else _power(model)
        exponents = components * (
            slope or 1 / components[np.abs(loadings * encoder.logged).argmax()]
        )
        order = np.argsort(-np.abs(loadings), kind="stable")
        order = order[np.abs(loadings[order]) >= LEAST_LOADING * np.abs(loadings).max()]
        factors = [
            f"{_operand(encoder.input_names[encoder.owners[j]])}^{_exponent(exponents[j])}"
            if encoder.logged[j]
            else f"exp({exponents[j]:.3g} * {_operand(encoder.encoded_names[j])})"
            for j in order[:FACTORS]
        ]
        factors = [factor.removesuffix("^1") for factor in factors]
        found.append((k + 1, " * ".join(factors + ["..."] * (len(order) > FACTORS))))
    return found


def is_power_law(model: Any) -> bool:
    """Whether the first product has the target's own exponents."""
    return _power(model) is not None


def _power(model: Any) -> float | None:
    """The slope b of the line ``log(y) = a + b z_1``, if one logged target nearly follows it.

    A model keeps no rows, so the line is fitted to the link on normal indices that span the
    training range with 3 standard deviations on each side.
    """
    fitted = fitted_model(model)
    if not model.rank_ or [column.log for column in fitted.encoder.targets] != [True]:
        return None
    low, high = fitted.numeric.index_range
    normal: Array = ndtri(Sobol(model.rank_, scramble=False).random(POINTS) + 0.5 / POINTS)
    Z = (low + high) / 2 + (high - low) / 6 * normal
    covariance = np.cov(Z[:, 0], fitted.numeric.link.predict(Z).ravel())
    if covariance[0, 1] ** 2 <= STRAIGHT * covariance[0, 0] * covariance[1, 1]:
        return None
    return float(covariance[0, 1] / covariance[0, 0])


def _exponent(value: float) -> str:
    """Two decimals, or two digits of a small one."""
    return f"{round(value, 2):g}" if abs(value) >= 0.1 else f"{value:.2g}"


def _operand(name: str) -> str:
    if name.isdecimal():
        return f"[column {name}]"
    return name if name.isidentifier() else f"[{name}]"
