"""Fitting a table that is not in memory: a Dask table's sample, and what the model says of it."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from fewdim._data.encoding.fingerprint import fingerprint
from fewdim._data.encoding.frames import column_names
from fewdim._data.encoding.learning import positions
from fewdim._data.streaming.partitions import gathered, is_dask, joined
from fewdim._data.streaming.sample import RowSampler, Usable
from fewdim._data.streaming.sizes import sample_size
from fewdim._data.streaming.streamed import Rows, Streamed
from fewdim._estimators.inputs import checked_weights, seed_from, without_dates
from fewdim._estimators.parameters import Parameters, checked_options
from fewdim._math.arrays import Array
from fewdim._model.finding import Finding
from fewdim._model.fitted import FittedModel


def described(fitted: FittedModel, table: Streamed) -> FittedModel:
    """`fitted`, with what it says of its rows made true of the table. That takes a pass."""

    def placed(finding: Finding) -> Finding:
        among = f" This was judged on {len(table.sample):,} of the {table.n_rows:,} rows."
        rows = tuple(table.places[list(finding.rows)].tolist())
        return replace(finding, message=finding.message + among, rows=rows)

    numeric = fitted.numeric
    ends, counters = table.extent(fitted.encoder, fitted.classes, numeric.mean, numeric.components)
    given = ["weights"] * table.is_weighted + [name for name in numeric.given if name != "weights"]
    trained = f", and trained it on all {table.n_rows:,}" * bool(len(numeric.loadings))
    note = (
        f"Chose the model on a sample of {len(table.sample):,} rows{trained}. Held-out scores, "
        "intervals and standard errors come from the sample."
    )
    return replace(
        fitted,
        numeric=replace(numeric, index_range=ends, given=tuple(given)),
        fingerprint=fingerprint(counters, numeric.n_distinct_rows),
        diagnostics=tuple(map(placed, fitted.diagnostics)),
        notes=(*fitted.notes, note),
        sampled=(table.places, table.length),
    )


def sampled_if_dask(
    model: Parameters, X: Any, y: Any, weights: Any, groups: Any, gradients: Any
) -> tuple[Any, ...]:
    """X, y, the weights and the groups. For a large Dask table they are those of its sample.

    Gradients and lists of splits speak of every row, so with them the table is gathered.
    """
    if not is_dask(X):
        return X, y, weights, groups
    checked_options(model.get_params(), np.iinfo(int).max)  # before the long read
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError("A Dask X must be a frame, or a 2-D array whose columns are known.")
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    makes_splits = hasattr(model.cv, "split") and not hasattr(model.cv, "test_fold")
    if gradients is not None or not (isinstance(model.cv, Integral) or makes_splits):
        cause = "splits of its rows in cv" if gradients is None else "gradients"
        warnings.warn(f"With {cause}, a Dask table is gathered into memory.", stacklevel=3)
        return gathered(X, y, weights, groups)
    given = {
        "y": y,
        "sample_weight": None if isinstance(weights, Real) else weights,
        "groups": groups,
    }
    others = {name: _with_shape(value, name) for name, value in given.items() if value is not None}
    d, has_classes = X.shape[1], is_classifier(model)
    outputs = others["y"].shape[1] if others["y"].ndim > 1 else 1
    layout = _Layout(d, d + outputs, "sample_weight" in others, slice(d))
    targets, parts = frozenset(range(d, layout.end)), joined(X, others)
    categories = _categories(model.categorical_features, X) | (targets if has_classes else set())
    size, seed = sample_size(layout.end), seed_from(model.random_state)
    drawn = RowSampler(layout.usable, frozenset(range(d)), targets, categories, size, seed).draw(
        parts
    )
    if drawn.length <= size or not drawn.n_rows:
        return gathered(X, y, weights, groups)

    rows = drawn.rows
    if not isinstance(rows.index.name, str):
        rows = rows.set_axis(pd.Index(drawn.places, name="row"))
    sample, y = _like(X, rows.iloc[:, :d]), _like(others["y"], rows.iloc[:, d : layout.end])
    inputs = without_dates(sample, model.categorical_features, None)[0].columns
    if len(inputs) < d:
        layout = replace(layout, inputs=np.flatnonzero(sample.columns.isin(inputs)))
    about = drawn.places, drawn.length, drawn.n_rows, layout.is_weighted, has_classes
    whole = Streamed(sample, *about, parts, layout.rows)
    return whole, y, drawn.weights, None if groups is None else rows.iloc[:, -1]


def _with_shape(given: Any, name: str) -> Any:
    given = given if is_dask(given) or hasattr(given, "iloc") else np.asarray(given)
    if not 1 <= given.ndim <= 1 + (name == "y"):
        raise ValueError(f"{name} has {given.ndim} dimensions, but needs an entry for each row.")
    return given


def _categories(chosen: Any, X: Any) -> frozenset[int]:
    if isinstance(chosen, str):
        return frozenset(
            at for at, dtype in enumerate(getattr(X, "dtypes", ())) if dtype.kind in "OU"
        )
    return frozenset(positions(chosen, "categorical_features", "X", column_names(X), X.shape[1]))


def _like(given: Any, columns: pd.DataFrame) -> pd.DataFrame | pd.Series:
    """The sample's columns, under the names that they were given with."""
    if given.ndim == 1:
        return columns.iloc[:, 0].rename(
            None if hasattr(given, "chunks") else getattr(given, "name", None)
        )
    return columns.set_axis(getattr(given, "columns", range(columns.shape[1])), axis=1)


@dataclass(frozen=True)
class _Layout:
    """A block holds the inputs, the targets up to the column `end`, then any weights and groups."""

    n_inputs: int
    end: int
    is_weighted: bool
    #: The columns of X, without its dates.
    inputs: Array | slice

    def usable(self, block: pd.DataFrame) -> Usable:
        weights = np.ones(len(block))
        if self.is_weighted:
            weights = block[self.end].to_numpy(dtype=np.float64, na_value=np.nan)
            checked_weights(np.append(weights, 1), len(block) + 1)  # a block may be all zeros
        return weights > 0, weights, 0

    def rows(self, block: pd.DataFrame) -> Rows:
        used, weights, _ = self.usable(block)
        block = block if used.all() else block[used]
        return (
            block.iloc[:, self.inputs],
            block.iloc[:, self.n_inputs : self.end],
            weights[used],
        )
