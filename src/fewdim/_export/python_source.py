"""A model as a Python module, which needs only numpy."""

from pprint import pformat

from fewdim._export.arithmetic import Arithmetic, Greatest, Map, MatMul, Operation, Take, Value
from fewdim._export.routine import LINE_WIDTH, credit, literals, routine, rules
from fewdim._math.arrays import Array

_MODULE = '''\
"""{credit}

`predict` takes rows of the INPUTS, in that order, and gives the OUTPUTS. A category is its
position, from 0, in its list in CATEGORIES. Outside the RANGES, the model extrapolates.
{rules}
"""

import numpy as np

{stated}

{functions}

def _outputs(X):
    if set(INPUTS) <= set(getattr(X, "columns", ())):
        X = X[INPUTS]
    X = np.asarray(X, dtype=np.float64)
    if X.ndim != 2 or X.shape[1] != len(INPUTS):
        raise ValueError(f"X must have shape (n, {{len(INPUTS)}}), but has {{X.shape}}.")
    blocks = np.array_split(X, len(X) // 500 + 1)  # so that many rows take little memory
    with np.errstate(all="ignore"):
        return np.concatenate([_block(x) for x in blocks])


def _block(x):
{statements}
    return {y}


{constants}
'''

_REGRESSOR = '''
def predict(X):
    """The predictions at the rows of X: shape {shape}."""
    return _outputs(X){columns}
'''

_CLASSIFIER = '''
def predict(X):
    """The likeliest of the CLASSES at each row of X. No class is NaN, so that is an error."""
    positions = _outputs(X)[:, 0]
    refused = np.flatnonzero(np.isnan(positions))
    if len(refused):
        raise ValueError(f"X[{refused[0]}] has a value that the model cannot take.")
    return np.array(CLASSES)[positions.astype(int)]


def predict_proba(X):
    """The probabilities of the CLASSES at the rows of X: shape (n, classes)."""
    return _outputs(X)[:, 1:]
'''


def emit(model: Arithmetic, stem: str) -> bytes:
    """The module. Users' text appears in it only as the literals that `pformat` writes."""
    steps, y, outputs = routine(model)
    stated = {"INPUTS": model.inputs, "CATEGORIES": model.categories, "RANGES": model.ranges}
    if model.classes is None:
        shape, columns = ("(n,)", "[:, 0]") if model.is_scalar else (f"(n, {y.width})", "")
        functions = _REGRESSOR.format(shape=shape, columns=columns)
        stated["OUTPUTS"] = outputs
    else:
        are_numbers = model.classes.dtype.kind in "biuf"
        functions = _CLASSIFIER
        stated["OUTPUTS"] = outputs[:1]
        stated["CLASSES"] = model.classes.tolist() if are_numbers else model.class_labels
    constants: list[str] = []
    statements = [f"    {v.name} = {_expression(step, constants)}" for v, step in steps.items()]
    return _MODULE.format(
        credit=credit(),
        rules="\n".join(rules(model)),
        stated="\n".join(_assignment(name, value) for name, value in stated.items()),
        functions=functions,
        statements="\n".join(statements),
        y=y.name,
        constants="\n".join(constants),
    ).encode()


def _assignment(name: str, value: object) -> str:
    start = f"{name} = "
    literal = pformat(value, width=LINE_WIDTH - len(start), compact=True, sort_dicts=False)
    return start + literal.replace("\n", "\n" + " " * len(start))


def _expression(operation: Operation, constants: list[str]) -> str:
    """The operation on all rows at once. The arrays that it needs are added to `constants`."""

    def term(operand: Value | Array) -> str:
        if isinstance(operand, Value):
            return operand.name
        name = f"_C{len(constants)}"
        constants.append(f"{name} = np.array([\n{literals(operand)}\n]).reshape{operand.shape}")
        return name

    match operation:
        case MatMul(row, matrix):
            return f"{row.name} @ {term(matrix)}"
        case Take(rows, positions):
            return f"np.hstack([{', '.join(map(term, rows))}])[:, {term(positions)}]"
        case Greatest(row):
            return f"{row.name}.max(axis=1, keepdims=True)"
        case Map(function, operands):
            call = f"np.{function}({', '.join(map(term, operands))})"
            return f"{call}.astype(float)" if function in ("equal", "isnan") else call
