import io
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fewdim._cli.main import main


@pytest.fixture(scope="session")
def run():
    """Run a command in this process. A fit is quick and on one core unless it says otherwise."""

    def run_command(*arguments, encoding="utf-8"):
        arguments = [str(argument) for argument in arguments]
        if arguments[:1] == ["fit"]:
            arguments[1:1] = ["--effort", "quick", "--jobs", "1"]
        streams = [io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2)]
        with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
            status = main(arguments)
        out, err = (stream.buffer.getvalue().decode() for stream in streams)
        return SimpleNamespace(status=status, out=out, err=err)

    return run_command


@pytest.fixture(scope="session")
def refused(run):
    """Run a command that must end as a user's mistake, and return its one line."""

    def run_mistake(*arguments):
        result = run(*arguments)
        assert (result.status, result.out) == (2, ""), result
        (line,) = result.err.splitlines()
        return line

    return run_mistake


@pytest.fixture(scope="session")
def beams(run, tmp_path_factory):
    """A table with a run number, a category and a power law, and the model fitted on it."""
    folder = tmp_path_factory.mktemp("beams")
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "run": range(60),
            "span": random.uniform(1, 2, 60),
            "load": 10 ** random.uniform(1, 4, 60),
            "paint": random.uniform(0, 1, 60),
            "alloy": random.choice(["brass", "steel", "tin"], 60),
        }
    )
    frame["sag"] = frame.load * np.exp(2 * frame.span - (frame.alloy == "steel"))
    table, model = folder / "beams.csv", folder / "beams.fewdim"
    frame.to_csv(table, index=False)
    result = run("fit", table, "--target", "SAG", "--log", "load,sag", "-o", model)
    assert result.status == 0, result
    return SimpleNamespace(frame=frame, table=table, model=model, result=result)
