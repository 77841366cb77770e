"""--report on a study's commands: where its page may go, and when `run` rewrites it."""

import os
from collections.abc import Iterable
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fewdim._cli import outputs, terminal
from fewdim._data.writing import is_stream

if TYPE_CHECKING:
    from fewdim._design.table.run_file import RunFile

Report = Annotated[
    Path | None,
    Option(metavar="FILE.html", help="Write a page on the study too. fewdim run keeps it current."),
]

# Rewriting the page takes about this share of a study's time at most.
TIME_SHARE = 0.1
# Until a study has lasted this many seconds, the page goes without its models, which take seconds.
SHORT_STUDY = 120


class StudyPage:
    """The page at `path`. Without a path, it does nothing."""

    def __init__(self, path: Path | None, runs: Path, inputs: Iterable[Path | None]) -> None:
        """Refuses a path that would cost the user a file, also one that is yet to be written."""
        self._path, self._start, self._spent, self._fault = path, monotonic(), 0.0, ""
        if path is None:
            return
        own = [runs, *(Path(f"{runs}.{suffix}") for suffix in ("log", "runs"))]
        for source in filter(None, [*own, *inputs]):
            if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(source)):
                raise ValueError(f"The study itself uses {source}. Choose another --report.")
        outputs.check_output(path, outputs.STUDY)

    def write(self, table: "RunFile") -> None:
        if self._path is not None:
            self._write(self._path, table, with_models=True)
            terminal.note(f"Wrote the report to {self._path}.")

    def open(self, table: "RunFile") -> None:
        """Before the first run, so that the user has a page to watch."""
        self.refresh(table)
        self._start, self._spent = monotonic(), 0.0

    def refresh(self, table: "RunFile") -> None:
        """Rewrite it if there is time to spare. No failure here ends the study."""
        elapsed = (now := monotonic()) - self._start
        if self._path is None or is_stream(self._path) or self._spent > TIME_SHARE * elapsed:
            return
        try:
            self._write(self._path, table, with_models=elapsed > SHORT_STUDY)
        except Exception as error:
            self._explain(error)
        self._spent += monotonic() - now

    def close(self, table: "RunFile") -> None:
        """After the last run. The results are safe by then, so a failure is only a note."""
        try:
            self.write(table)
        except Exception as error:
            self._fault = ""
            self._explain(error)

    def _write(self, path: Path, table: "RunFile", with_models: bool) -> None:
        from fewdim._report.study.page import write_study

        outputs.check_output(path, outputs.STUDY)  # something else may have been saved there since
        write_study(path, table, table.path.name, with_models)

    def _explain(self, error: Exception) -> None:
        if (fault := str(error) or type(error).__name__) != self._fault:
            terminal.note(f"Could not write the report to {self._path}: {fault}")
        self._fault = fault
