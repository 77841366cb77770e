"""The sample of a table that is seen once, a block at a time."""

import numpy as np
import pandas as pd
import pytest

from fewdim._data.streaming.parts import Parts
from fewdim._data.streaming.sample import RowSampler, uniform_sample

N = 6000


@pytest.fixture(scope="module")
def table():
    """Sorted by x, with one odd cell of each kind."""
    random = np.random.default_rng(0)
    kinds = np.where(np.arange(N) % 2, "a", "b").astype(object)
    kinds[-3:] = "rare"
    frame = pd.DataFrame({0: np.arange(N) / N, 1: random.normal(size=N), 2: kinds})
    frame.loc[1234, 1] = np.nan
    return frame.assign(weight=1.0)


def usable(block):
    return block.weight.to_numpy() > 0, block.weight.to_numpy(), len(block)


def drawn(frame, cuts, seed=0, n_jobs=1):
    parts = [frame.iloc[a:b] for a, b in zip([0, *cuts], [*cuts, len(frame)], strict=True)]
    blocks = [[part.iloc[: len(part) // 2], part.iloc[len(part) // 2 :]] for part in parts]
    sampler = RowSampler(usable, frozenset({0, 1, 2}), frozenset(), frozenset(), 300, seed)
    return sampler.draw(Parts(blocks, n_jobs=n_jobs))


@pytest.mark.parametrize("cuts", [[], range(500, N, 500), [*range(0, 90, 10), N - 5]])
def test_a_sorted_table_is_covered_and_nothing_rare_is_lost(table, cuts):
    sample = drawn(table, list(cuts))
    assert 300 <= len(sample.rows) < 400 and sample.census == sample.n_rows == N
    pd.testing.assert_frame_equal(sample.rows, table.iloc[sample.places])
    assert np.histogram(sample.rows[0], 5, (0, 1))[0].min() > 35
    rare = [0, table[1].idxmin(), table[1].idxmax(), 1234, N - 3, N - 2, N - 1]
    assert pd.Series(sample.weights, sample.places)[rare].tolist() == [1] * len(rare)


def test_sums_over_the_sample_are_unbiased(table):
    table = table.assign(weight=np.floor(5 * table[0]) ** 2)
    samples = [drawn(table, [2000], seed) for seed in range(12)]
    assert all(sample.rows.weight.all() for sample in samples)
    estimates = np.array([sample.weights @ sample.rows[0] for sample in samples])
    estimates /= table.weight @ table[0]
    assert estimates.std() < 0.12 and estimates.mean() == pytest.approx(1, abs=0.05)


def test_the_sample_is_fair_to_a_column_that_was_drawn_with_the_same_seed(table):
    table = table.copy()
    table[0] = np.random.default_rng(0).random(N)
    assert drawn(table, [], seed=0).rows[0].mean() == pytest.approx(0.5, abs=0.08)


def test_threads_draw_the_same_rows(table):
    one, two = (drawn(table, [1000, 3000], n_jobs=n_jobs).places for n_jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_a_uniform_sample_favours_no_part_of_a_sorted_table(table):
    rows, n_rows = uniform_sample((table[at : at + 70] for at in range(0, N, 70)), 500)
    assert n_rows == N and len(rows) == 500 and rows.index.is_monotonic_increasing
    pd.testing.assert_frame_equal(rows, table.loc[rows.index])
    assert np.histogram(rows[0], 5, (0, 1))[0] == pytest.approx([100] * 5, abs=30)
