"""`fewdim calibrate`: the unknown inputs that fit a table of measurements."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewdim._cli import options, outputs, space_options, terminal
from fewdim._cli.analyze import aligned
from fewdim._data.tables.options import TableOptions
from fewdim._text.wording import counted, quoted


def calibrate(
    model: options.ModelFile,
    measurements: Annotated[
        Path,
        Argument(
            metavar="MEASUREMENTS",
            help="A table of the known inputs and the measured outputs; - for standard input.",
            show_default=False,
        ),
    ],
    space: space_options.SpaceFile,
    noise: Annotated[
        list[str],
        Option(
            metavar="SD",
            help="A measurement's standard deviation, or OUTPUT=SD for each output in turn.",
            show_default=False,
        ),
    ],
    output: Annotated[
        Path | None, Option("-o", metavar="SAMPLES.csv", help="Write a sample of the posterior.")
    ] = None,
    require: space_options.Require = None,
    seed: space_options.Seed = 0,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    na: options.Na = None,
) -> None:
    """Find unknown inputs from measurements.

    An input of the space is unknown if the measurements have no column for it. The space is the
    prior. Prints each one's median and 90% range, which includes the model's own error.
    """
    reading, deviations = (
        TableOptions.parse(sep, decimal, encoding, header, sheet, na),
        _noise(noise),
    )
    outputs.check_standard_output([model, measurements, space])
    if output is not None:
        outputs.check_output(output, outputs.SAMPLES, [model, measurements, space])

    from fewdim._data.results import write_csv
    from fewdim._data.tables.opening import open_table
    from fewdim._estimators.load import load
    from fewdim._questions.calibration.calibrate import calibrate as find
    from fewdim._report.estimates import Estimates, amount, share
    from fewdim._space.space import domain_of

    fitted, prior = load(model), space_options.read_space(space, require)
    if output is not None and not _may_replace(output, domain_of(prior).names):
        raise ValueError(
            f"{output} exists and is not {outputs.SAMPLES.name}, so it is kept. Choose another "
            "output, or delete it first."
        )
    with open_table(measurements, reading) as table:
        cells = table.read_observations().set_axis(table.names, axis=1)
    with terminal.collected_warnings() as warned:
        found = find(fitted, prior, cells, deviations, random_state=seed)
    rows = [
        [name, *(amount if name in found.samples else share)(row)]
        for name, row in found.summary.iterrows()
    ]
    summary = Estimates(["Unknown input", "Estimate", "90% range"], rows)
    terminal.show(table.description(len(cells)), "", *aligned(summary))
    terminal.note(*table.notes, *warned)
    if output is not None:
        write_csv([found.samples], output)
        terminal.note(f"Wrote {counted(len(found.samples), 'sample')} to {output}.")


def _noise(texts: list[str]) -> float | dict[str, float]:
    found = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        deviation = math.nan
        with suppress(ValueError):
            deviation = float(number)
        if not 0 < deviation < math.inf:
            raise ValueError(
                f"--noise must be positive, as in 0.5 or stress=0.5, but is {quoted(text)}."
            )
        found[name.strip()] = deviation
    if len(found) < len(texts) or ("" in found and len(texts) > 1):
        raise ValueError("Give --noise once, or once for each output, as in --noise stress=0.5.")
    return found.get("", found)


def _may_replace(path: Path, inputs: list[str]) -> bool:
    """Whether the file is empty or holds earlier samples, and so no runs, plan or measurements."""
    from fewdim._data.tables.opening import open_table
    from fewdim._questions.calibration.calibrate import SAMPLES

    if not outputs.holds_data(path):
        return True
    with suppress(ValueError), open_table(path.absolute(), TableOptions()) as table:
        return set(table.names) <= set(inputs) and len(table.read()) == SAMPLES
    return False
