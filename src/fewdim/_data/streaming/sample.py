"""One pass that draws a sample of a table, in which nothing rare is lost.

A row of weight w gets the priority u / w, for u uniform on (0, 1). The sample holds

- the rows of least priority in the whole table;
- those of least priority in each stratum: the rows that share a category, or lack the same column;
- the rows that hold a column's least or greatest number.

Each of these sets is also found among the same sets of the table's parts, so samples merge. Let t
be the greatest of a row's thresholds, which are the first priorities left out of its sets. The row
is drawn with the chance ``min(1, w t)``, so with the weight ``max(w, 1 / t)`` any sum over the
sample is unbiased (Duffield, Lund and Thorup, 2007; Ting, 2022).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import MAX_LEVELS
from fewdim._data.encoding.learning import FEW_LEVELS
from fewdim._data.streaming.parts import Blocks, Parts
from fewdim._math.arrays import Array

# The strata of the targets share this fraction of the sample's size. Those of the inputs share as
# much as its size, and most of their rows are in the sample anyway.
TARGET_SHARE = 0.2
# A stratum keeps a row for each fold, whatever its share.
LEAST_STRATUM_ROWS = 5
# A part first returns this many times its even share of the sample.
SURPLUS = 3
# Blocks whose rows wait to be merged. Each brings its own extremes and strata.
MOST_PENDING = 64
# Keeps the priorities apart from a column that was itself drawn with the fit's seed, often 0.
OWN_STREAM = 0x5A3D1E77

#: For a block: the mask of the rows to fit, each row's weight, and any census that `+` merges.
Usable: TypeAlias = tuple[Array, Array, Any]


@dataclass(frozen=True)
class Drawn:
    """Rows drawn from a stretch of a table that has `n_rows` usable ones among `length`."""

    rows: pd.DataFrame
    #: For each row: its place in the stretch, its weight and its priority.
    places: Array
    weights: Array
    priorities: Array
    length: int
    n_rows: int
    #: No row of a priority under this has been left out.
    threshold: float = np.inf
    #: The columns that have too many different numbers for those to be categories.
    continuous: frozenset[Any] = frozenset()
    census: Any = None

    def only(self, kept: Array) -> "Drawn":
        if kept.all():
            return self
        places, weights, priorities = self.places[kept], self.weights[kept], self.priorities[kept]
        rows = self.rows.take(np.flatnonzero(kept))
        return replace(self, rows=rows, places=places, weights=weights, priorities=priorities)


@dataclass(frozen=True)
class RowSampler:
    """`inputs` and `targets` label the columns that have strata. Other columns only show their
    missing cells and extremes. The numbers in `categories` are levels even if there are many."""

    usable: Callable[[pd.DataFrame], Usable]
    inputs: frozenset[Any]
    targets: frozenset[Any]
    categories: frozenset[Any]
    size: int
    seed: int

    def draw(self, table: Parts) -> Drawn:
        """The sample, in the table's order, with the weights that make it stand for the table."""
        share = min(SURPLUS * self.size // len(table.parts) + 1, self.size)
        for most in dict.fromkeys([share, self.size]):  # a second time if the parts are uneven
            drawn = table.map_reduce(_PartSampler(self, most), self.merge)
            if (drawn.priorities <= drawn.threshold).sum() > min(self.size, drawn.n_rows - 1):
                break
        drawn, thresholds = self.judged(drawn, self.size)
        drawn = replace(drawn, weights=np.maximum(drawn.weights, 1 / thresholds))
        return drawn.only(drawn.priorities < thresholds)

    def merge(self, parts: list[Drawn], most: int | None = None) -> Drawn:
        """The sample of consecutive stretches, with at most `most` rows outside its strata."""
        starts = np.cumsum([0, *(part.length for part in parts)])
        joined = Drawn(
            _joined([part.rows for part in parts]),
            np.concatenate([part.places + at for part, at in zip(parts, starts, strict=False)]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.priorities for part in parts]),
            int(starts[-1]),
            sum(part.n_rows for part in parts),
            min(part.threshold for part in parts),
            frozenset().union(*(part.continuous for part in parts)),
            reduce(add, (part.census for part in parts)),
        )
        return self.thinned(joined, most or self.size)

    def thinned(self, drawn: Drawn, most: int) -> Drawn:
        """Without the rows that a longer stretch could not draw, but those at a threshold."""
        drawn, thresholds = self.judged(drawn, most)
        return drawn.only(drawn.priorities <= thresholds)

    def judged(self, drawn: Drawn, most: int) -> tuple[Drawn, Array]:
        """`drawn` with what its rows show of the table, and each row's greatest threshold."""
        rows, priorities = drawn.rows, drawn.priorities
        threshold, continuous = drawn.threshold, set(drawn.continuous)
        if len(rows) > most:
            threshold = min(threshold, float(np.partition(priorities, most)[most]))
        thresholds = np.full(len(rows), threshold)
        plain, ends = _plain_columns(rows, drawn.continuous)
        thresholds[ends] = np.inf
        for label in rows.columns.difference(plain, sort=False) if len(rows) else ():
            cells = rows[label]
            values = _numbers(cells)
            ends = np.array([values.argmin(), values.argmax()])
            is_full = not np.isnan(values[ends[0]])
            if not is_full and not np.isnan(values).all():
                ends = np.array([np.nanargmin(values), np.nanargmax(values)])
            thresholds[ends] = np.inf
            limit = FEW_LEVELS if label not in self.categories else MAX_LEVELS
            if label not in continuous and _exceeds(values, limit):
                continuous.add(label)
            if not (is_full and label in continuous):
                strata, count = self._strata(label, cells, values, limit * (label in continuous))
                np.maximum(thresholds, _thresholds(strata, priorities, count), out=thresholds)
        return replace(drawn, threshold=threshold, continuous=frozenset(continuous)), thresholds

    def _strata(
        self, label: Any, cells: pd.Series, values: Array, hidden: int
    ) -> tuple[Array, int]:
        """Each row's stratum or else -1, and the rows to keep of each, which merging never raises.

        A continuous column's numbers are no strata, but count as `hidden` levels.
        """
        if label not in self.inputs and label not in self.targets:
            return np.where(cells.isna(), 0, -1), 1
        chosen = np.isnan(values) if hidden else np.ones(len(cells), dtype=bool)
        codes, levels = pd.factorize(cells.array[chosen], use_na_sentinel=False)
        if len(levels) > MAX_LEVELS + 1:  # a fixed choice of them shows that there are too many
            hashes = pd.util.hash_array(np.array(list(map(str, levels)), dtype=object))
            hashes[pd.isna(levels)] = 0
            codes[hashes[codes] > np.partition(hashes, MAX_LEVELS + 1)[MAX_LEVELS + 1]] = -1
        strata = np.full(len(cells), -1)
        strata[chosen] = codes
        is_target = label in self.targets
        share = TARGET_SHARE / len(self.targets) if is_target else 1 / len(self.inputs)
        count = int(share * self.size / min(len(levels) + hidden, MAX_LEVELS))
        return strata, max(count, LEAST_STRATUM_ROWS)


