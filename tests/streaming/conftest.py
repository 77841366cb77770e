import pytest


@pytest.fixture
def small_limits(monkeypatch):
    """A table of over 800 rows is streamed, in many blocks and pieces, with a sample of 400."""
    limits = {
        "_data.streaming.sample.SAMPLE_ROWS": 400,
        "_data.columns.large.LARGE_NUMBERS": 0,
        "_data.columns.large.PIECE_CELLS": 8000,
        "_data.tables.parquet.PIECE_CELLS": 8000,
        "_data.tables.parquet.BLOCK_CELLS": 4000,
        "_data.tables.text.BLOCK_CELLS": 4000,
        "_data.streaming.partitions.BLOCK_CELLS": 8000,
    }
    for name, value in limits.items():
        monkeypatch.setattr(f"fewdim.{name}", value)
