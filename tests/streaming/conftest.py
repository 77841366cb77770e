import pytest

from fewdim._data.streaming import sizes
from fewdim._data.tables import parquet, text


@pytest.fixture
def small_limits(monkeypatch):
    """A table of over 800 rows is streamed, in many blocks and pieces, with a sample of 400."""
    limits = {"SAMPLE_ROWS": 400, "LARGE_NUMBERS": 0, "PIECE_CELLS": 8000, "BLOCK_CELLS": 8000}
    for name, value in limits.items():
        monkeypatch.setattr(sizes, name, value)
    monkeypatch.setattr(parquet, "PIECE_CELLS", 8000)
    for reader in (parquet, text):
        monkeypatch.setattr(reader, "BLOCK_CELLS", 4000)
