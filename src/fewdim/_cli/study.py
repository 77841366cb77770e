"""`fewdim plan`, `next`, `run` and `status`: a study whose whole state is a table of runs."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from fewdim._cli import cluster, outputs, terminal
from fewdim._cli.cheap import CheapTable, check_apart, naming
from fewdim._cli.config import Config, origin_of
from fewdim._cli.space_options import (
    SPACE_HELP,
    Limit,
    Require,
    Seed,
    SpaceFile,
    parse_limits,
    read_space,
)
from fewdim._cli.study_page import Report, StudyPage
from fewdim._text.wording import counted, quoted

if TYPE_CHECKING:
    from fewdim._design.campaign import Campaign
    from fewdim._design.table.run_file import RunFile

RunsFile = Annotated[
    Path,
    Argument(
        metavar="RUNS",
        help="The table of runs: CSV, TSV or .xlsx. It is started if there is none.",
        show_default=False,
    ),
]
Names = list[str] | None
Minimize = Annotated[
    Names,
    Option(metavar="COL", help="Seek the least value of this output; repeat for a trade-off."),
]
Maximize = Annotated[Names, Option(metavar="COL", help="Seek its greatest value; likewise.")]
# A list, so that a second output is refused and does not take the place of the first.
Learn = Annotated[Names, Option(metavar="COL", help="Seek the best model of it.")]
Sheet = Annotated[
    str | None,
    Option(metavar="NAME", help="The workbook's sheet. Default: the one with the study's columns."),
]
Fix = Annotated[
    Names,
    Option(metavar="NAME=VALUE", help="Hold an input in the new runs; repeat for several."),
]
ScatterFile = Annotated[
    Path | None,
    Option(
        "--scatter",
        metavar="FILE",
        help="A space of what varies from part to part. A name that is in --space too is a "
        "deviation from the design's value.",
    ),
]
Reliability = Annotated[
    float | None,
    Option(
        metavar="P",
        help="With --scatter, the share of parts that must meet the limits. Default: 0.99.",
    ),
]
BUDGET = Option(metavar="N", min=1, help="The runs in all, with those that the table has.")

# The search weighs a batch's runs against each other. A larger one is a job for a plan.
MAX_BATCH = 1000
HELD = " with those values"
RETRY = "To try the failed runs again, empty their cells that say 'failed'."


# A plan is made whole in memory, and a sheet holds little more.
MAX_RUNS = 1_000_000


class Keep(StrEnum):
    ALL = "all"
    FAILED = "failed"


def plan(
    space: Annotated[Path, Argument(metavar="SPACE", help=SPACE_HELP, show_default=False)],
    n: Annotated[int, Option("-n", metavar="N", min=1, max=MAX_RUNS, help="How many runs.")],
    output: Annotated[
        Path | None,
        Option(
            "-o", "--output", metavar="FILE", help="A new CSV, TSV or .xlsx file. Default: printed."
        ),
    ] = None,
    require: Require = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Plan runs that fill a space of inputs.

    Add a column for each output and fill it in, or let fewdim run do so.
    """
    if output is None:
        outputs.check_standard_output([space])
    elif outputs.holds_data(output):
        raise ValueError(
            f"{output} exists and may hold results, so it is kept. Choose another output, or add "
            "runs to it with fewdim next."
        )

    from fewdim._data.results import write_csv
    from fewdim._design.table.run_file import write_plan

    runs = read_space(space, require).sample(n, seed)
    if output is None:
        write_csv([runs], None)
    else:
        write_plan(runs, output)
        terminal.status(f"Wrote {counted(n, 'run')} to {output}.")


