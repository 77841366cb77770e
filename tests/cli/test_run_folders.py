"""`fewdim run` on solvers that read and write files: folders, templates, results and retries."""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from fewdim._runner import execution
from fewdim._runner.command import check_batch_file

STUDY = ["run", "runs.csv", "--space", "space.csv", "--minimize", "y", "--budget", 3]
PARALLEL = [*STUDY, "--parallel", 3]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(execution, "FIRST_RETRY", 0.01)
    Path("space.csv").write_text("input,lower,upper,kind\nx,1,1000,integer\n")
    Path("runs.csv").write_text("x,y\n1,\n2,\n3,\n")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def table():
    return pd.read_csv("runs.csv")


def shell(script, *words):
    return ["--", "sh", "-c", script, "sh", *words]


def test_parallel_runs_that_write_one_name_keep_their_own_results_and_streams(run):
    script = "echo {x} > deck; sleep 0.3; echo y = $(cat deck); echo warning {x} >&2"
    assert run(*PARALLEL, *shell(script)).status == 0
    assert table().y.tolist() == [1, 2, 3] and not Path("deck").exists()
    for x, name in zip(table().x, table().run_folder, strict=True):
        files = {path.name: path.read_text() for path in Path(name).iterdir()}
        streams = {"fewdim.stdout": f"y = {x}\n", "fewdim.stderr": f"warning {x}\n"}
        assert files == {"deck": f"{x}\n", **streams}


def test_a_lone_run_with_no_files_stays_where_the_study_started(run):
    write("offset", "10")
    assert run(*STUDY, *shell("echo y = $(($(cat offset) + {x}))")).status == 0
    assert table().y.tolist() == [11, 12, 13] and "run_folder" not in table()


def test_the_words_of_a_command_still_find_their_files(run):
    write("tools/sim.sh", '#!/bin/sh\n. "$(dirname "$0")/lib.sh"')
    write("tools/lib.sh", 'echo y = $(cat $1)$(cat "${2#--load=}")$(cat $3/a); echo $3 > word')
    Path("tools/sim.sh").chmod(0o755)
    for name, text in {"meshes/1.msh": 4, "meshes/2.msh": 5, "meshes/3.msh": 6}.items():
        write(name, str(text))
    write("load.txt", "7"), write("steel/a", "8")
    words = ["tools/sim.sh", "meshes/{x}.msh", "--load=load.txt", "steel"]
    assert run(*PARALLEL, "--keep", "all", "--", *words).status == 0
    assert table().y.tolist() == [478, 578, 678]
    assert Path(table().run_folder[0], "word").read_text() == "steel\n"


def test_a_scratch_file_that_parallel_runs_share_gives_no_wrong_result(run):
    write("scratch.dat", "left by a trial"), write("calls.log", "begun\n")
    script = "echo {x} >> $2; echo {x} > $1; sleep 0.3; echo y = $(cat $1)"
    assert run(*PARALLEL, *shell(script, "scratch.dat", "calls.log")).err.count("rewritten")
    for x, y, reason in table()[["x", "y", "run_error"]].itertuples(index=False):
        assert y == f"{x}.0" or "scratch.dat was rewritten" in reason
    Path("runs.csv").write_text("x,y\n1,\n2,\n3,\n")
    run(*PARALLEL, "--copy", "scratch.dat", *shell(script, "scratch.dat", "calls.log"))
    assert table().y.tolist() == [1, 2, 3]


def test_templates_and_copies_arrive_under_their_own_names(run):
    write("in/deck.txt", "{{ 10 * x }}"), write("in/case/system/dict", "{{ x }}")
    write("in/mesh/cells", "{{ x }}")
    options = ["--template", "in/deck.txt", "--template", "in/case", "--copy", "in/mesh"]
    script = "echo y = $(($(cat $1) + $(cat case/system/dict))); echo spoilt >> mesh/cells"
    assert run(*STUDY, *options, *shell(script, "in/deck.txt")).status == 0
    assert table().y.tolist() == [11, 22, 33]
    assert Path("in/mesh/cells").read_text() == "{{ x }}"
    assert Path(table().run_folder[2], "mesh/cells").read_text() == "{{ x }}spoilt\n"


