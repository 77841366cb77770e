"""When a table is streamed, and how many of its rows are held at a time."""

from fewdim._data.tables.table import BLOCK_CELLS, PIECE_CELLS

# A table is streamed from this many numbers, where a fit in memory would take about 1 GB. Besides
# its cells, such a fit holds the second number for each row.
LARGE_NUMBERS, NUMBERS_PER_ROW = 2**25, 20
# The search holds out a fifth of a sample's rows, and trains on half of the others.
SAMPLE_ROWS = 50_000
# A wide table's sample has this many cells (200 MB), but at least this share of those rows.
SAMPLE_CELLS, LEAST_SHARE = 25 * 10**6, 0.2


def most_in_memory(n_columns: int) -> int:
    """The rows of the longest table that is fitted in memory."""
    return max(LARGE_NUMBERS // (n_columns + NUMBERS_PER_ROW), 2 * sample_size(n_columns))


def sample_size(n_columns: int) -> int:
    return max(min(SAMPLE_ROWS, SAMPLE_CELLS // n_columns), int(LEAST_SHARE * SAMPLE_ROWS))


def part_size(n_columns: int) -> int:
    """The least rows for one task of a pass."""
    return PIECE_CELLS // n_columns


def block_size(n_columns: int) -> int:
    """The most rows that a task works on at once."""
    return max(BLOCK_CELLS // n_columns, 1)
