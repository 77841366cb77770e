"""A solver's input deck or case folder, with a run's inputs written into it.

Only ``{{ ... }}`` is special. Each one is a Jinja expression of its own, so Jinja never sees the
text around it, and that text stays as it is to the byte.
"""

import math
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import jinja2
import numpy as np
from jinja2 import nodes
from jinja2.environment import TemplateExpression
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from fewdim._data.tables.text import find_encoding
from fewdim._text.names import Names
from fewdim._text.wording import quoted

# CalculiX and Abaqus read this many characters of a number, and drop the rest of its exponent.
LONGEST_NUMBER = 20

# As in inputs['wall thickness'], for a name that is not one word.
INPUTS = "inputs"

_OPENING = re.compile(r"\{\{(?!\{)")  # of three braces, the first is the deck's own
_BRACE_OR_TEXT = re.compile(r"""[{}]|'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*["]""")
_LINE_END = re.compile(r"\r\n?|\n")
# A byte order mark, or else plain letters, as LTspice writes no mark.
_UTF_16 = {"utf-16-le": rb"\xff\xfe|([\t-~]\0){4}", "utf-16-be": rb"\xfe\xff|(\0[\t-~]){4}"}
_HOW_TO_ESCAPE = "For two braces of the deck's own, write {{ '{{' }}."


def encoding_of(content: bytes) -> str:
    """The encoding of a solver's file, under which a byte order mark is kept as a character."""
    wide = (name for name, start in _UTF_16.items() if re.match(start, content))
    return next(wide, None) or ("utf-8" if content.isascii() else find_encoding(content))


def field(value: Any, width: int) -> str:
    """`value` in exactly `width` characters. A real number has a point, and the digits that fit."""
    if isinstance(value, float):
        forms = [f"{value:#.{digits}{kind}}" for kind in "fE" for digits in range(width)]
        forms = [re.sub(r"E\+?(-?)0*(?=\d)", r"E\1", form) for form in forms]
        fitting = [form for form in forms if len(form) <= width]
        text = min(fitting, key=lambda form: abs(float(form) - value), default=repr(value))
        if not math.isfinite(value) or (value and not float(text)):
            raise ArithmeticError(f"{value} does not fit in {width} characters")
    else:
        text = str(value)
    if len(text) > width:
        raise ArithmeticError(f"{text} does not fit in {width} characters")
    return text.ljust(width) if isinstance(value, str) else text.rjust(width)


def _on_its_domain(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with the root of a negative number as an error of arithmetic like 1/0."""

    def call(*numbers: float) -> Any:
        try:
            return function(*numbers)
        except ValueError:
            shown = ", ".join(map(str, numbers))
            raise ArithmeticError(f"{function.__name__}({shown}) is not defined") from None

    return call


_MATH = "sqrt exp log log10 log2 sin cos tan asin acos atan atan2 sinh cosh tanh hypot"
_BUILT_IN: dict[str, Any] = {
    **{name: _on_its_domain(getattr(math, name)) for name in _MATH.split()},
    **{f.__name__: f for f in (math.floor, math.ceil, math.radians, math.degrees)},
    **{f.__name__: f for f in (abs, min, max, round, int, float, pow, format, field)},
    "ln": _on_its_domain(math.log),
    "pi": math.pi,
}


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Python would repeat the text in ``'%8.3f' % w*2``, and take a complex root."""
        if isinstance(left, str) or isinstance(right, str):
            raise TypeError("Text cannot be multiplied. After a format, write % (a * b)")
        if isinstance(value := super().call_binop(context, operator, left, right), complex):
            raise ArithmeticError(f"{left} has no power {right}")
        return value


class _Parser(Parser):
    def parse_pow(self) -> nodes.Expr:
        """Powers as in mathematics. Jinja's own parser takes ``-x**2`` for ``(-x)**2``."""
        is_negated, base = self.stream.current.test("sub"), self.parse_unary()
        if not self.stream.skip_if("pow"):
            return base
        if is_negated and isinstance(base, nodes.Neg):
            return nodes.Neg(nodes.Pow(base.node, self.parse_pow()))
        return nodes.Pow(base, self.parse_pow())


_SANDBOX = _Sandbox(undefined=jinja2.StrictUndefined)
_SANDBOX.filters["field"] = field


@cache
def _compiled(source: str) -> tuple[nodes.Expr, TemplateExpression]:
    parser = _Parser(_SANDBOX, source, state="variable")
    tree = parser.parse_expression()
    if not parser.stream.eos:
        parser.fail(f"unexpected {quoted(str(parser.stream.current))}")
    program = nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree)]).set_lineno(1)
    compiled = _SANDBOX.from_string(program.set_environment(_SANDBOX))  # type: ignore[arg-type]
    return tree, TemplateExpression(compiled, undefined_to_none=False)