def test_a_design_that_a_template_cannot_take_is_a_failed_run(run):
    write("deck", "y = {{ 2 / (x - 2) }}")
    assert run(*STUDY, "--template", "deck", "--", "cat", "deck").status == 0
    assert table().y.tolist() == ["-2.0", "failed", "2.0"] and "by zero" in table().run_error[1]


@pytest.mark.parametrize("option", ["--copy", "--template"])
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("true {x}", "did not write case/out"),
        ("echo y = {x} > case/out; exit 1", "status 1"),
        ("echo y = {x} > case/out; kill -9 $$", "signal 9"),
        ("echo y = {x} > case/out; sleep 60", "timed out"),
        ("echo y = {x} > case/out; sleep 60 > /dev/null 2>&1 &", "timed out"),
    ],
)
def test_a_stale_or_unfinished_file_is_no_result(run, option, script, reason):
    write("case/out", "y = 0\n")
    timeout = 0.5 if "sleep" in script else 60
    run(
        *STUDY[:-1],
        1,
        option,
        "case",
        "--results",
        "case/out",
        "--timeout",
        timeout,
        *shell(script),
    )
    assert table().y[0] == "failed" and reason in table().run_error[0]


def test_a_results_file_is_read_once_all_who_write_it_have_ended(run):
    write("out.txt", "y = 0\n")
    script = "printf 'Drag: {x}' > $1; (sleep 0.3; echo 5 >> $1) > /dev/null 2>&1 &"
    run(*PARALLEL, "--results", "out.txt", "--read", r"y=Drag: (\S+)", *shell(script, "out.txt"))
    assert table().y.tolist() == [15, 25, 35] and Path("out.txt").read_text() == "y = 0\n"


def test_only_failed_runs_keep_their_folders_if_so_asked(run):
    run(*PARALLEL, "--keep", "failed", *shell("[ {x} != 2 ] && echo y = 1"))
    assert table().run_folder.fillna("").tolist() == ["", "runs.csv.runs/0002", ""]
    assert os.listdir("runs.csv.runs") == ["0002"]


def test_a_run_that_is_done_again_has_a_new_folder(run):
    run(*PARALLEL, *shell("echo {x} > first; exit 1"))
    table().assign(y="").to_csv("runs.csv", index=False)
    run(*PARALLEL, *shell("echo y = {x}"))
    assert table().run_folder[0] == "runs.csv.runs/0001-2"
    assert Path("runs.csv.runs/0001/first").read_text() == "1\n"


def test_retries_start_from_a_fresh_folder_and_cost_no_row(run, tmp_path):
    script = (
        f"echo >> {tmp_path}/tries{{x}}; [ -e out ] && exit; "
        f"[ $(wc -l < {tmp_path}/tries{{x}}) -ge {{x}} ] && echo y = {{x}} > out && exit; "
        "echo y = 0 > out; echo no licence >&2; exit 1"
    )
    run(*PARALLEL, "--retries", 1, "--results", "out", *shell(script))
    assert table().y.tolist() == ["1.0", "2.0", "failed"]
    assert table().run_error[2].endswith("It was tried 2 times. no licence")
    assert [len(Path(f"tries{x}").read_text()) for x in (1, 2, 3)] == [1, 2, 2]


def test_the_first_failure_shows_the_command_its_folder_and_its_last_words(run):
    err = run(*STUDY, "--results", "out", *shell("seq 1001 1100; echo bad {x} >&2; exit 1")).err
    assert err.count("Command: ") == 1 and "echo bad 1 >&2" in err
    assert f"Folder: {Path('runs.csv.runs/0001').resolve()}\n" in err
    assert "    1100\n" in err and "    bad 1\n" in err and "1001\n" not in err


