"""`fewdim run`, with real processes, here and on a Dask cluster on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

# It logs each start, and waits for as long as a file with its name says so.
SIMULATOR = """
x=$1
cd "$(dirname "$0")"
echo "$x $$" >> started
while [ -e "hold-$x" ]; do sleep 0.05; done
echo "warming up"
case $2 in
  crash) echo "first line" >&2; echo "=mesh is broken" >&2; exit 3;;
  signal) kill -9 $$;;
  slow) sleep 600 & echo $! > child; wait;;
  words) echo "y is 4";;
  lost) echo '{"y": NaN, "steps": 9}';;
  *) echo "{\\"y\\": $x, \\"steps\\": 7, \\"notes\\": \\"mine\\", \\"x\\": 0}";;
esac
echo "$x" >> ended
"""
STUDY = ["run", "runs.csv", "--space", "space.csv", "--minimize", "y"]
COMMAND = ["--", "sh", "simulator.sh", "{x}"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("simulator.sh").write_text(SIMULATOR)
    Path("space.csv").write_text("input,lower,upper,kind\nx,1,1000,integer\n")
    yield
    release()


def hold(*values):
    for x in values:
        Path(f"hold-{x}").touch()


def release():
    for path in Path().glob("hold-*"):
        path.unlink()


def logged(name, column=0):
    lines = Path(name).read_text().splitlines() if Path(name).exists() else []
    return sorted(int(line.split()[column]) for line in lines)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start(*arguments):
    code = "import sys, fewdim._cli.main as m; sys.exit(m.main())"
    words = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(words, stderr=subprocess.DEVNULL, start_new_session=True)


def test_a_study_runs_the_pending_rows_and_then_its_own(run):
    Path("runs.csv").write_text("x;y;notes\n500;1,5;old\n7;;first\n7;;again\n")
    result = run(*STUDY, "--budget", 6, "--parallel", 2, *COMMAND)
    assert "6 done, 0 failed and 0 pending.\nThe best is on line 2: y = 1.5" in result.out
    assert "Run 6 of 6: y = " in result.err and "(best y = 1.5)" in result.err
    lines = Path("runs.csv").read_text().splitlines()
    assert lines[:4] == [
        "x;y;notes;steps;run_folder;run_inputs",
        "500;1,5;old;;;x",
        "7;7,0;first;7;runs.csv.runs/0002;x",
        "7;7,0;again;7;runs.csv.runs/0003;x",
    ]
    table = pd.read_csv("runs.csv", sep=";", decimal=",")[1:]
    assert (table.x == table.y).all() and sorted(table.x) == logged("started")
    assert run(*STUDY, "--budget", 6, *COMMAND).status == 0 and len(logged("started")) == 5
    assert not Path(".runs.csv.running").exists()


def test_each_kind_of_failure_is_a_failed_run_with_its_reason(run):
    reasons = {
        "crash": "status 3. =mesh is broken",
        "signal": "signal 9",
        "words": "'y is 4', is not a JSON object",
        "lost": "It gave 'nan' for 'y'",
    }
    choices = "|".join([*reasons, "fine"])
    Path("space.csv").write_text(f"input,lower,upper,choices\nx,1,1,\nhow,,,{choices}\n")
    result = run(*STUDY, "--budget", 9, *COMMAND, "{how}")
    assert result.status == 0 and "Every design of the space has been run" in result.err
    table = pd.read_csv("runs.csv", index_col="how")
    assert table.y.to_dict() == dict.fromkeys(reasons, "failed") | {"fine": "1.0"}
    assert all(reason in table.run_error[how] for how, reason in reasons.items())
    assert "first line\n=mesh is broken" in Path("runs.csv.log").read_text()


def test_a_time_out_ends_the_run_and_what_it_started(run):
    result = run(*STUDY, "--budget", 1, "--timeout", 1, *COMMAND, "slow")
    assert result.status == 2 and "timed out after 1 s" in pd.read_csv("runs.csv").run_error[0]
    wait_until(lambda: has_ended(*logged("child")))


def test_values_reach_the_command_as_they_are(run):
    Path("space.csv").write_text("input,lower,upper,choices\nx,-1,0,\nname,,,a b;$(touch no)|c\n")
    Path("runs.csv").write_text("x,name\n-1e-5,a b;$(touch no)\n")
    script = """printf '%s\\n' "$@" > given; echo '{"y": 1}'"""
    run(*STUDY, "--budget", 1, "--", "sh", "-c", script, "sh", "{name}", '{"x":{x}}', "{{x}}")
    assert Path("given").read_text() == 'a b;$(touch no)\n{"x":-0.00001}\n{x}\n'
    assert not Path("no").exists()


def test_it_stops_if_the_first_runs_all_fail(run):
    Path("runs.csv").write_text("x,y\n5,5\n")
    result = run(*STUDY, "--budget", 50, *COMMAND, "crash")
    assert result.status == 2 and "mesh is broken" in result.err.splitlines()[-1]
    assert len(logged("started")) == 8


def test_a_table_of_nothing_but_failures_says_how_to_try_them_again(run):
    Path("runs.csv").write_text("x,y\n5,failed\n")
    assert "empty their cells" in run(*STUDY, "--budget", 1, *COMMAND).err


def test_a_table_that_is_moved_away_is_not_started_afresh(run):
    arguments = [*STUDY, "--budget", 1, "--", "sh", "-c", "mv runs.csv away; sh simulator.sh {x}"]
    assert "emptied or moved" in run(*arguments).err and not Path("runs.csv").exists()
    Path("away").rename("runs.csv")
    assert "1 done" in run(*arguments).out and len(logged("started")) == 1


def test_a_result_whose_row_was_changed_meanwhile_gets_a_row_of_its_own(run):
    Path("runs.csv").write_text("x,y\n5,\n")
    script = "[ {x} = 5 ] && printf 'x,y\\n6,\\n' > runs.csv; sh simulator.sh {x}"
    assert run(*STUDY, "--budget", 2, "--", "sh", "-c", script).status == 0
    assert (
        Path("runs.csv").read_text()
        == "x,y,steps,notes,run_inputs\n6,6.0,7,mine,x\n5,5.0,7,mine,x\n"
    )


def test_a_result_finds_its_row_after_a_spreadsheet_has_rounded_it(run):
    Path("space.csv").write_text("input,lower,upper\nx,0,1\n")
    Path("runs.csv").write_text("x,y\n0.123456789,\n")
    script = "printf 'x,y\\n0.123457,\\n' > runs.csv; sh simulator.sh {x}"
    assert run(*STUDY, "--budget", 1, "--", "sh", "-c", script).status == 0
    assert (
        Path("runs.csv").read_text()
        == "x,y,steps,notes,run_inputs\n0.123457,0.123456789,7,mine,x\n"
    )


def test_a_further_output_that_is_no_number_leaves_a_workbook_readable(run):
    script = """echo '{"y": {x}, "extra": NaN}'"""
    assert run("run", "a.xlsx", *STUDY[2:], "--budget", 2, "--", "sh", "-c", script).status == 0
    table = pd.read_excel("a.xlsx")
    assert len(table) == 2 and (table.x == table.y).all() and table.extra.isna().all()


def test_a_misspelt_output_stops_it_at_once_and_loses_no_result(run):
    result = run(*STUDY[:-1], "step", "--budget", 50, *COMMAND)
    assert result.status == 2 and "It gave no 'step'" in result.err.splitlines()[-1]
    assert "steps = 7" in run(*STUDY[:-1], "steps", "--budget", 1, *COMMAND).out
    assert len(logged("started")) == 1


def test_a_program_that_cannot_start_costs_no_run(refused):
    Path("simulator.sh").chmod(0o755)  # it names no interpreter
    line = refused(*STUDY, "--budget", 5, "--parallel", 2, "--", "./simulator.sh", "{x}")
    assert "Cannot start './simulator.sh'" in line
    assert pd.read_csv("runs.csv").y.isna().all() and not Path(".runs.csv.running").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "sh simulator.sh {x}"], "separate words"),
        (["--", "simulator.sh", "{x}"], "interpreter"),
        (["--", "sh", "simulator.sh", "{x}", "{z}"], "no input 'z'"),
        (["--", "sh", "simulator.sh"], "Neither the command nor a template takes 'x'"),
        (["--timeout", 0, *COMMAND], "--timeout"),
        ([], "COMMAND"),
    ],
)
def test_a_bad_command_is_refused_before_any_run(refused, arguments, message):
    assert message in refused(*STUDY, "--budget", 5, *arguments)
    assert not Path("runs.csv").exists()


@pytest.fixture(params=["here", "on Dask"])
def where(request):
    if request.param == "here":
        yield []
        return
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=3, processes=False, **options) as cluster:
        yield ["--scheduler", cluster.scheduler_address]
        assert not cluster.scheduler.extensions["publish"].datasets


def test_after_kill_9_no_run_is_lost_or_repeated(run, refused, where):
    """One run is in the table at the kill, two end unseen, and one goes on into the next study."""
    Path("runs.csv").write_text("x,y,notes\n1,,\n2,,\n3,,\n4,,\n5,,\n")
    hold(2, 3, 4)
    arguments = [*STUDY, "--budget", 7, "--parallel", 3, *where, *COMMAND]
    study = start(*arguments)
    wait_until(lambda: logged("started") == [1, 2, 3, 4])
    os.symlink("runs.csv", "link.csv")
    assert "Another study is using" in refused(*STUDY, "--budget", 7, *COMMAND)
    assert "Another study is using" in refused("next", "link.csv", *STUDY[2:])
    os.killpg(study.pid, signal.SIGKILL)
    study.wait()
    for x in (2, 3):
        Path(f"hold-{x}").unlink()
    wait_until(lambda: logged("ended") == [1, 2, 3])
    Path("simulator.sh").rename("held.sh")
    Path("simulator.sh").write_text('cd "$(dirname "$0")"; rm -f hold-4; . ./held.sh "$@"')
    assert run(*arguments).status == 0
    table = pd.read_csv("runs.csv")
    assert len(table) == 7 and (table.x == table.y).all()
    assert logged("started") == logged("ended") == sorted(table.x)


@pytest.mark.parametrize("parallel", [1, 2])
@pytest.mark.filterwarnings("ignore:Client .* desires key")
def test_an_interrupt_ends_the_runs_that_a_killed_study_left(where, parallel):
    Path("runs.csv").write_text("x,y\n1,\n2,\n")
    hold(1, 2)
    study = start(*STUDY, "--budget", 2, "--parallel", 2, *where, *COMMAND)
    wait_until(lambda: logged("started") == [1, 2])
    study.kill()
    study.wait()
    Path(".runs.csv.running/mark").touch()  # which a study removes as it resumes
    study = start(*STUDY, "--budget", 2, "--parallel", parallel, *where, *COMMAND)
    wait_until(lambda: not Path(".runs.csv.running/mark").exists())
    study.terminate()
    study.wait()
    assert all(map(has_ended, logged("started", 1))) and logged("started") == [1, 2]
    assert not Path(".runs.csv.running").exists() and not Path("runs.csv.runs").exists()


def test_a_finished_run_is_collected_however_the_command_is_spelt(run):
    Path("runs.csv").write_text("x,y\n5,\n")
    run(*STUDY, "--budget", 1, "--", "sh", "-c", "mv runs.csv away; sh simulator.sh {x}")
    Path("away").rename("runs.csv")
    result = run(*STUDY, "--budget", 1, "--", "sh", "./simulator.sh", "{x}")
    assert "1 done" in result.out and "Collected 1 run of an earlier command" in result.err
    assert logged("started") == [5]


def test_a_run_that_was_killed_with_its_supervisor_starts_afresh_and_alone(run):
    Path("runs.csv").write_text("x,y\n1,\n")
    script = "[ -e half ] && exit 9; touch half; echo $PPID > ../../parent; exec sh $0 {x}"
    arguments = [*STUDY, "--budget", 1, "--parallel", 2, "--", "sh", "-c", script, "simulator.sh"]
    hold(1)
    study = start(*arguments)
    wait_until(lambda: logged("started"))
    study.kill()
    study.wait()
    os.kill(*logged("parent"), signal.SIGKILL)
    (orphan,) = logged("started", 1)
    os.kill(orphan, signal.SIGSTOP)
    release()
    assert "1 done" in run(*arguments).out
    assert has_ended(orphan) and logged("ended") == [1]


def test_an_interrupt_ends_the_runs_and_keeps_what_the_user_wrote_meanwhile(run):
    Path("runs.csv").write_text("x,y,notes\n1,,\n2,,\n3,,\n")
    hold(1, 2, 3)
    study = start(*STUDY, "--budget", 3, "--parallel", 2, *COMMAND)
    wait_until(lambda: logged("started") == [1, 2])
    Path("runs.csv").write_text("x,y,notes\n3,,\n2,,\n1,,sorted\n")
    Path("hold-1").unlink()
    wait_until(lambda: logged("started") == [1, 2, 3])
    study.terminate()
    assert study.wait() == 128 + signal.SIGTERM
    wait_until(lambda: all(map(has_ended, logged("started", 1))))
    assert (
        Path("runs.csv").read_text() == "x,y,notes,steps,run_folder,run_inputs\n3,,,,,x\n2,,,,,x\n"
        "1,1.0,sorted,7,runs.csv.runs/0001,x\n"
    )
    release()
    assert "3 done" in run(*STUDY, "--budget", 3, *COMMAND).out
