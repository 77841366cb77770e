"""From a selection in scaled units to the numeric model."""

import numpy as np

from fewdim._fit.select import Selection
from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.numeric import NumericModel
from fewdim._solvers.problem import Sample

# Rows enough to average the squared gradients over.
ACTIVITY_ROWS = 4000


def summarize(
    selection: Selection,
    sample: Sample,
    scale: Array,
    y_mean: Array,
    y_scale: Array,
    given: tuple[str, ...],
) -> NumericModel:
    """Take a selection back to the user's units. `y_mean` is 0-d for a flat y."""
    out_of_fold, link, dataset = selection.out_of_fold, selection.link, sample.dataset
    loadings = np.ascontiguousarray(selection.subspace.basis[:, : selection.rank].T)
    F = selection.rank_outputs[selection.rank]
    classes = dataset.loss.is_classification
    predictions = [dataset.loss.predict(outputs) for outputs in selection.rank_outputs]
    scores = np.array([out_of_fold.score(at_rank) for at_rank in predictions])
    errors = np.abs(predictions[selection.rank] - out_of_fold.Y) * y_scale

    subset = sample.subsample(ACTIVITY_ROWS)
    G = (
        link.gradient(dataset.inputs(subset.rows) @ loadings.T)
        * np.sqrt(subset.normalized_weights)[:, None, None]
    )
    if classes and G.shape[1] > 1:  # a change in all logits alike changes no probability
        G -= G.mean(axis=1, keepdims=True)
    activity = np.square(np.linalg.qr(G.swapaxes(0, 1), mode="r") @ loadings).sum(axis=1)

    indices: list[Array] = []
    inputs: list[Array] = []
    rows = np.sort(sample.rows)  # a large table is read much faster in its own order
    for block in row_blocks(len(rows), len(scale)):
        X = dataset.X[rows[block]]
        Z = (X - dataset.mean) @ (loadings / scale).T
        indices += [Z.min(axis=0), Z.max(axis=0)]
        inputs = [
            np.min([X.min(axis=0), *inputs], axis=0),
            np.max([X.max(axis=0), *inputs], axis=0),
        ]

    a, c = link.a * y_scale, link.c * y_scale + y_mean
    a, c = a.reshape(len(a), *y_mean.shape), c.reshape(y_mean.shape)
    constant = out_of_fold.losses(selection.rank_outputs[0])
    gains = (constant - out_of_fold.losses(F)) / (out_of_fold.normalized_weights @ constant or 1.0)
    hyper, subspace = selection.stage.hyper, selection.subspace
    return NumericModel(
        mean=dataset.mean,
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
        rank_scores=scores,
        rank_scores_se=np.array(
            [out_of_fold.standard_error(out_of_fold.row_errors(at_rank)) for at_rank in predictions]
        ),
        output_scores=scores[[selection.rank]] if classes else out_of_fold.output_scores(F),
        linear_score=out_of_fold.score(selection.linear_predictions),
        loss_gain=float(out_of_fold.normalized_weights @ gains),
        loss_gain_se=out_of_fold.standard_error(gains),
        errors=np.empty((0, 0)) if classes else errors,
        error_shares=np.empty(0) if classes else out_of_fold.normalized_weights,
        n_distinct_rows=len(sample),
        given=given,
        best_params={
            "rank": selection.rank,
            "depth": hyper.depth,
            "alpha": float(hyper.alpha),
            "width": selection.stage.width,
            "smoothness": float(hyper.softness),
            "sparse": bool(hyper.gates),
        },
    )
