"""The settings that settle how an ambiguous table is read."""

from dataclasses import dataclass
from typing import Literal, Self

# The separator of columns that are aligned with any run of spaces and tabs.
SPACES = " "

# Words for the separators that are awkward to type in a shell.
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": SPACES}


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. What is None is worked out from the file.

    `header` is the line that holds the names, counted from 1 as an editor does. `na` are further
    marks for a missing value. `units` is whether a row of words under the header may be units,
    and `ragged` whether a row may leave out its last cells even where others have numbers.
    `names` are those that the caller expects, which settle the separator and the header.
    `any_sheet` is whether a workbook without the `sheet` is read as if none had been named.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | Literal["none"] | None = None
    sheet: str | None = None
    na: tuple[str, ...] = ()
    units: bool = True
    ragged: bool = False
    names: tuple[str, ...] = ()
    any_sheet: bool = False

    @classmethod
    def parse(
        cls,
        sep: str | None,
        decimal: str | None,
        encoding: str | None,
        header: str | None,
        sheet: str | None,
        na: list[str] | None = None,
    ) -> Self:
        """From the command line's flags, refusing values that cannot be meant."""
        if sep is not None:
            sep = SEPARATOR_WORDS.get(sep.lower(), sep)
            if len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n':
                raise ValueError(f"--sep must be one sign, 'tab' or 'space', but is {sep!r}.")
        if decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', but is {decimal!r}.")
        if encoding is not None:
            try:
                "".encode(encoding)  # also refuses codecs that are not for text, such as base64
            except LookupError:
                raise ValueError(
                    f"--encoding {encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
                ) from None
        line: int | Literal["none"] | None = None if header is None else "none"
        if header is not None and header.isdecimal() and int(header):
            line = int(header)
        elif header is not None and header.lower() != "none":
            raise ValueError(f"--header must be a line, counted from 1, or 'none', not {header!r}.")
        return cls(sep, decimal, encoding, line, sheet, tuple(map(str.strip, na or ())))
