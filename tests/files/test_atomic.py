"""A file is written whole or not at all, and a user's text stays text in it."""

import errno
import os
import stat

import pandas as pd
import pytest

from fewdim._data.results import write_csv
from fewdim._data.writing import replacing
from fewdim._text.cells import unguarded


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.csv"
    path.write_text("old")
    return path


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_leaves_the_old_file_and_names_it(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*old\.csv"), replacing(old) as file:
        file.write(b"new")
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_links_and_permissions_survive(old):
    old.chmod(0o640)
    link = old.with_name("link.csv")
    link.symlink_to(old)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (old.read_text(), stat.S_IMODE(old.stat().st_mode)) == ("new", 0o640)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with replacing(pipe) as file:
        file.write(b"new")
    assert os.read(reader, 9) == b"new"
    os.close(reader)


def test_no_text_becomes_a_formula_or_a_control_sequence(old):
    labels = ["=1+1", " @SUM(A1)", "-5", "+x", "a\x1b]0;b", None]
    write_csv([pd.DataFrame({"=y": labels, "-z": -1.5})], old)
    assert old.read_text().splitlines() == [
        "'=y,'-z",
        *(f"{text},-1.5" for text in ["'=1+1", "'@SUM(A1)", "-5", "'+x", "a\\x1b]0;b", ""]),
    ]


@pytest.mark.parametrize(
    ("label", "written"),
    [("x;=1+1", "x;'=1+1"), ("＝1+1", "'＝1+1"), ("-1; ＠a;b", "'-1;' ＠a;b"), ("a-b;c", "a-b;c")],
)
def test_a_formula_is_guarded_in_any_locale_and_read_back(old, label, written):
    write_csv([pd.DataFrame({label: [label]})], old)
    assert old.read_text("utf-8").splitlines() == [written] * 2
    assert unguarded(written) == label
