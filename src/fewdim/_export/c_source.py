"""A model as one function of C99, which needs only the maths library."""

import re
import unicodedata
import warnings

from fewdim._export.arithmetic import Arithmetic, Greatest, Map, MatMul, Operation, Take, Value
from fewdim._export.routine import commented, credit, legend, literals, routine
from fewdim._math.arrays import Array
from fewdim._text.wording import quoted

_EXPRESSIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "abs": "fabs({})",
    "hypot": "hypot({}, {})",
    "exp": "exp({})",
    "log": "log({})",
    "equal": "{} == {}",
    "isnan": "isnan({}) != 0",
    "where": "{} != 0 ? {} : {}",
}

# A function of one of these names would not compile, or would stand in for the library's own. They
# are, in turn: keywords, math.h and its relatives, the rest of C99, and what gcc adds by default.
_TAKEN = re.compile(
    r"""auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if
    |inline|int|long|register|restrict|return|short|(un)?signed|sizeof|static|struct|switch|typedef
    |union|void|volatile|while|align(as|of)|bool|true|false|constexpr|nullptr|typeof|asm|main

    |(c?a?(sin|cos|tan)h?|c?(exp|log|pow|sqrt)|[cf]abs|atan2|exp(2|10|m1)|log(2|10|1p|b)|ilogb|cbrt
      |hypot|erfc?|[lt]?gamma|ceil|floor|trunc|l{0,2}(rint|round)|nearbyint|(fr|ld)exp|modf|fmod
      |scalbl?n|rem(ainder|quo)|copysign|nan|next(after|toward)|f(dim|max|min|ma)
      |c(arg|imag|real|proj)|conj|[jy][01n]|drem|finite|scalb|significand|sincos|signbit|isnan|isinf
    )[fl]?
    |fpclassify|is(finite|normal|unordered|lessgreater|(less|greater)(equal)?)|(float|double)_t
    |NAN|INFINITY|HUGE_VAL[FL]?|(FP|M|MATH)_[A-Z0-9_]+|math_errhandling|signgam
    |fe((clear|raise|test|hold)except|[gs]et(exceptflag|round|env)|updateenv)

    |isw?(alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit|ctype)
    |tow?(lower|upper|ctrans)|v?(f|s|sn)?w?(printf|scanf)|f?(get|put)w?(c|s|char)|ungetw?c
    |f(close|flush|open|reopen|read|write|seek|tell|[gs]etpos|eof|error|wide)|setv?buf|tmp(file|nam)
    |remove|rename|rewind|clearerr|perror|std(in|out|err)|errno|ato(f|i|l|ll)|s?rand|free|abort
    |(m|c|re)alloc|(at)?exit|getenv|system|bsearch|qsort|(l|ll|imax)?(abs|div)|signal|raise
    |(str|wcs)(n?(cpy|cat|cmp)|coll|xfrm|r?chr|c?spn|pbrk|str|tok|error|len|ftime|to(d|f|ld|u?ll?))
    |(str|wcs)to[iu]max|w?mem(cpy|move|cmp|chr|set)|mb(r?len|r?towc|sr?towcs|sinit)|btowc
    |wc(r?tomb|sr?tombs|tob|type|trans)|(set|long)jmp|setlocale|localeconv
    |clock|(diff|mk|asc|c|gm|local)?time

    |r?index|alloca|fork|linux|unix""",
    re.VERBOSE,
)


def emit(model: Arithmetic, stem: str) -> bytes:
    if (name := identifier(stem)) != stem:
        message = f"The function is called {name}, because C does not allow {quoted(stem)}."
        warnings.warn(message, stacklevel=3)
    declaration = f"void {name}(const double *x, double *y)"
    return source(model, declaration).encode()


def identifier(stem: str) -> str:
    """The name nearest to `stem` that a function may have."""
    letters = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"\W", "_", letters)
    return name if name[:1].isalpha() and not _TAKEN.fullmatch(name) else f"model_{name}"


def source(model: Arithmetic, declaration: str) -> str:
    """A file that defines one function. All other names are local, so none can clash with it."""
    steps, y, _ = routine(model)
    body = _Body()
    for value, operation in steps.items():
        body.add(value, operation)
    kilobytes = 8 * sum(value.width for value in steps) // 1000 + 1
    notes = [
        credit(),
        "",
        f"    {declaration};",
        "",
        *legend(model, "x[{}]", "y[{}]", first=0),
        f"The function keeps no state, and takes about {kilobytes:,} kB of stack.",
        "Link it with -lm. Do not compile it with -ffast-math, which ignores NaN.",
    ]
    lines = [*body.constants, "", *body.statements, f"{_each(y.width)} y[i] = {y.name}[i];"]
    indented = "\n".join(f"    {line}".rstrip() for line in lines)
    return f"{commented(notes, '//')}\n\n#include <math.h>\n\n{declaration}\n{{\n{indented}\n}}\n"


class _Body:
    """A function's constants and statements. Each value is an array on the stack."""

    def __init__(self) -> None:
        self.constants: list[str] = []
        self.statements: list[str] = []

    def add(self, value: Value, operation: Operation) -> None:
        v, width = value.name, value.width
        self.statements.append(f"double {v}[{width}] = {{0}};")
        match operation:
            case Map(function, operands):
                expression = _EXPRESSIONS[function].format(*map(self._entry, operands))
                self.statements.append(f"{_each(width)} {v}[i] = {expression};")
            case MatMul(row, matrix):
                term = f"{row.name}[i] * {self._constant(matrix)}[{width} * i + j]"
                self.statements += [_each(row.width), f"    {_each(width, 'j')} {v}[j] += {term};"]
            case Take():
                entries = enumerate(operation.entries())
                self.statements += [f"{v}[{i}] = {row.name}[{at}];" for i, (row, at) in entries]
            case Greatest(Value(u, length)):
                self.statements.append(f"{v}[0] = {u}[0];")
                self.statements.append(f"{_each(length)} {v}[0] = fmax({v}[0], {u}[i]);")

    def _entry(self, operand: Value | Array) -> str:
        if isinstance(operand, Value):
            return f"{operand.name}[{'i' if operand.width > 1 else 0}]"
        return f"{self._constant(operand)}[i]" if operand.size > 1 else repr(operand.item())

    def _constant(self, values: Array) -> str:
        name = f"c{len(self.constants)}"
        entries = literals(values, indent=8)
        self.constants.append(f"static const double {name}[{values.size}] = {{\n{entries}\n    }};")
        return name


def _each(count: int, i: str = "i") -> str:
    return f"for (long {i} = 0; {i} < {count}; {i}++)"
