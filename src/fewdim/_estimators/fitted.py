"""All that a fit leaves behind, in the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.select import Selection
from fewdim._solvers.losses import Deviance
from fewdim._solvers.problem import Sample

# Rows enough to average the squared gradients over.
ACTIVITY_ROWS = 4000


@dataclass(frozen=True)
class Fitted:
    """The model is ``link((X - mean) @ (loadings / scale).T)``. A model file holds these fields."""

    mean: Array
    scale: Array
    loadings: Array
    link: Network
    subspace: ActiveSubspace
    #: (2, rank): the least and greatest index over the training rows.
    index_range: Array
    #: (2, d): the least and greatest value of each input over the training rows.
    input_range: Array
    #: (outputs, d): the mean squared slope in each scaled input, with y scaled too.
    activity: Array
    rank_scores: Array
    rank_scores_se: Array
    output_scores: Array
    linear_score: float
    #: (held-out rows, outputs) and (held-out rows,): absolute errors, and their rows' weights.
    errors: Array
    error_shares: Array
    n_distinct_rows: int
    best_params: dict[str, Any]
    #: The share of a constant's held-out loss that the model removes, and its standard error.
    loss_gain: float = 0.0
    loss_gain_se: float = 0.0
    #: Which of "weights", "groups" and "gradients" the fit had.
    given: tuple[str, ...] = ()

    @property
    def components(self) -> Array:
        return np.asarray(self.loadings / self.scale)

    def indices(self, X: Array) -> Array:
        components = self.components.T
        Z = np.empty((len(X), len(self.loadings)))
        for rows in row_blocks(*X.shape):
            Z[rows] = (X[rows] - self.mean) @ components
        return Z

    def error_bound(self, coverage: float) -> Array:
        """(outputs,) the half-width of the cross-conformal interval.

        It is the ``ceil((n + 1) coverage)``-th least of the n held-out errors, or its weighted
        analogue, and infinite when the rows are too few to have one.
        """
        n = min(1 / np.square(self.error_shares).sum(), self.n_distinct_rows)
        level = coverage * (1 + 1 / n) - 1e-12
        order = self.errors.argsort(axis=0)
        place = (self.error_shares[order].cumsum(axis=0) < level).sum(axis=0)
        ranked = np.r_[
            np.take_along_axis(self.errors, order, 0), np.full_like(self.errors[:1], np.inf)
        ]
        return np.asarray(ranked[place, np.arange(len(place))])


def summarised(
    selection: Selection,
    sample: Sample,
    scale: Array,
    y_mean: Array,
    y_scale: Array,
    given: tuple[str, ...],
) -> Fitted:
    """Take a selection back to the user's units. `y_mean` is 0-d for a flat y."""
    held_out, link, table = selection.held_out, selection.link, sample.table
    loadings = np.ascontiguousarray(selection.subspace.basis[:, : selection.rank].T)
    F = selection.rank_outputs[selection.rank]
    classes = isinstance(table.loss, Deviance)

    few = sample.thinned(ACTIVITY_ROWS)
    G = link.gradient(table.inputs(few.rows) @ loadings.T) * np.sqrt(few.shares)[:, None, None]
    if classes and G.shape[1] > 1:  # a change in all logits alike changes no probability
        G -= G.mean(axis=1, keepdims=True)
    activity = np.square(np.linalg.qr(G.swapaxes(0, 1), mode="r") @ loadings).sum(axis=1)

    indices: list[Array] = []
    inputs: list[Array] = []
    rows = np.sort(sample.rows)  # a large table is read much faster in its own order
    for block in row_blocks(len(rows), len(scale)):
        X = table.X[rows[block]]
        Z = (X - table.mean) @ (loadings / scale).T
        indices += [Z.min(axis=0), Z.max(axis=0)]
        inputs = [
            np.min([X.min(axis=0), *inputs], axis=0),
            np.max([X.max(axis=0), *inputs], axis=0),
        ]

    a, c = link.a * y_scale, link.c * y_scale + y_mean
    a, c = a.reshape(len(a), *y_mean.shape), c.reshape(y_mean.shape)
    constant = held_out.losses(selection.rank_outputs[0])
    gains = (constant - held_out.losses(F)) / (held_out.shares @ constant or 1.0)
    setting, subspace = selection.stage.setting, selection.subspace
    return Fitted(
        mean=table.mean,
        scale=scale,
        loadings=loadings,
        link=Network(link.W, link.b, a, c, softness=link.softness),
        # One output keeps its units. Several have none in common, and stay scaled.
        subspace=ActiveSubspace(
            subspace.singular_values * (y_scale.item() if y_scale.size == 1 else 1), subspace.basis
        ),
        index_range=np.array([np.min(indices, axis=0), np.max(indices, axis=0)]),
        input_range=np.array(inputs, dtype=np.float64),
        activity=activity,
        rank_scores=np.array([held_out.score(F) for F in selection.rank_outputs]),
        rank_scores_se=np.array(
            [held_out.standard_error(held_out.misses(F)) for F in selection.rank_outputs]
        ),
        output_scores=np.array([held_out.score(F)]) if classes else held_out.output_scores(F),
        linear_score=held_out.score(selection.linear_outputs),
        loss_gain=float(held_out.shares @ gains),
        loss_gain_se=held_out.standard_error(gains),
        errors=np.empty((0, 0)) if classes else np.abs(F - held_out.Y) * y_scale,
        error_shares=np.empty(0) if classes else held_out.shares,
        n_distinct_rows=len(sample),
        given=given,
        best_params={
            "rank": selection.rank,
            "depth": setting.depth,
            "alpha": float(setting.alpha),
            "width": selection.stage.width,
            "smoothness": float(setting.softness),
            "sparse": bool(setting.gates),
        },
    )