@dataclass(frozen=True)
class _PartSampler:
    sampler: RowSampler
    most: int

    def __call__(self, number: int, blocks: Blocks) -> Drawn:
        sampler, pending = self.sampler, list[Drawn]()
        rng = np.random.default_rng([sampler.seed, number, OWN_STREAM])
        threshold, continuous = np.inf, frozenset[Any]()
        for block in blocks:
            used, weights, census = sampler.usable(block)
            priorities = (1 - rng.random(len(block))) / np.where(used, weights, 1)
            rows = block, np.arange(len(block)), weights, priorities
            drawn = Drawn(*rows, len(block), int(used.sum()), threshold, continuous, census)
            pending.append(sampler.thinned(drawn.only(used), self.most))
            if len(pending) == MOST_PENDING or sum(len(d.rows) for d in pending[1:]) > self.most:
                pending = [sampler.merge(pending, self.most)]
            threshold, continuous = pending[-1].threshold, pending[-1].continuous
        return sampler.merge(pending, self.most)


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One frame after another. A category stays one, even if its levels differ among them."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    categories = frames[0].select_dtypes("category").columns
    return pd.concat(frames).astype(dict.fromkeys(categories, "category"))


def _plain_columns(rows: pd.DataFrame, continuous: frozenset[Any]) -> tuple[pd.Index, Array]:
    """The continuous columns of floats without a gap, and the rows that hold their extremes.

    They have no strata, and are most of a table, so they are judged together.
    """
    is_float = [isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in rows.dtypes]
    labels = rows.columns[np.array(is_float) & rows.columns.isin(continuous) & (len(rows) > 0)]
    if not len(labels):
        return labels, np.empty(0, dtype=np.intp)
    values = rows[labels].to_numpy()
    ends = np.array([values.argmin(axis=0), values.argmax(axis=0)])
    is_full = ~np.isnan(values[ends[0], np.arange(len(labels))])  # argmin stops at a NaN
    return labels[is_full], ends[:, is_full]


def _numbers(cells: pd.Series) -> Array:
    """The numbers among the cells, and NaN for the rest."""
    if cells.dtype.kind in "fiub":
        return np.asarray(cells.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, levels = pd.factorize(cells)
    values = pd.to_numeric(np.asarray(levels, dtype=object), errors="coerce")
    return np.asarray(np.append(values.astype(np.float64), np.nan)[codes])


def _exceeds(values: Array, limit: int) -> bool:
    """Whether there are more different numbers than `limit`. Their start usually shows it."""
    values = values[~np.isnan(values)]
    return any(len(pd.unique(part)) > limit for part in (values[: 2 * limit], values))


def _thresholds(strata: Array, priorities: Array, count: int) -> Array:
    """For each row, the least priority in its stratum after the first `count`, or infinity."""
    rows = np.flatnonzero(strata >= 0)
    sizes = np.bincount(strata[rows])
    ordered = priorities[rows][np.lexsort((priorities[rows], strata[rows]))]
    limits = np.append(np.full(len(sizes), np.inf), 0)  # the last is for rows in no stratum
    limits[:-1][sizes > count] = ordered[(sizes.cumsum() - sizes + count)[sizes > count]]
    return np.asarray(limits[strata])


def uniform_sample(blocks: Iterable[pd.DataFrame], size: int) -> tuple[pd.DataFrame, int]:
    """The `size` rows of least random priority, in their order, and the number of all the rows."""
    rng, threshold, n_rows = np.random.default_rng(OWN_STREAM), np.inf, 0
    held: list[tuple[pd.DataFrame, Array]] = []
    for block in blocks:
        priorities, n_rows = rng.random(len(block)), n_rows + len(block)
        if (drawn := priorities < threshold).any():
            held.append((block[drawn], priorities[drawn]))
        if sum(len(rows) for rows, _ in held) > 2 * size:
            held = [_least(held, size)]
            threshold = held[0][1].max()
    return _least(held, size)[0], n_rows


def _least(held: list[tuple[pd.DataFrame, Array]], size: int) -> tuple[pd.DataFrame, Array]:
    frames, parts = zip(*held, strict=True)
    priorities = np.concatenate(parts)
    kept = np.sort(np.argsort(priorities)[:size])
    return pd.concat(frames).take(kept), priorities[kept]
