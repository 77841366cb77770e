from pathlib import Path

import pytest

from fewdim._data.columns.roles import ColumnRequest
from fewdim._data.columns.training import prepare
from fewdim._data.tables.opening import open_table
from fewdim._data.tables.options import TableOptions


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, byte for byte. A path is taken as it is."""

    def save(content, name="table.csv"):
        if isinstance(content, Path):
            return content
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    """The table's rows under their names, indexed by line, and the table itself."""

    def read_table(content, **options):
        with open_table(saved(content), TableOptions(**options)) as table:
            cells = table.without_empty(table.read())
        return cells.set_axis(table.names, axis=1), table

    return read_table


@pytest.fixture
def train(saved):
    """The table as a fit would get it, and the notes on it as one text."""

    def prepare_table(content, targets=("y",), **request):
        with open_table(saved(content), TableOptions()) as table:
            return prepare(table, ColumnRequest(targets, **request)), " ".join(table.notes)

    return prepare_table
