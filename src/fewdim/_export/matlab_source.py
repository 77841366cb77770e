"""A model as a function file for MATLAB, from R2016b on, and for Octave."""

import re

from fewdim._export.arithmetic import Arithmetic, Greatest, Map, MatMul, Operation, Take, Value
from fewdim._export.routine import commented, credit, legend, literals, routine
from fewdim._math.arrays import Array
from fewdim._text.wording import quoted

_EXPRESSIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} .* {}",
    "divide": "{} ./ {}",
    "abs": "abs({})",
    "hypot": "hypot({}, {})",
    "exp": "exp({})",
    "log": "log({})",
    "equal": "double({} == {})",
    "isnan": "double(isnan({}))",
    "where": "fewdim_where({}, {}, {})",
}

_FILE = """\
function Y = {name}(X)
{notes}

if ~ismatrix(X) || size(X, 2) ~= {n_inputs}
    error('X must have a row for each case, and {n_inputs} columns.');
end
{constants}

Y = zeros(size(X, 1), {y.width});
for first = 1:500:size(X, 1)  % in blocks, so that many rows take little memory
    block = first:min(first + 499, size(X, 1));
    x = double(X(block, :));
{statements}
    Y(block, :) = {y.name};
end
end

function result = fewdim_where(condition, chosen, other)
zero = zeros(size(condition + chosen + other));
holds = condition + zero ~= 0;
chosen = chosen + zero;
result = other + zero;
result(holds) = chosen(holds);
end
"""

# The names that a file may have, and those of them that are keywords in either language, or that
# the file itself uses.
_NAME = re.compile(r"[A-Za-z]\w{0,62}", re.ASCII)
_TAKEN = re.compile(
    r"""break|case|catch|classdef|continue|do|else|elseif|for|function|global|if|otherwise|parfor
    |persistent|return|spmd|switch|try|until|unwind_protect(_cleanup)?|while
    |end(arguments|classdef|enumeration|events|for|function|if|methods|parfor|properties|spmd|switch
      |while|_try_catch|_unwind_protect)?
    |abs|double|error|exp|fewdim_where|hypot|ismatrix|isnan|log|max|min|reshape|size|zeros|X|Y""",
    re.VERBOSE,
)


def emit(model: Arithmetic, stem: str) -> bytes:
    _check_name(stem)
    steps, y, _ = routine(model)
    notes = [credit(), "", f"Y = {stem}(X) gives a row of Y for each row of X.", ""]
    constants: list[str] = []
    statements = [line for step in steps.items() for line in _statements(*step, constants)]
    return _FILE.format(
        name=stem,
        notes=commented(notes + legend(model, "X(:, {})", "Y(:, {})", first=1), "%"),
        n_inputs=model.x.width,
        constants="\n".join(constants),
        statements="\n".join(f"    {line}" for line in statements),
        y=y,
    ).encode()


def _check_name(stem: str) -> None:
    """A function is called by its file's name, so no other name can stand in for a wrong one."""
    if not _NAME.fullmatch(stem):
        raise ValueError(
            f"MATLAB cannot call a file named {quoted(stem)}. Start the name with a letter, and "
            "use at most 63 letters, digits and underscores."
        )
    if _TAKEN.fullmatch(stem):
        raise ValueError(
            f"{quoted(stem)} already has a meaning in MATLAB or Octave. Choose another name, such "
            f"as {stem}_model.m."
        )


def _statements(value: Value, operation: Operation, constants: list[str]) -> list[str]:
    """The operation on all rows at once. The arrays that it needs are added to `constants`."""

    def term(operand: Value | Array) -> str:
        if isinstance(operand, Value):
            return operand.name
        name, n_columns = f"c{len(constants)}", operand.shape[-1]
        entries = literals(operand.T, "; ")  # MATLAB fills a matrix column by column
        constants.append(f"{name} = reshape([\n{entries}\n], [], {n_columns});")
        return name

    v = value.name
    match operation:
        case MatMul(row, matrix):
            return [f"{v} = {row.name} * {term(matrix)};"]
        case Take(rows, positions):
            laid = ", ".join(map(term, rows))
            return [f"{v} = [{laid}];", f"{v} = {v}(:, {term(positions + 1)});"]
        case Greatest(row):
            return [f"{v} = max({row.name}, [], 2);"]
        case Map(function, operands):
            return [f"{v} = {_EXPRESSIONS[function].format(*map(term, operands))};"]
