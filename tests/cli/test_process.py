"""The command as a process of its own: signals, closed streams and its environment."""

import os
import signal
import subprocess
import sys

import pytest

from fewdim import load
from fewdim._cli.main import main
from fewdim._cli.predictions import Predictions

FEWDIM = [sys.executable, "-c", "import sys, fewdim._cli.main as m; sys.exit(m.main())"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_stop_acts_as_ctrl_c(run, beams, tmp_path, monkeypatch, number):
    def blocks(self, table):
        assert len(list(tmp_path.glob("*.part"))) == 1
        assert callable(signal.getsignal(number))  # or the signal would end the tests
        signal.raise_signal(number)
        yield

    monkeypatch.setattr(Predictions, "blocks", blocks)
    earlier = signal.signal(number, signal.SIG_DFL)
    result = run("predict", beams.model, beams.table, "-o", tmp_path / "out.csv")
    assert signal.signal(number, earlier) == signal.SIG_DFL
    assert (result.status, result.err) == (128 + number, "Error: Interrupted.\n")
    assert list(tmp_path.iterdir()) == []


def test_a_hangup_stays_ignored_under_nohup(run, beams, monkeypatch):
    monkeypatch.setattr(Predictions, "blocks", lambda *_: signal.raise_signal(signal.SIGHUP) or [])
    earlier = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    status = run("predict", beams.model, beams.table).status
    signal.signal(signal.SIGHUP, earlier)
    assert status == 0


def test_the_files_are_written_with_no_reader_and_a_missing_backend(beams, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    flags = "--target sag --rank 0 --effort quick --jobs 1 --json -o model --report page.html"
    done = subprocess.run(
        [*FEWDIM, "fit", beams.table, *flags.split()],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"},
        stdout=writer,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(writer)
    assert done.returncode == 0, done.stderr
    assert done.stderr.endswith("Note: Wrote the report to page.html.\n")
    assert load(tmp_path / "model").rank_ == 0


def test_closed_standard_output_stops_only_results(beams, tmp_path, monkeypatch, capsys):
    for name in ("stdout", "__stdout__"):  # as Python leaves them after >&-
        monkeypatch.setattr(sys, name, None)
    flags = ["--target", "sag", "--rank", "0", "--effort", "quick", "--jobs", "1"]
    assert main(["fit", str(beams.table), *flags, "-o", str(tmp_path / "model")]) == 0
    assert main(["predict", str(tmp_path / "model"), str(beams.table)]) == 2
    assert "Standard output is closed" in capsys.readouterr().err
    sys.stdout.close()