def test_the_streams_act_as_pipes(run):
    script = "echo starting, please wait > /dev/stdout; echo y = {x}"
    script += "; echo one > /dev/stderr; echo two > /dev/stderr; [ {x} != 2 ]"
    run(*STUDY, *shell(script))
    assert table().y.tolist() == ["1.0", "failed", "3.0"]
    assert "one\ntwo\n" in Path("runs.csv.log").read_text()


def test_lists_get_columns_and_a_reported_failure_is_one(run):
    script = (
        """[ {x} = 1 ] && s=failed; printf '{"y": {x}, "status": "%s", "c": [4, 5]}' ${s:-ok}"""
    )
    assert "The best is on line 3" in run(*STUDY, *shell(script)).out
    assert table().y[0] == "failed" and table().c_1.tolist() == [5, 5, 5]


def test_the_folders_are_no_input_of_a_fit(run):
    rows = [f"runs.csv.runs/{x % 2},{x},{x % 7},done,{2 * x - 9 * (x % 7)}" for x in range(30)]
    write("runs.csv", "\n".join(["run_folder,x,z,run_status,y", *rows]))
    assert '"inputs": ["x", "z"]' in run("fit", "runs.csv", "--target", "y", "--json").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--template", "plain"], "Neither the command nor a template takes 'x'"),
        (["--template", "wrong"], "no input 'z'"),
        (["--template", "deck", "--copy", "lost"], "lost: No such file"),
        (["--template", "deck", "--copy", "in/deck"], "Two templates or copies are called 'deck'"),
        (["--template", "deck", "--copy", "."], "holds the table of runs"),
        (["--template", "deck", "--results", "../out"], "within a run's folder"),
        (["--template", "deck", "--results", "deck"], "afresh"),
        (["--template", "deck", "--read", "y"], "--read must be NAME=REGEX"),
        (["--template", "deck", "--read", "y=("], "not a regular expression"),
    ],
)
def test_bad_files_are_refused_before_any_run(refused, options, message):
    for name, text in {"plain": "", "wrong": "{{ z }}", "deck": "{{ x }}", "in/deck": ""}.items():
        write(name, text)
    assert message in refused(*STUDY, *options, "--", "true")
    assert not Path("runs.csv.runs").exists()


def test_windows_shell_is_given_nothing_to_act_on(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    check_batch_file(["solve.bat", "-0.5", "mild steel"])
    check_batch_file(["solve.exe", "a&b"])
    for program, word in ("solve.bat", "a&b"), ("SOLVE.CMD", "%PATH%"), ("solve.bat.", 'a"b'):
        with pytest.raises(ValueError, match="batch file"):
            check_batch_file([program, word])


@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_ngspice_needs_no_glue(run):
    deck = "divider\nV1 a 0 12\nR1 a b 1\nR2 b 0 {{ x }}\n.control\nop\nlet y = v(b)\nprint y\n"
    write("divider.cir", f"{deck}quit\n.endc\n.end\n")
    run(*PARALLEL, "--template", "divider.cir", "--", "ngspice", "-b", "divider.cir")
    assert table().y.tolist() == pytest.approx([6, 8, 9])


@pytest.mark.parametrize("holds", [[], ["mesh"]])
def test_each_run_has_its_own_of_a_folder_and_of_a_new_file(run, holds):
    Path("scratch").mkdir(), [write(f"scratch/{name}", "1") for name in holds]
    write("out/earlier.txt", "9")
    script = "echo {x} > $1/a; echo {x} > $2; sleep 0.3; echo y = $(cat $1/a)$(cat $2)"
    assert run(*PARALLEL, *shell(script, "scratch", "out/b.txt")).status == 0
    assert table().y.tolist() == [11, 22, 33]
    assert Path(table().run_folder[1], "out/b.txt").read_text() == "2\n"
