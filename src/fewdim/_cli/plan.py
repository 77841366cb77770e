"""`fewdim plan`: the first runs, before there is any result."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewdim._cli import outputs, space_options, terminal
from fewdim._text.wording import counted

# A plan is made whole in memory, and a sheet holds little more.
MAX_RUNS = 1_000_000


def plan(
    space: Annotated[
        Path, Argument(metavar="SPACE", help=space_options.SPACE_HELP, show_default=False)
    ],
    n: Annotated[int, Option("-n", metavar="N", min=1, max=MAX_RUNS, help="How many runs.")],
    output: Annotated[
        Path | None,
        Option(
            "-o", "--output", metavar="FILE", help="A new CSV, TSV or .xlsx file. Default: printed."
        ),
    ] = None,
    require: space_options.Require = None,
    seed: space_options.Seed = 0,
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

    from fewdim._data.writing import write_csv
    from fewdim._design.table.run_file import write_plan

    runs = space_options.read_space(space, require).sample(n, seed)
    if output is None:
        write_csv([runs], None)
    else:
        write_plan(runs, output)
        terminal.status(f"Wrote {counted(n, 'run')} to {output}.")
