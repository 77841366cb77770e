"""One whole fit on arrays. This is the entry point of the selection layer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fewdim._fit.clusters import Clusters, find_clusters
from fewdim._fit.config import Options
from fewdim._fit.dataset import (
    DistinctRows,
    canonical_order,
    distinct_rows,
    in_given_order,
    scale_dataset,
    scaled_full_table,
)
from fewdim._fit.drift import Blocks, find_blocks, is_spurious, widening
from fewdim._fit.folds import block_folds, given_folds, group_kfold
from fewdim._fit.outputs.choice import select_outputs
from fewdim._fit.outputs.searcher import Searcher
from fewdim._fit.select import Selection
from fewdim._fit.summary import summarize
from fewdim._math.arrays import Array
from fewdim._model.numeric import HeldOut, NumericModel
from fewdim._model.uncertainty.support import Support
from fewdim._model.uncertainty.variance import Uncertainty
from fewdim._process_state import one_thread
from fewdim._solvers import native
from fewdim._solvers.losses import Loss, labels_of
from fewdim._solvers.problem import CheapFit, FullTable, Sample


@dataclass(frozen=True)
class TrainingSet:
    """Checked arrays: X (n, d), Y (n,) or (n, outputs), and for each row a weight and a group.

    The gradients have shape (n, outputs, d), with NaN where they are not known.
    """

    X: Array
    Y: Array
    weights: Array
    groups: Array | None = None
    gradients: Array | None = None
    #: How many of the last columns of X are missing indicators.
    n_flags: int = 0
    #: The same rows on other scales, whose order to take, so that the two fits share their folds.
    ordered_as: "TrainingSet | None" = None
    #: The table that these rows are a weighted sample of, if it is not in memory.
    full_table: FullTable | None = None
    #: (d,) the input that each column of X encodes, if any input has several.
    owners: Array | None = None
    #: For each column of dates that came with the rows, numbers (n,) in their order.
    dates: Mapping[str, Array] = field(default_factory=dict)
    cheap: CheapFit | None = None

    @property
    def extras(self) -> tuple[str, ...]:
        """The names of what it has besides X and Y. Equal weights count as none."""
        has = {
            "weights": np.ptp(self.weights) > 0,
            "groups": self.groups is not None,
            "gradients": self.gradients is not None,
        }
        return tuple(name for name in has if has[name])


@dataclass(frozen=True)
class FitResult:
    """The model, and what the fit saw that its caller may want to warn of."""

    model: NumericModel
    #: For outputs whose given gradients disagree with their values, by what factor.
    gradient_ratios: dict[int, float]
    #: The number of distinct rows of X.
    n_designs: int
    held_out: HeldOut
    support: Support
    #: None for a classifier.
    uncertainty: Uncertainty | None
    #: (n, outputs): each row's mean held-out prediction, or NaN if it was never held out.
    row_predictions: Array
    #: The rows that the folds kept together unasked.
    clusters: Clusters | None
    #: The likelihood's own parameters, if it has any.
    dispersion: Array | None = None
    #: The blocks that were held out unasked, because the rows drift.
    blocks: Blocks | None = None


def fit_arrays(
    data: TrainingSet,
    loss: Loss,
    cv: int | Iterable[tuple[Array, Array]],
    options: Options,
    *,
    standardize: bool,
    n_jobs: int | None,
    device: str,
    seed: int,
) -> FitResult:
    """Scale the data, split it into `cv` folds or as given, search, and refit on every row."""
    X, G, rng = data.X, data.gradients, np.random.default_rng(seed)
    shape, Y = data.Y.shape[1:], data.Y.reshape(len(X), -1)
    columns, distinct = _ordering(data.ordered_as or data)
    if columns is not None:
        X, G = X.take(columns, axis=1), None if G is None else G.take(columns, axis=2)
    dataset, scale, y_mean, y_scale = scale_dataset(
        X, Y, G, loss, distinct, standardize, data.n_flags
    )
    if data.cheap:
        order = np.arange(X.shape[1]) if columns is None else columns
        dataset = replace(dataset, cheap=data.cheap.on(order, dataset.mean, dataset.inverse_scale))
    options = replace(options, config=options.config.for_table(len(distinct.rows), X.shape[1]))
    clusters = blocks = None
    if isinstance(cv, int):
        classes = labels_of(Y[distinct.rows]) if loss.is_classification else None
        if data.groups is None:
            clusters, blocks = related_rows(data.ordered_as or data, columns, distinct, classes, cv)
        if blocks:
            folds = block_folds(dataset, distinct, blocks.labels, classes, rng, options.config)
        else:
            groups = data.groups if clusters is None else clusters.labels
            folds = group_kfold(dataset, distinct, cv, groups, classes, rng, options.config)
    else:
        folds = given_folds(dataset, distinct, cv, data.groups, rng, options.config)

    order = rng.permutation(len(distinct.rows))
    all_rows = Sample(dataset, distinct.rows[order], distinct.merged()[order])
    if data.full_table:
        all_rows = replace(
            all_rows, full_table=scaled_full_table(data.full_table, columns, y_mean, y_scale)
        )
        constant = np.broadcast_to(all_rows.best_constant(), all_rows.Y.shape)
        options = replace(options, config=options.config.for_stream(all_rows.mean_loss(constant)))
    if device == "cpu":
        native.warn_if_missing()

    def by_row(selection: Selection) -> Array:
        tested = np.concatenate([fold.test.rows for fold in folds])
        return distinct.row_means(tested, loss.predict(selection.F))

    with one_thread():
        searcher = Searcher(all_rows, folds, options, n_jobs, device, seed)
        selection = select_outputs(searcher, y_scale)
        may_be_spurious = options.rank is None and not loss.is_classification
        if blocks and may_be_spurious and is_spurious(blocks, dataset.Y, by_row(selection)):
            blocks, options = replace(blocks, is_spurious=True), replace(options, rank=0)
            searcher = Searcher(all_rows, folds, options, n_jobs, device, seed)
            selection = select_outputs(searcher, y_scale)
        if selection.out_of_fold.folds[0].train.dataset is dataset:  # it may have divided them
            folds = selection.out_of_fold.folds
        y_mean = y_mean.reshape(shape)
        model = summarize(selection, all_rows, scale, y_mean, y_scale, data.extras)
        model = model if columns is None else in_given_order(model, columns)
        support, splits = Support.learn(model, data.X, folds)
        uncertainty = None
        if not loss.is_classification:
            F = selection.F * y_scale + y_mean
            factor = widening(blocks, dataset.Y, by_row(selection)) if blocks else 1
            later = replace(model, errors=model.errors * factor)
            uncertainty = Uncertainty.learn(later, support, splits, folds, Y, F, y_scale)
    n_designs = int(distinct.same_inputs[-1]) + 1
    predictions = loss.predict(selection.F) * y_scale + y_mean
    out_of_fold, tested = selection.out_of_fold, np.concatenate([f.test.rows for f in folds])
    held_out = HeldOut(tested, predictions, out_of_fold.normalized_weights, out_of_fold.clusters)
    means = distinct.row_means(tested, predictions)
    ratios = selection.gradient_ratios
    result = FitResult(model, ratios, n_designs, held_out, support, uncertainty, means, clusters)
    return replace(result, blocks=blocks)


def related_rows(
    data: TrainingSet, columns: Array | None, distinct: DistinctRows, classes: Array | None, cv: int
) -> tuple[Clusters | None, Blocks | None]:
    """The rows that repeat a design, and `cv` blocks of whole designs if those drift."""
    Y = data.Y.reshape(len(data.X), -1)
    clusters = find_clusters(data.X, Y, columns, distinct, classes, data.owners)
    designs = np.where(distinct.weights > 0, distinct.same_inputs[distinct.number], -1)
    designs = clusters.labels if clusters else designs
    classes = None if classes is None else classes[distinct.number]
    # Sweeps are listed by family, so without dates their order is no history.
    orders: list[tuple[str | None, Array]] = [*data.dates.items()]
    if not clusters or not clusters.swept:
        orders.append((None, np.arange(len(Y))))
    return clusters, find_blocks(data.X, Y, designs, orders, cv, classes)


def _ordering(data: TrainingSet) -> tuple[Array | None, DistinctRows]:
    """The columns and the rows, each in an order that ignores how they were given."""
    X, G, Y = data.X, data.gradients, data.Y.reshape(len(data.X), -1)
    if (columns := canonical_order(X, Y, data.weights, data.n_flags)) is not None:
        X, G = X.take(columns, axis=1), None if G is None else G.take(columns, axis=2)
    others = [Y] if G is None else [Y, G.reshape(len(X), -1)]
    return columns, distinct_rows(X, others, data.weights)
