"""No command costs the user a file."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from fewdim._report import drawing

FIT = "fit beams.csv --target sag --rank 0"


@pytest.fixture(autouse=True)
def folder(beams, tmp_path, monkeypatch):
    for path in (beams.table, beams.model):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(drawing, "_address", lambda draw: "")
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
        ("export beams.fewdim -o other.fewdim", "is not a file from fewdim export"),
        ("predict beams.fewdim beams.csv -o other.fewdim", "is not a file of predictions"),
        ("predict beams.fewdim beams.csv -o index.html", "is not a file of predictions"),
        ("predict beams.fewdim beams.csv -o other.csv", "is not a file of predictions"),
    ],
)
def test_an_input_or_a_file_of_another_kind_is_kept(refused, command, message):
    before = contents()
    with redirected(0, "beams.csv", "rb"):
        assert message in refused(*command.split())
    assert contents() == before


@pytest.mark.parametrize(
    "text",
    [
        b"Call the supplier\n",
        b"Call the supplier\nabout the beams\n",
        b"\n\n",
        b"a,b\n0.30000000000000004,2.0\n",
        b"sag\n12\n3.50\n",
        b"sag,operator\n1.5,Ana\n",
        b"cost\n1.5\n0.30000000000000004\n",
        "Tr\xe4ger\n".encode("latin-1"),
    ],
)
def test_predictions_do_not_replace_other_text(refused, text):
    Path("mine").write_bytes(text)
    assert "so it is kept" in refused("predict", "beams.fewdim", "beams.csv", "-o", "mine")
    assert Path("mine").read_bytes() == text


def test_predictions_replace_those_with_other_flags(run):
    Path("out").write_text("sag,sag_lower,sag_upper\n0.30000000000000004,0.1,0.5\n")
    for flags in "--interval 0.5 --std --flag-extrapolation --indices", "", "--std":
        assert run("predict", "beams.fewdim", "beams.csv", "-o", "out", *flags.split()).status == 0
    assert Path("out").read_text().startswith("sag,sag_std\n")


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
