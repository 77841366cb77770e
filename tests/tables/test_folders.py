"""A folder of files as one table."""

import numpy as np
import pandas as pd
import pytest

from fewdim._cli import outputs
from fewdim._data.tables import text

FRAME = pd.DataFrame({"x": np.arange(6) / 4, "kind": list("aabbcc"), "y": np.arange(6) ** 2 / 8})


@pytest.fixture
def parts(tmp_path):
    for number in (1, 2, 10):
        FRAME.assign(x=FRAME.x + number).to_parquet(tmp_path / f"part.{number}.parquet")
    return tmp_path


def test_each_file_keeps_its_own_dialect_and_order_of_columns(read, saved, tmp_path):
    saved("x,y\n1.5,2\n\n3,4\n", "day9.csv")
    saved("y;x\n6,5;5,5\n8,5;7,5\n", "day10.csv")
    saved("These are the runs.", "readme.md")
    saved("", "_SUCCESS")
    cells, table = read(tmp_path)
    assert cells.to_dict("list") == {"x": [1.5, 3, 5.5, 7.5], "y": [2, 4, 6.5, 8.5]}
    assert list(cells.index[1:3]) == ["4 of day9.csv", "2 of day10.csv"]
    assert f"Skipped readme.md in {tmp_path}: not named like a table." in table.notes


def test_the_total_of_each_file_is_left_out(train, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CELLS", 9)
    for name in ("a.csv", "b.csv"):
        rows = "".join(f"k{n % 2},{n + 0.5},{n * n}\n" for n in range(6))
        saved(f"kind,x,y\n{rows}Total,18,55\nMean,3,9.167\n", name)
    training, notes = train(tmp_path)
    assert training.y.tolist() == [0, 1, 4, 9, 16, 25] * 2
    assert "a.csv and b.csv: Left out lines 8 and 9: a total or mean" in notes


def test_an_empty_partition_is_skipped(read, parts):
    FRAME[:0].to_parquet(parts / "part.0.parquet")
    assert read(parts)[0].x[::6].tolist() == [1, 2, 10]


@pytest.mark.parametrize("index", [False, True])
def test_so_is_a_text_file_with_only_the_header_but_not_with_another_line(read, tmp_path, index):
    for number, rows in enumerate([FRAME[:0], FRAME, FRAME[:0]]):
        rows.to_csv(tmp_path / f"{number}.part", index=index)
    assert read(tmp_path)[0].y.tolist() == FRAME.y.tolist()
    (tmp_path / "2.part").write_text("Access denied\n")
    with pytest.raises(ValueError, match=r"2\.part\. It has no rows of data"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "It may be damaged"),
        (
            lambda path: path.write_bytes(b"PAR1\x15" + bytes(99) + path.read_bytes()[104:]),
            "damaged",
        ),
        (lambda path: path.write_bytes(b""), "Cannot read"),
        (FRAME.to_csv, "not a Parquet file"),
        (FRAME.rename(columns={"x": "z"}).to_parquet, "it lacks 'x', and has 'z'"),
        (FRAME.assign(y=list("12345?")).to_parquet, "missing or infinite value in 'y'"),
        (FRAME.assign(y=list("12345z")).to_parquet, "has 'z' on row 6 of"),
    ],
)
def test_a_damaged_or_mismatched_file_is_named(train, parts, damage, words):
    damage(parts / "part.1.parquet")
    with pytest.raises(ValueError, match=words) as error:
        train(parts)
    assert "part.1.parquet" in str(error.value)


def test_no_output_replaces_a_file_of_the_folder(saved, tmp_path):
    with pytest.raises(ValueError, match="is also an input"):
        outputs.check_output(saved("x,y\n1,2\n", "day1.csv"), outputs.CSV, [tmp_path])
    outputs.check_output(tmp_path / "model.fewdim", outputs.MODEL, [tmp_path])


def test_linked_partitions_are_read_once_and_loops_end(read, tmp_path):
    table, elsewhere = tmp_path / "table", tmp_path / "elsewhere"
    for shift, folder in enumerate([table / "day=1", elsewhere]):
        folder.mkdir(parents=True)
        FRAME.assign(x=shift).to_parquet(folder / "part.parquet")
    (table / "day=2").symlink_to(elsewhere)
    (table / "day=1" / "latest.parquet").symlink_to("part.parquet")
    (table / "up").symlink_to(tmp_path)
    (elsewhere / "back").symlink_to(table)
    cells, _ = read(table)
    assert (list(cells.day), list(cells.x)) == ([1] * 6 + [2] * 6, [0] * 6 + [1] * 6)
    assert cells.index[0] == "1 of day=1/part.parquet"

    (table / "day=2.5").symlink_to(tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match=r"day=2\.5"):
        read(table)
