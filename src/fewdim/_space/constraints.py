"""Linear constraints, read from text. The text is parsed, and never run."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real

import numpy as np

from fewdim._math.arrays import Array
from fewdim._space.inputs import Input
from fewdim._text.names import Names
from fewdim._text.wording import quoted

_FORM = "It must be linear, with <=, >= or ==, such as 'a + 2*b <= 1'."
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "×": "*", "\n": " "})


@dataclass(frozen=True)
class Constraint:
    """``weights @ x <= bound``, or equal to it, for the free inputs x in their own units."""

    text: str
    weights: Array
    bound: float
    is_equality: bool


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
    symbols = {item.name: f"_{at}_" for at, item in enumerate(inputs)}
    names = "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))
    plain = re.sub(rf"(?<![\w.])(?:{names})(?![\w.])", lambda name: symbols[name[0]], text)
    plain = re.sub(r"(?<![<>=!])=(?![<>=])", "==", plain.translate(_SIGNS))
    try:
        tree = ast.parse(plain.strip(), mode="eval").body
        if not isinstance(tree, ast.Compare):
            raise ValueError(_FORM)
        sides = [_linear(side, inputs) for side in (tree.left, *tree.comparators)]
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError(_FORM) from None
    free = [at for at, item in enumerate(inputs) if item.kind != "fixed"]
    found = []
    for sign, (left, right) in zip(tree.ops, pairwise(sides), strict=True):
        form = right - left if isinstance(sign, ast.GtE) else left - right
        if not isinstance(sign, ast.LtE | ast.GtE | ast.Eq) or not np.isfinite(form).all():
            raise ValueError(_FORM)
        found.append(Constraint(text, form[free], -form[-1], isinstance(sign, ast.Eq)))
    return found


def _linear(node: ast.expr, inputs: Sequence[Input]) -> Array:
    """An expression as a weight for each input, and then a constant."""
    form = np.zeros(len(inputs) + 1)
    match node:
        case ast.Constant(value=int() | float() as number):
            form[-1] = number
            return form
        case ast.Name(id=name):
            if symbol := re.fullmatch(r"_(\d+)_", name):
                at = int(symbol[1])
            else:
                at = _position(name, inputs)
            item = inputs[at]
            if item.kind == "fixed" and isinstance(item.values[0], Real):
                form[-1] = item.values[0]
            elif item.kind in ("fixed", "choice"):
                raise ValueError(f"{quoted(item.name)} is a choice, which has no size.")
            else:
                form[at] = 1
            return form
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _linear(operand, inputs) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=first, op=sign, right=second):
            left, right = _linear(first, inputs), _linear(second, inputs)
            if isinstance(sign, ast.Add | ast.Sub):
                return left + right if isinstance(sign, ast.Add) else left - right
            if isinstance(sign, ast.Mult) and not (left[:-1].any() and right[:-1].any()):
                return np.asarray(left * right[-1] if left[:-1].any() else right * left[-1])
            if isinstance(sign, ast.Div) and right[-1] and not right[:-1].any():
                return np.asarray(left / right[-1])
    raise ValueError(_FORM)


def _position(name: str, inputs: Sequence[Input]) -> int:
    return Names([item.name for item in inputs], "The space", noun="input").find(name)
