"""From a selection in scaled units to the numeric model."""

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.model import NumericModel
from fewdim._selection.select import Selection
from fewdim._solvers.losses import Deviance
from fewdim._solvers.problem import Sample

# Rows enough to average the squared gradients over.
ACTIVITY_ROWS = 4000


def summarised(
    selection: Selection,
    sample: Sample,
    scale: Array,
    y_mean: Array,
    y_scale: Array,
    given: tuple[str, ...],
) -> NumericModel:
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
    return NumericModel(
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