def next_runs(
    runs: RunsFile,
    space: SpaceFile,
    minimize: Minimize = None,
    maximize: Maximize = None,
    learn: Learn = None,
    limit: Limit = None,
    scatter: ScatterFile = None,
    reliability: Reliability = None,
    low_fidelity: CheapTable = None,
    n: Annotated[int, Option("-n", metavar="N", min=1, max=MAX_BATCH, help="How many runs.")] = 1,
    budget: Annotated[int | None, BUDGET] = None,
    fix: Fix = None,
    report: Report = None,
    sheet: Sheet = None,
    require: Require = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Add the next runs to a table, and print them.

    Fill in their outputs, and give the same command again. An empty output is a run still to
    come, and 'failed' or NaN is a run that failed. Other columns and rows stay as they are.
    """
    goals = minimize, maximize, learn
    campaign = _campaign(space, require, goals, limit, scatter, reliability, budget, seed)
    campaign = _taught(campaign, low_fidelity, runs)
    fixed = _fixed(fix, campaign)
    outputs.check_standard_output([runs, space, scatter, low_fidelity])
    page = StudyPage(report, runs, [space, scatter, low_fidelity, config])

    from fewdim._cli.status import status_lines
    from fewdim._data.results import write_csv

    table = _table(runs, campaign, sheet, low_fidelity)  # first, so a refused one gets no lock
    with table.locked():
        verb = "Added" if runs.exists() else "Wrote"
        wanted = table.within_budget(n)
        new = table.ask(wanted, fixed)
    write_csv([new], None)
    terminal.note(*table.notes)
    if len(new) < wanted:
        terminal.note(f"Every design of the space{HELD * bool(fixed)} is in the table.")
    elif wanted < n:
        terminal.note(f"The table has reached the budget of {counted(budget or 0, 'run')}.")
    terminal.status(f"{verb} {counted(len(new), 'run')} to {runs}.")
    for line in status_lines(table):
        terminal.status(line)
    page.write(table)


def run(
    context: Context,
    runs: RunsFile,
    command: Annotated[
        list[str],
        Argument(
            metavar="-- COMMAND",
            help="A program and its arguments, with {name} for an input's value.",
            show_default=False,
        ),
    ],
    space: SpaceFile,
    budget: Annotated[int, BUDGET],
    minimize: Minimize = None,
    maximize: Maximize = None,
    learn: Learn = None,
    limit: Limit = None,
    scatter: ScatterFile = None,
    reliability: Reliability = None,
    low_fidelity: CheapTable = None,
    template: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A file or folder with {{ name }} for an input, filled in for each run; repeat "
            "for several.",
        ),
    ] = None,
    copy: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A file or folder that each run needs; repeat for several."),
    ] = None,
    results: Annotated[
        str | None,
        Option(metavar="FILE", help="Read the outputs from this file in the run's folder."),
    ] = None,
    read: Annotated[
        Names,
        Option(
            metavar="NAME=REGEX",
            help="Read an output from the group of a pattern's last match; repeat for several.",
        ),
    ] = None,
    keep: Annotated[Keep, Option(help="Which runs keep their folders.")] = Keep.ALL,
    retries: Annotated[
        int, Option(metavar="N", min=0, help="How often a run that fails is tried again.")
    ] = 0,
    parallel: Annotated[
        int, Option(metavar="K", min=1, max=MAX_BATCH, help="How many runs go on at once.")
    ] = 1,
    timeout: Annotated[
        float | None, Option(metavar="S", help="Seconds after which a run has failed.")
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run on this Dask cluster, --parallel at a time."),
    ] = None,
    fix: Fix = None,
    report: Report = None,
    sheet: Sheet = None,
    require: Require = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Run a simulator until the budget is spent.

    COMMAND is started without a shell. It prints its outputs as lines such as mass = 2.5, or as a
    last line such as {"mass": 2.5}. With --parallel, --template, --copy or --results, each run has
    a folder in RUNS.runs. A run fails if it crashes, times out or lacks an output, and the end of
    what it printed is then kept in RUNS.log. If the study is stopped or killed, the same command
    goes on with it.
    """
    if timeout is not None and not 0 < timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, but is {timeout:g}.")
    goals = minimize, maximize, learn
    campaign = _campaign(space, require, goals, limit, scatter, reliability, budget, seed)
    campaign = _taught(campaign, low_fidelity, runs)
    fixed = _fixed(fix, campaign)
    outputs.check_standard_output([runs, space, scatter, low_fidelity])
    page = StudyPage(report, runs, [space, scatter, low_fidelity, config, *(template or [])])

    from fewdim._cli.status import progress, show_failure, status_lines
    from fewdim._design.driver import Driver
    from fewdim._runner.command import Command
    from fewdim._runner.execution import Setup
    from fewdim._runner.folders import Layout
    from fewdim._runner.launchers import DaskLauncher, LocalLauncher
    from fewdim._runner.results import ResultReader
    from fewdim._runner.simulator import CommandSimulator

    domain, wanted, origin = campaign.domain, campaign.goal.outputs, origin_of(context)
    words = Command(command, domain)
    layout = Layout.checked(template or [], copy or [], results, _example(campaign), runs.parent)
    if scheduler is None:
        words.check_program(origin, layout.names)
    words.check_inputs(domain.names, {n for t in layout.templates.values() for n in t.names})
    patterns = _assignments("--read", read, "REGEX", "y='y is (.+)'")
    reader = ResultReader(wanted, results, patterns, [item.name for item in domain.inputs])
    setup = Setup(origin, layout, reader, wanted, timeout, retries, parallel > 1, keep is Keep.ALL)
    table = _table(runs, campaign, sheet, low_fidelity)
    with cluster.running_on(scheduler) as client, table.locked():
        terminal.note(*table.notes)
        if table.history.failed.any() and not table.history.done.any():
            terminal.note(f"No run in {runs} has succeeded. {RETRY}")
        launcher = LocalLauncher() if client is None else DaskLauncher(runs, client)
        simulator = CommandSimulator(words, setup, launcher, runs, show_failure)
        page.open(table)
        with progress(table, budget, page.refresh) as advance:
            driver = Driver(table, simulator, budget, parallel, advance, fixed)
            try:
                driver.run()
            finally:
                if going := len(simulator.going):
                    terminal.note(f"Left {counted(going, 'run')} for the same command to collect.")
    page.close(table)
    if simulator.n_foreign:
        terminal.note(f"Collected {counted(simulator.n_foreign, 'run')} of an earlier command.")
    if driver.fault:
        raise ValueError(
            f"Stopped, as the first runs all failed. {driver.fault.rstrip('.')}. "
            f"The error output is in {simulator.log}. {RETRY}"
        )
    if driver.is_exhausted:
        terminal.note(f"Every design of the space{HELD * bool(fixed)} has been run.")
    if any(outcome.fault for outcome in driver.outcomes):
        terminal.note(f"The error output of the failed runs is in {simulator.log}.")
    terminal.show(*status_lines(table))


def show_status(
    runs: Annotated[
        Path,
        Argument(metavar="RUNS", help="The table of runs: CSV, TSV or .xlsx.", show_default=False),
    ],
    space: SpaceFile,
    minimize: Minimize = None,
    maximize: Maximize = None,
    learn: Learn = None,
    limit: Limit = None,
    scatter: ScatterFile = None,
    reliability: Reliability = None,
    low_fidelity: CheapTable = None,
    budget: Annotated[int | None, BUDGET] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    report: Report = None,
    sheet: Sheet = None,
    require: Require = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Show a study's best design or its front, and whether to stop or to widen a range.

    It only reads the table, so it can be used while fewdim run is going on.
    """
    goals = minimize, maximize, learn
    campaign = _campaign(space, require, goals, limit, scatter, reliability, budget, seed)
    campaign = _taught(campaign, low_fidelity, runs)
    outputs.check_standard_output([runs, space, scatter, low_fidelity])
    page = StudyPage(report, runs, [space, scatter, low_fidelity, config])
    runs.stat()  # a missing table is an error here, and not an empty study

    from fewdim._cli.status import status_json, status_lines

    table = _table(runs, campaign, sheet, low_fidelity)
    terminal.note(*table.notes)
    if as_json:
        terminal.show(status_json(table))
    else:
        terminal.show(*status_lines(table))
    page.write(table)


def _taught(campaign: "Campaign", cheap: Path | None, runs: Path) -> "Campaign":
    """The campaign with the cheap runs in this table, if there is one."""
    if cheap is None:
        return campaign
    check_apart(cheap, runs)

    from fewdim._data.columns.cheap import read_cheap
    from fewdim._data.tables.options import TableOptions
    from fewdim._design.cheap_runs import with_cheap_runs

    domain = campaign.domain
    free = {item.name: item.kind == "choice" for item in domain.free}
    fixed = {item.name: True for item in domain.inputs if item.kind == "fixed"}
    X, Y, notes = read_cheap(cheap, TableOptions(), free, campaign.goal.outputs, fixed)
    with naming(cheap):
        campaign, more = with_cheap_runs(campaign, X.join(Y))
    terminal.note(*notes, *(f"{cheap}: {note}" for note in more))
    return campaign


def _table(runs: Path, campaign: "Campaign", sheet: str | None, cheap: Path | None) -> "RunFile":
    from fewdim._design.cheap_runs import are_copies
    from fewdim._design.table.run_file import RunFile
    from fewdim._estimators.cheap_rows import SAME_ROWS

    table = RunFile(runs, campaign, sheet)
    if are_copies(table.history):
        raise ValueError(f"{cheap}: {SAME_ROWS}")
    return table


def _assignments(option: str, texts: Names, form: str, example: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts or ():
        name, _, value = text.partition("=")
        if not (name := name.strip()) or not value.strip():
            raise ValueError(
                f"{option} must be NAME={form}, as in {example}, but is {quoted(text)}."
            )
        if values.setdefault(name, value) != value:
            raise ValueError(f"{option} gives {quoted(name)} two values.")
    return values


def _example(campaign: "Campaign") -> dict[str, Any]:
    """One design, as a simulator is given it."""
    import numpy as np

    from fewdim._design.table.rows import frame_rows, read_run

    design = campaign.domain.from_unit(campaign.domain.sample(1, np.random.default_rng(0)))
    return read_run(frame_rows(design, [])[0], campaign).inputs


def _fixed(texts: Names, campaign: "Campaign") -> dict[str, str]:
    given = _assignments("--fix", texts, "VALUE", "heat=25")
    fixed = {name: value.strip() for name, value in given.items()}
    campaign.holding(fixed)  # refuses what cannot be held, before the table is touched
    return fixed


def _campaign(
    space: Path,
    require: list[str] | None,
    goals: tuple[Names, Names, Names],
    limit: list[str] | None,
    scatter: Path | None,
    reliability: float | None,
    budget: int | None,
    seed: int,
) -> "Campaign":
    least, greatest, learnt = goals
    if bool(least or greatest) == bool(learnt) or len(learnt or ()) > 1:
        raise ValueError("Give outputs to --minimize or --maximize, or exactly one to --learn.")
    limits = parse_limits(limit)

    from fewdim._design.robust.campaign import campaign_of
    from fewdim._space.space import domain_of

    domain = domain_of(read_space(space, require))
    parts = None if scatter is None else domain_of(read_space(scatter, None))
    senses = {"minimize": least, "maximize": greatest, "learn": learnt}
    return campaign_of(domain, senses, limits, budget, seed, parts, reliability)
