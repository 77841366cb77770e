"""From a bootstrap's refits to ranges for what a model found."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from fewdim._math.angles import principal_angles
from fewdim._math.arrays import Array
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.fitted import FittedModel
from fewdim._model.numeric import NumericModel


class Refit(NamedTuple):
    """One resample's rank, its subspace, and the scales of the inputs that the subspace is on."""

    rank: int
    subspace: ActiveSubspace
    scale: Array


@dataclass(frozen=True, eq=False)
class Replicates:
    """What each refit found. Every array has a row for each resample.

    Attributes
    ----------
    ranks : array of shape (n_resamples,)
    angles : array of shape (n_resamples, rank_)
        Column k is the largest angle between its first k + 1 directions and the model's.
    singular_values : array of shape (n_resamples, m)
    loadings : array of shape (n_resamples, rank_, d)
        Its directions, in the order and with the signs that best match the model's.
    """

    ranks: Array
    angles: Array
    singular_values: Array
    loadings: Array


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """What `bootstrap` found. All of it is on the model's standardised inputs.

    A range reaches equally far on both sides of the model's own value, as far as it must to hold
    the share `coverage` of the refits. It stops at the values that are possible.

    Attributes
    ----------
    angle : float
        A bound, in radians, on the largest angle between the model's subspace and the true one.
        A model that keeps a direction for every input spans all there is, so it gets the bound of
        its first direction.
    angles : array of shape (rank_,)
        The same bound for the first direction, for the span of the first two, and so on. It is 0
        for a span of all the inputs.
    singular_values : (lower, upper)
        Each shaped like ``subspace_.singular_values``.
    loadings : (lower, upper)
        Each shaped like ``loadings_``. Directions of about equal strength can turn into each
        other, and then have wide ranges even if their span is certain.
    rank_counts : array
        Indexed by rank from 0: how many refits chose it.
    replicates : Replicates
    """

    angle: float
    singular_values: tuple[Array, Array]
    loadings: tuple[Array, Array]
    rank_counts: Array
    angles: Array
    replicates: Replicates = field(repr=False)
    _own_loadings: Array = field(repr=False)
    _names: list[str] = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """The loadings' `estimate`, `lower` and `upper`, by direction (from 1) and input."""
        labels = [list(range(1, len(self._own_loadings) + 1)), self._names]
        lower, upper = self.loadings
        columns = {"estimate": self._own_loadings, "lower": lower, "upper": upper}
        return pd.DataFrame(
            {name: values.ravel() for name, values in columns.items()},
            pd.MultiIndex.from_product(labels, names=["direction", "input"]),
        )


def ranges_of(fitted: FittedModel, refits: list[Refit], coverage: float) -> Bootstrap:
    numeric = fitted.numeric
    (rank, d), replicates = numeric.loadings.shape, _replicates(numeric, refits)

    def around(own: Array, values: Array, least: float, most: float) -> tuple[Array, Array]:
        reach = _bound(np.abs(values - own), coverage)
        return own - np.minimum(reach, abs(own - least)), own + np.minimum(reach, abs(most - own))

    angles, sigmas = _bound(replicates.angles, coverage), numeric.subspace.singular_values
    return Bootstrap(
        angle=float(angles[0 if rank == d else -1]) if rank else 0.0,
        singular_values=around(sigmas, replicates.singular_values, 0, np.inf),
        loadings=around(numeric.loadings, replicates.loadings, -1, 1),
        rank_counts=np.bincount(replicates.ranks, minlength=rank + 1),
        angles=angles,
        replicates=replicates,
        _own_loadings=numeric.loadings,
        _names=fitted.encoder.encoded_names,
    )


def _bound(distances: Array, coverage: float) -> Array:
    """The least of each column's `distances` that the share `coverage` of them stay within."""
    return np.asarray(np.sort(distances, axis=0)[math.ceil(coverage * len(distances)) - 1])


def _replicates(numeric: NumericModel, refits: list[Refit]) -> Replicates:
    """The refits on the model's scales, where ``C = R R^T`` has the root ``R = D V diag(sigma)``.

    D holds the ratios of the scales. A refit of a lower rank lends its next directions.
    """
    own, count, m = numeric.loadings, len(refits), len(numeric.subspace.singular_values)
    sigmas, loadings = np.zeros((count, m)), np.zeros((count, *own.shape))
    angles = np.full((count, len(own)), np.pi / 2)
    for b, (_, subspace, scale) in enumerate(refits):
        root = (numeric.scale / scale)[:, None] * subspace.basis * subspace.singular_values
        basis, values, _ = np.linalg.svd(root, full_matrices=False)
        sigmas[b, : len(values)], found = values[:m], basis[:, : len(own)]
        for k in range(1, found.shape[1] + 1):
            is_all = k == len(found)  # the whole space, where an angle would be round-off
            angles[b, k - 1] = 0 if is_all else principal_angles(own[:k].T, found[:, :k])[-1]
        cosines = own @ found
        mine, theirs = linear_sum_assignment(np.square(cosines), maximize=True)
        loadings[b, mine] = (found[:, theirs] * np.copysign(1, cosines[mine, theirs])).T
    return Replicates(np.array([refit.rank for refit in refits]), angles, sigmas, loadings)
