"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewdim._questions import MAX_RESAMPLES

TableFile = Annotated[
    Path,
    Argument(
        metavar="TABLE",
        help="CSV, TSV, aligned text, .xlsx, Parquet or a folder of them; - for standard input.",
        show_default=False,
    ),
]
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A file saved by fewdim fit.", show_default=False)
]
Resamples = Annotated[
    int | None,
    Option(
        "--bootstrap",
        metavar="N",
        min=2,
        max=MAX_RESAMPLES,
        help="Show ranges in the report, from N refits.",
    ),
]
Title = Annotated[str | None, Option("--title", metavar="T", help="A heading for the report.")]

Sep = Annotated[
    str | None,
    Option("--sep", metavar="S", help="The separator: a sign, 'tab' or 'space'. Default: found."),
]
Decimal = Annotated[
    str | None,
    Option("--decimal", metavar="C", help="The decimal mark, '.' or ','. Default: found."),
]
TextEncoding = Annotated[
    str | None,
    Option("--encoding", metavar="E", help="For text that is not UTF-8, UTF-16 or Windows-1252."),
]
Header = Annotated[
    str | None,
    Option("--header", metavar="N|none", help="The line of the names, from 1. Default: found."),
]
Sheet = Annotated[
    str | None,
    Option("--sheet", metavar="NAME", help="A workbook's sheet. Default: the first with a table."),
]
Na = Annotated[
    list[str] | None,
    Option(
        "--na", metavar="VALUE", help="A number or word that means missing; repeat for several."
    ),
]
