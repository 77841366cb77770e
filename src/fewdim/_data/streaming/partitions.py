"""Dask frames and arrays as the parts of one table. Dask is imported only when given one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.streaming.parts import Parts
from fewdim._data.streaming.sizes import block_size
from fewdim._math.arrays import Array


def is_dask(X: Any) -> bool:
    return hasattr(X, "to_delayed")


def gathered(*arguments: Any) -> tuple[Any, ...]:
    """The arguments, with those that are Dask's brought into memory."""
    return tuple(given.compute() if is_dask(given) else given for given in arguments)


def by_partition(function: Callable[[Any], Array], X: Any) -> Array:
    """``function(X)``, which has a result for each row. Only the results leave the workers."""
    from dask.delayed import delayed as task

    shared = task(function, traverse=False)
    tasks = [task(_unless_empty)(shared, *pair) for pair in enumerate(_partitions(X))]
    results = [result for result in task(tasks).compute() if result is not None]
    return np.concatenate(results) if results else function(X.compute())


def _unless_empty(function: Callable[[Any], Array], number: int, rows: Any) -> Array | None:
    try:
        return function(rows) if len(rows) else None
    except ValueError as error:  # it counts the rows from the partition's first
        raise ValueError(f"In partition {number}: {error}") from None


def joined(X: Any, others: dict[str, Any]) -> Parts:
    """The columns of X and then those of the `others`, numbered from 0.

    `others` are the arguments of `fit` that have a row for each of X's. They may be in memory.
    """
    from dask.delayed import delayed as task

    columns = [_partitions(X)]
    for name, other in others.items():
        if not (is_dask(other) and _divided_alike(X, other)):
            other = _divided_like(X, other, name)
        columns.append(_partitions(other))
    parts = [task(_Partition)(["X", *others], *pieces) for pieces in zip(*columns, strict=True)]
    return Parts(parts, on_dask=True)


def _partitions(collection: Any) -> list[Any]:
    if isinstance(collection, list):
        return collection
    if hasattr(collection, "chunks") and len(collection.numblocks) == 2:
        collection = collection.rechunk({1: -1})
    # Optimised one by one, X and y would each read the file, and might be divided differently.
    return list(np.ravel(collection.to_delayed(optimize_graph=False)))


def _lengths(collection: Any) -> tuple[int, ...] | None:
    """The rows in each partition, if Dask knows them without reading any."""
    lengths: Any = collection.chunks[0] if hasattr(collection, "chunks") else (np.nan,)
    return None if np.isnan(sum(lengths)) else tuple(lengths)


def _divided_alike(X: Any, other: Any) -> bool:
    """Whether they seem so. Each partition checks that they are."""
    if _lengths(X) and _lengths(other):
        return _lengths(X) == _lengths(other)
    return len(_partitions(X)) == len(_partitions(other))


def _divided_like(X: Any, other: Any, name: str) -> Any:
    from dask.delayed import delayed as task

    if is_dask(other) and not _lengths(other):
        raise ValueError(_unlike(name))
    lengths = _lengths(X) or task([task(len)(part) for part in _partitions(X)]).compute()
    if len(other) != sum(lengths):
        raise ValueError(f"X has {sum(lengths):,} rows, but {name} has {len(other):,}.")
    if is_dask(other):
        return other.rechunk({0: tuple(lengths)})
    rows, ends = getattr(other, "iloc", other), np.cumsum(lengths)
    return [task(rows[end - n : end], traverse=False) for n, end in zip(lengths, ends, strict=True)]


def _unlike(name: str) -> str:
    return (
        f"X and {name} are divided into different partitions. Take both from one Dask frame, or "
        "give arrays whose chunk sizes are known."
    )


class _Partition:
    """The same rows of each argument, side by side."""

    def __init__(self, names: list[str], *pieces: Any) -> None:
        self._frames = [pd.DataFrame(piece, copy=False) for piece in pieces]
        for name, frame in zip(names, self._frames, strict=True):
            if len(frame) != len(self._frames[0]):
                raise ValueError(_unlike(name))

    def __sizeof__(self) -> int:
        """By this Dask knows to send the work to the rows, and not the rows to an idle worker."""
        return int(sum(frame.memory_usage().sum() for frame in self._frames))

    def __iter__(self) -> Iterator[pd.DataFrame]:
        X = self._frames[0]
        size = block_size(sum(frame.shape[1] for frame in self._frames))
        for start in range(0, max(len(X), 1), size):
            parts = [f.iloc[start : start + size].reset_index(drop=True) for f in self._frames]
            block = pd.concat(parts, axis=1, ignore_index=True)
            block.index = X.index[start : start + size]
            yield block
