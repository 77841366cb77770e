"""No command costs the user a file."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from fewdim._report import pictures

FIT = "fit beams.csv --target sag --rank 0"


@pytest.fixture(autouse=True)
def folder(beams, tmp_path, monkeypatch):
    for path in (beams.table, beams.model):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pictures, "_picture", lambda draw, *texts: pictures.Picture("", *texts))
    shutil.copy("beams.csv", "other.csv")
    shutil.copy("beams.fewdim", "other.fewdim")
    Path("index.html").write_text("<!DOCTYPE html><title>Mine</title>")
    Path("link.csv").hardlink_to("beams.csv")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@contextmanager
def redirected(descriptor, name, mode):
    saved = os.dup(descriptor)
    try:
        with open(name, mode) as file:
            os.dup2(file.fileno(), descriptor)
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit - --target sag -o beams.csv", "also an input"),
        ("predict beams.fewdim - -o link.csv", "also an input"),
        ("report beams.fewdim - -o beams.csv", "also an input"),
        (f"{FIT} -o other.csv", "is not a fewdim model"),
        (f"{FIT} --report other.fewdim", "is not a fewdim report"),
        ("report beams.fewdim beams.csv -o index.html", "is not a fewdim report"),
        ("export beams.fewdim -o other.fewdim", "is not a graph"),
        ("predict beams.fewdim beams.csv -o other.fewdim", "is not a file of predictions"),
        ("predict beams.fewdim beams.csv -o index.html", "is not a file of predictions"),
        ("predict beams.fewdim beams.csv -o other.csv", "a table of the model's inputs"),
    ],
)
def test_an_input_or_a_file_of_another_kind_is_kept(refused, command, message):
    before = contents()
    with redirected(0, "beams.csv", "rb"):
        assert message in refused(*command.split())
    assert contents() == before


def test_the_posters_table_does_not_replace_another(refused):
    shutil.copy("beams.csv", "table.csv")
    assert "is not the poster's table" in refused("reproduce", "-o", ".")


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} -o",
        "report beams.fewdim beams.csv -o",
        "export beams.fewdim -o",
        "predict beams.fewdim beams.csv --indices -o",
    ],
)
def test_a_command_replaces_an_empty_file_and_then_its_own(run, command):
    Path("out").touch()
    assert [run(*command.split(), "out").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "shortcut"])
def test_a_descriptor_is_appended_to(run, name):
    Path("shortcut").symlink_to("/dev/stdout")
    Path("log").write_text("earlier\n")
    with redirected(1, "log", "ab"):
        run("predict", "beams.fewdim", "beams.csv", "-o", name)
    assert Path("log").read_text() == "earlier\n" + run("predict", "beams.fewdim", "beams.csv").out


@pytest.mark.parametrize("flags", ["", "-o /dev/stdout"])
def test_results_are_not_appended_to_their_own_table(refused, flags):
    with redirected(1, "beams.csv", "ab"):
        assert "also an input" in refused("predict", "beams.fewdim", "beams.csv", *flags.split())
