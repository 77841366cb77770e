import pytest


@pytest.fixture
def small_limits(monkeypatch):
    """A table of over 800 rows is streamed, in many blocks and pieces, with a sample of 400."""
    limits = {
        "_streaming.sample.SAMPLE_ROWS": 400,
        "_columns.large.LARGE_NUMBERS": 0,
        "_columns.large.PIECE_CELLS": 8000,
        "_tables.parquet.PIECE_CELLS": 8000,
        "_tables.parquet.BLOCK_CELLS": 4000,
        "_tables.text.BLOCK_CELLS": 4000,
        "_streaming.partitions.BLOCK_CELLS": 8000,
    }
    for name, value in limits.items():
        monkeypatch.setattr(f"fewdim.{name}", value)
