"""The model of one output, as a function on the unit cube."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from fewdim._data.encoding.column import continued_log
from fewdim._data.encoding.encoder import Encoder
from fewdim._estimators.base import fitted_model
from fewdim._estimators.cheap_rows import CheapRunsError
from fewdim._estimators.regressor import MultiIndexRegressor
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._model.numeric import NumericModel
from fewdim._process_state import restored_filters
from fewdim._space.domain import Domain

# Runs asked for one at a time share a fit, which is made again this often as their number doubles.
FITS_PER_DOUBLING = 4


@dataclass(frozen=True)
class CubeModel:
    """A model on coordinates X: the inputs or their logarithms, and an indicator for each choice.

    The ordered inputs come first. Its values are the output or its logarithm.
    """

    domain: Domain
    numeric: NumericModel
    encoder: Encoder

    @classmethod
    def of(
        cls,
        domain: Domain,
        U: Array,
        y: Array,
        count: int,
        limits: Array,
        cheap: tuple[Array, Array] | None = None,
    ) -> Self:
        """From finished runs, for a batch of `count`. A small batch may leave out the latest.

        A model of the logarithm could never reach a limit that is not positive, so it is not tried.
        `cheap` holds the same U and y for runs of a cheaper model.
        """
        stride = max(2 ** (len(U).bit_length() - 1) // FITS_PER_DOUBLING, 1)
        n = len(U) if count >= stride else len(U) - len(U) % stride
        may_log = bool((limits[np.isfinite(limits)] > 0).all())
        rows = _packed(domain, U[:n], y[:n])
        fitted = _fitted(rows, may_log, cheap and _packed(domain, *cheap))
        return cls(domain, fitted.numeric, fitted.encoder)

    @property
    def log_target(self) -> bool:
        return self.encoder.targets[0].log

    @property
    def rank(self) -> int:
        return len(self.numeric.loadings)

    @property
    def error(self) -> float:
        """The held-out squared error, over the variance."""
        return 1 - self.numeric.loss_gain

    def coordinates(self, U: Array) -> Array:
        X = _columns(self.domain, U)
        for at in np.flatnonzero(self.encoder.logged):
            X[:, at] = continued_log(X[:, at], self.encoder.inputs[at].knot)
        return X

    def warped(self, y: Array) -> Array:
        """Outputs on the model's scale. With a logarithm, one that is not positive is -inf."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0)) if self.log_target else y


def _columns(domain: Domain, U: Array) -> Array:
    values, unordered = domain.values(U), domain.unordered
    choices = zip(values[:, unordered].T, domain.levels[unordered], strict=True)
    return np.hstack([values[:, ~unordered], *(c[:, None] == np.arange(m) for c, m in choices)])


def _packed(domain: Domain, U: Array, y: Array) -> tuple[bytes, bytes]:
    """Runs as bytes, which can be a key."""
    return _columns(domain, U).tobytes(), y.astype(float).tobytes()


def _unpacked(rows: tuple[bytes, bytes]) -> tuple[Array, Array]:
    X, y = (np.frombuffer(part).copy() for part in rows)
    return X.reshape(len(y), -1), y


@lru_cache(maxsize=16)
def _fitted(
    rows: tuple[bytes, bytes], may_log: bool, cheap: tuple[bytes, bytes] | None
) -> FittedModel:
    """The default fit, with its own logarithms."""
    model = MultiIndexRegressor(log_target="auto" if may_log else False, random_state=0)
    with restored_filters:
        warnings.simplefilter("ignore")  # they would speak of a table that the user never gave
        if cheap is not None:
            with suppress(CheapRunsError):  # such as too few of them at the values that are held
                return fitted_model(model.fit(*_unpacked(rows), low_fidelity=_unpacked(cheap)))
        return fitted_model(model.fit(*_unpacked(rows)))