def _names(node: nodes.Node) -> Iterator[str]:
    match node:
        case nodes.Getitem(node=nodes.Name(name=owner), arg=nodes.Const()) if owner == INPUTS:
            yield str(node.arg.as_const())
        case nodes.Name():
            yield node.name
        case _:
            for child in node.iter_child_nodes():
                yield from _names(child)


def _optional_names(tree: nodes.Node) -> set[str]:
    """Those that the space may lack, as in ``load | default(1)``."""
    guards = [
        node.node
        for node in (tree, *tree.find_all((nodes.Filter, nodes.Test)))
        if isinstance(node, nodes.Filter | nodes.Test)
        and node.name in ("default", "d", "defined", "undefined")
    ]
    return {name for guard in guards if guard for name in _names(guard)}


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ArithmeticError(f"Its value is {value}")
        text = re.sub(r"^(-?\d)e", r"\1.0e", repr(value))  # some readers need the point
        return text if len(text) <= LONGEST_NUMBER else field(value, LONGEST_NUMBER).strip()
    if isinstance(value, str | int | jinja2.Undefined | None):
        return str(value)
    raise TypeError("It is neither one number nor text")


@dataclass(frozen=True)
class _Placeholder:
    source: str  #: what stands between the braces
    place: str  #: the file and the line

    def used(self, inputs: Mapping[str, Any]) -> set[str]:
        """The inputs that it names. Whatever is wrong with it for every design is an error."""
        if self.source in inputs:
            return {self.source}
        with self._located():
            tree, _ = _compiled(self.source)
            known = {*inputs, *_BUILT_IN, *_optional_names(tree)}
            if unknown := [name for name in _names(tree) if name not in known]:
                raise Names(list(inputs), "The space", noun="input").unknown(unknown[:1])
            with suppress(ArithmeticError):  # another design may do better
                self._evaluate(inputs)
        return set(_names(tree)).intersection(inputs)

    def filled(self, inputs: Mapping[str, Any], encoding: str) -> bytes:
        with self._located():
            return self._evaluate(inputs).encode(encoding, "surrogateescape")

    def _evaluate(self, inputs: Mapping[str, Any]) -> str:
        if self.source in inputs:
            return _as_text(inputs[self.source])
        return _as_text(_compiled(self.source)[1]({**_BUILT_IN, INPUTS: inputs, **inputs}))

    @contextmanager
    def _located(self) -> Iterator[None]:
        start = f"{self.place}: cannot fill {quoted('{{ ' + self.source + ' }}')}."
        try:
            yield
        except jinja2.TemplateSyntaxError as error:
            advice = "A power is a**b." if "^" in self.source else _HOW_TO_ESCAPE
            if re.search(r":[^:'\"]*\d[a-zA-Z]?$", self.source):
                advice = "A format is written as in {{ '%8.3f' % x }}."
            raise ValueError(f"{start} {_sentence(error.message)} {advice}") from None
        except (jinja2.TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{start} {_sentence(error)}") from None


def _sentence(reason: object) -> str:
    return str(reason).removesuffix(".") + "."


def _closing(text: str, start: int) -> int | None:
    """Where the placeholder ends whose expression begins at `start`."""
    depth = 0
    for token in _BRACE_OR_TEXT.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth < 0:
            return token.start() if text.startswith("}}", token.start()) else None
    return None


@dataclass(frozen=True)
class _File:
    parts: tuple[bytes | _Placeholder, ...]
    mode: int
    encoding: str = "utf-8"

    @classmethod
    def read(cls, path: Path, may_be_binary: bool) -> Self:
        """A mesh in a case folder can hold two braces by chance, and is only copied."""
        content, mode = path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
        if not re.search(rb"\{\0?\{", content):
            return cls((content,), mode)
        encoding, errors = encoding_of(content), "surrogateescape"
        try:
            text = content.decode(encoding, errors)
        except UnicodeError:  # it only began as UTF-16 does
            return cls((content,), mode)
        if may_be_binary and "\0" in text:
            return cls((content,), mode)
        parts: list[bytes | _Placeholder] = []
        at, line, counted = 0, 1, 0
        while opening := _OPENING.search(text, at):
            line += len(_LINE_END.findall(text, counted, counted := opening.start()))
            place = f"{path}, line {line}"
            if (end := _closing(text, opening.end())) is None:
                raise ValueError(f"{place}: '{{{{' is not closed by '}}}}'. {_HOW_TO_ESCAPE}")
            parts.append(text[at : opening.start()].encode(encoding, errors))
            parts.append(_Placeholder(text[opening.end() : end].strip(), place))
            at = end + 2
        return cls((*parts, text[at:].encode(encoding, errors)), mode, encoding)

    def filled(self, inputs: Mapping[str, Any]) -> bytes:
        parts = (p if isinstance(p, bytes) else p.filled(inputs, self.encoding) for p in self.parts)
        return b"".join(parts)


def _entries(path: Path, name: str, above: tuple[Path, ...]) -> Iterator[tuple[str, _File | None]]:
    """Each file by its name in a run's folder, and None for each folder. Links are followed."""
    if path.is_file():
        yield name, _File.read(path, may_be_binary=bool(above))
    elif not path.is_dir():
        raise ValueError(f"There is no file or folder {path} to use as a template.")
    elif (real := path.resolve()) in above:
        raise ValueError(f"{path} links to a folder that holds it, so it cannot be copied.")
    else:
        yield name, None
        for child in sorted(path.iterdir()):
            yield from _entries(child, f"{name}/{child.name}", (*above, real))


def _plain(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in inputs.items()}


@dataclass(frozen=True)
class Template:
    """A file or a whole folder, held in memory so that it can travel to another machine."""

    name: str  #: of the file or folder, which it keeps in a run's folder
    names: frozenset[str]  #: the inputs that it uses
    _entries: dict[str, _File | None]

    @classmethod
    def read(cls, path: Path, example: Mapping[str, Any]) -> Self:
        """Read it, and try each placeholder on the inputs of one design."""
        name, inputs = Path(os.path.abspath(path)).name, _plain(example)
        try:
            entries = dict(_entries(path, name, ()))
        except OSError as error:
            raise ValueError(f"Cannot read {error.filename}: {error.strerror}.") from None
        parts = [part for file in entries.values() if file for part in file.parts]
        used = [part.used(inputs) for part in parts if isinstance(part, _Placeholder)]
        return cls(name, frozenset().union(*used), entries)

    def write(self, folder: Path, inputs: Mapping[str, Any]) -> None:
        """Write it into `folder`. A placeholder with no value for this design is a ValueError."""
        inputs = _plain(inputs)
        for name, file in self._entries.items():
            path = folder / name
            if file is None:
                path.mkdir(parents=True, exist_ok=True)
                continue
            content = file.filled(inputs)
            path.unlink(missing_ok=True)  # an earlier copy may be read-only, or a link
            path.write_bytes(content)
            path.chmod(file.mode)
