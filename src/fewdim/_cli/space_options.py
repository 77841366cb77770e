"""The options of the commands that read a space: --space, --require, --limit and --seed."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fewdim._text.wording import quoted

if TYPE_CHECKING:
    from fewdim._space.space import Space

SPACE_HELP = "A table: input,lower,upper, and optionally kind,step,mean,sd,choices,correlation."

SpaceFile = Annotated[Path, Option("--space", metavar="FILE", help=SPACE_HELP, show_default=False)]
Require = Annotated[
    list[str] | None,
    Option(
        "--require",
        metavar="RULE",
        help="A rule for the inputs, such as 'w/l>=10' or 'a+b+c==1'; repeat for several.",
    ),
]
Limit = Annotated[
    list[str] | None,
    Option(
        "--limit",
        metavar="RULE",
        help="A limit on an output, such as 'stress<=200'; repeat for several.",
    ),
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The seed of the random choices.")]


def read_space(path: Path, require: list[str] | None) -> "Space":
    from fewdim._space.space import Space

    return Space.read(path, require)


def parse_limits(texts: list[str] | None) -> dict[str, tuple[float | None, float | None]]:
    """Each output's (lower, upper), from 'y<=2', 'y>=1', '2>=y' or '1<=y<=2'. None is no limit."""
    limits: dict[str, tuple[float | None, float | None]] = {}
    for text in texts or ():
        parts = [part.strip() for part in re.split(r"([<>]=?|[≤≥])", text)]
        terms, rises = parts[::2], [sign[0] in "<≤" for sign in parts[1::2]]
        numbers = [_number(term) for term in terms]
        at = numbers.index(None) if numbers.count(None) == 1 else -1
        if at < 0 or not terms[at] or not (len(terms) == 2 or (len(terms) == 3 and at == 1)):
            raise ValueError(
                f"--limit must compare one output with a number, as in 'stress<=200' or "
                f"'1<=gap<=2', but is {quoted(text)}."
            )
        lower, upper = limits.get(terms[at], (None, None))
        for place, number in enumerate(numbers):
            if number is None:
                continue
            if rises[min(place, at)] == (place > at):
                upper = number if upper is None else min(upper, number)
            else:
                lower = number if lower is None else max(lower, number)
        if lower is not None and upper is not None and lower > upper:
            raise ValueError(f"No value of {quoted(terms[at])} is within its limits.")
        limits[terms[at]] = lower, upper
    return limits


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
