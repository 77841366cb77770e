"""Rules between inputs, read from text. The text is parsed, and never run."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from fewdim._math.arrays import Array
from fewdim._space.inputs import Input
from fewdim._text.names import Names
from fewdim._text.wording import counted, quoted

#: A number, a free input's name, or a function with its arguments.
Expression = float | str | tuple[np.ufunc, tuple["Expression", ...]]

# The sides of an equality may differ by this share of their size.
EQUAL = 1e-12

_FORM = "It must compare arithmetic with <=, <, >=, > or ==, as in 'a + 2*b <= 1' or 'w/l >= 10'."
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "×": "*", "^": "**", "\n": " "})
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    name: getattr(np, name)
    for name in "abs sqrt exp log log2 log10 sin cos tan sinh cosh tanh hypot floor ceil".split()  # noqa: SIM905
} | {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "ln": np.log,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True)
class Constraint:
    """``left <= right``, or less, or equal to it.

    If it is linear, that is ``weights @ x <= bound`` for the free inputs x in their own units. If
    not, `weights` only marks the inputs that it names. A computed one has no `written` sides.
    """

    text: str
    weights: Array
    bound: float
    is_equality: bool
    is_strict: bool = False
    is_linear: bool = True
    written: tuple[Expression, Expression] | None = None

    def sides(self, names: Sequence[str], X: Array) -> Array:
        """(2, n) left and right at rows X of these free inputs, computed as they were written."""
        if self.written is None:
            return np.array([X @ self.weights, np.full(len(X), self.bound)])
        values = dict(zip(names, X.T, strict=True))
        with np.errstate(all="ignore"):
            return np.array([_evaluated(side, values) + np.zeros(len(X)) for side in self.written])

    def holds(self, names: Sequence[str], X: Array) -> Array:
        """Whether each row meets an inequality exactly, or an equality to round-off."""
        left, right = sides = self.sides(names, X)
        if self.is_equality:
            size = abs(X) @ abs(self.weights) if self.is_linear else 1 * (left * right == 0)
            held = abs(left - right) <= EQUAL * (size + abs(right))
        else:
            held = left < right if self.is_strict else left <= right
        return np.asarray(held & np.isfinite(sides).all(axis=0))


def _evaluated(expression: Expression, values: Mapping[str, Array]) -> Any:
    if isinstance(expression, tuple):
        f, arguments = expression
        return f(*[_evaluated(argument, values) for argument in arguments])
    return values[expression] if isinstance(expression, str) else expression


@dataclass(frozen=True)
class _Term:
    """A parsed expression. `form` has a weight for each free input and then a constant."""

    value: Expression
    form: Array
    is_linear: bool = True

    @property
    def is_constant(self) -> bool:
        return not self.form[:-1].any()


def limit_ends(name: str, ends: Any) -> tuple[float, float]:
    """A user's (lower, upper) on an output, checked. An open end is infinite."""
    pair = tuple(ends) if isinstance(ends, tuple | list | np.ndarray) else ()
    if len(pair) != 2 or not all(end is None or isinstance(end, Real) for end in pair):
        raise ValueError(
            f"The limit on {quoted(name)} must be (lower, upper), with None for an open end, but "
            f"is {ends!r}."
        )
    lower = -math.inf if pair[0] is None else float(pair[0])
    upper = math.inf if pair[1] is None else float(pair[1])
    if not lower <= upper:
        raise ValueError(f"No value of {quoted(name)} is within its limits, {ends!r}.")
    return lower, upper


def parse_constraints(texts: Sequence[str], inputs: Sequence[Input]) -> list[Constraint]:
    """One constraint for each comparison in `texts`. Fixed inputs count as their numbers."""
    found = []
    for text in texts:
        if not isinstance(text, str):
            raise ValueError(f"A constraint must be text, but one is {text!r}. {_FORM}")
        try:
            found += _parse(text, inputs)
        except ValueError as error:
            raise ValueError(f"Cannot use the constraint {quoted(text)}. {error}") from None
    return found


