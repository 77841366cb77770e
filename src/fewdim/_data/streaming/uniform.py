"""A sample in which every row has the same chance, from blocks that are seen once."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fewdim._data.streaming.sample import OWN_STREAM
from fewdim._math.arrays import Array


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
