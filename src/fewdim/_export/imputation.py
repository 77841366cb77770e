"""The encoder's imputation as ONNX nodes. `Imputer` gives the formulas."""

import numpy as np
from onnx import TensorProto

from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.imputer import NEAR, Imputer
from fewdim._export.graph import Graph


def completed(graph: Graph, encoder: Encoder) -> str:
    """Add what `Encoder.completed` does to the input X, and return the name of the result."""
    if (imputer := encoder.imputer) is None:
        return "X"
    add = graph.add
    missing = add("IsNaN", "missing", "X")
    lacks = add("Cast", "lacks", missing, to=TensorProto.DOUBLE)
    scaled = add("Div", "scaled", add("Sub", "shifted", "X", imputer.mean), imputer.scale)
    z = add("Where", "z", missing, 0.0, scaled)
    scores = add("MatMul", "scores", z, imputer.factors)
    estimate = add("MatMul", "regressed", scores, imputer.factors.T * imputer.gain)
    if len(imputer.neighbours):
        correction = _correction(graph, imputer, z, add("Sub", "has", 1.0, lacks), estimate)
        estimate = add("Add", "corrected", estimate, correction)
    estimate = add("Add", "estimate", add("Mul", "unscaled", estimate, imputer.scale), imputer.mean)
    filled = add("Where", "filled", missing, estimate, "X")
    if not encoder.flagged:
        return filled
    flags = add("Gather", "flags", lacks, encoder.starts[list(encoder.flagged)], axis=1)
    return add("Concat", "completed", filled, flags, axis=1)


def _correction(graph: Graph, imputer: Imputer, z: str, has: str, regressed: str) -> str:
    """How far the neighbours move the regression's estimate."""
    add, others, have = (
        graph.add,
        np.nan_to_num(imputer.neighbours),
        1.0 - np.isnan(imputer.neighbours),
    )
    terms = add("Concat", "terms", add("Mul", "z_squared", z, z), has, z, axis=1)
    squares = add("MatMul", "differences", terms, np.c_[have, others**2, -2 * others].T)
    common = add("MatMul", "common", has, have.T)
    floor = add("Mul", "floor", add("Max", "counted", common, 1.0), NEAR)
    root = add("Div", "nearness", common, add("Add", "distances", squares, floor))
    U = add("Pow", "U", root, 4.0)
    support = add("MatMul", "support", U, have)
    pull = add(
        "Sub", "pull", add("MatMul", "votes", U, others), add("Mul", "held", support, regressed)
    )
    return add("Div", "correction", pull, add("Add", "total", support, imputer.priors))