def _parse(text: str, inputs: Sequence[Input]) -> list[Constraint]:
    # A name may hold spaces and signs, so each is first replaced by one that Python can parse.
    # Before a bracket, a name is a function's.
    symbols = {item.name: f"_{at}_" for at, item in enumerate(inputs)}
    names = "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))
    plain = re.sub(rf"(?<![\w.])(?:{names})(?![\w.(])", lambda name: symbols[name[0]], text)
    plain = re.sub(r"(?<![<>=!])=(?![<>=])", "==", plain.translate(_SIGNS))
    try:
        tree = ast.parse(plain.strip(), mode="eval").body
        if not isinstance(tree, ast.Compare):
            raise ValueError(_FORM)
        with np.errstate(all="ignore"):
            sides = [_term(side, inputs) for side in (tree.left, *tree.comparators)]
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError(_FORM) from None
    found = []
    for sign, pair in zip(tree.ops, pairwise(sides), strict=True):
        if not isinstance(sign, ast.LtE | ast.Lt | ast.GtE | ast.Gt | ast.Eq):
            raise ValueError(_FORM)
        left, right = pair[::-1] if isinstance(sign, ast.GtE | ast.Gt) else pair
        excess = _applied(np.subtract, [left, right])
        found.append(
            Constraint(
                text,
                excess.form[:-1],
                -excess.form[-1],
                is_equality=isinstance(sign, ast.Eq),
                is_strict=isinstance(sign, ast.Lt | ast.Gt),
                is_linear=excess.is_linear,
                written=(left.value, right.value),
            )
        )
    return found


def _term(node: ast.expr, inputs: Sequence[Input]) -> _Term:
    match node:
        case ast.Constant(value=int() | float() as number):
            return _constant(number, inputs)
        case ast.Name(id=name):
            return _named(name, inputs)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], [_term(operand, inputs)])
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], [_term(left, inputs), _term(right, inputs)])
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise Names(list(_FUNCTIONS), "A rule", noun="function").unknown([name])
            f, terms = _FUNCTIONS[name], [_term(argument, inputs) for argument in arguments]
            if name in ("min", "max") and terms:
                return reduce(lambda *pair: _applied(f, pair), terms)
            if len(terms) != f.nin:
                raise ValueError(f"{name} takes {counted(f.nin, 'argument')}, not {len(terms)}.")
            return _applied(f, terms)
    raise ValueError(_FORM)


def _constant(number: Any, inputs: Sequence[Input]) -> _Term:
    value = float(number)
    return _Term(value, np.r_[np.zeros(sum(i.kind != "fixed" for i in inputs)), value])


def _named(name: str, inputs: Sequence[Input]) -> _Term:
    names = Names([item.name for item in inputs], "The space", noun="input")
    if name == "pi" and names.match(name) is None:
        return _constant(math.pi, inputs)
    symbol = re.fullmatch(r"_(\d+)_", name)
    item = inputs[int(symbol[1]) if symbol and int(symbol[1]) < len(inputs) else names.find(name)]
    if item.kind == "fixed" and isinstance(item.values[0], Real):
        return _constant(item.values[0], inputs)
    if item.kind in ("fixed", "choice"):
        raise ValueError(f"{quoted(item.name)} is a choice, which has no size.")
    form = np.r_[[other is item for other in inputs if other.kind != "fixed"], 0.0]
    return _Term(item.name, form)


def _applied(f: np.ufunc, terms: Sequence[_Term]) -> _Term:
    """f of the terms, with its linear form if it has one."""
    value = f, tuple(term.value for term in terms)
    forms, form = [term.form for term in terms], None
    if all(term.is_linear for term in terms):
        if all(term.is_constant for term in terms):
            form = np.r_[forms[0][:-1], f(*(each[-1] for each in forms))]
        elif f in (np.add, np.subtract, np.negative, np.positive):
            form = f(*forms)
        elif f in (np.multiply, np.divide) and terms[1].is_constant:
            form = f(forms[0], forms[1][-1])
        elif f is np.multiply and terms[0].is_constant:
            form = forms[0][-1] * forms[1]
    if form is None:
        return _Term(value, np.r_[np.any(forms, axis=0)[:-1], 0.0], is_linear=False)
    if not np.isfinite(form).all():
        raise ValueError("It divides by zero, or has some other part with no finite value.")
    return _Term(value, form)
