"""A model's arithmetic as an ONNX graph, in double precision."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from fewdim._export.arithmetic import Arithmetic, Greatest, Map, MatMul, Operation, Take, Value
from fewdim._math.network import LARGEST_SQUARED

# Old enough for the runtimes in use, which refuse the onnx package's own defaults.
OPSET = 17
IR_VERSION = 8

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "abs": "Abs",
    "exp": "Exp",
    "log": "Log",
    "equal": "Equal",
    "isnan": "IsNaN",
}


def emit(model: Arithmetic, stem: str) -> bytes:
    """The graph from rows ``X`` to the results. Its metadata names their columns, in JSON."""
    graph, outputs = _Graph(model.x), []
    for value, operation in model.steps.items():
        graph.names[value] = _nodes(graph, operation)
    names = {key: getattr(model, key) for key in ("inputs", "categories", "targets", "ranges")}
    for name, value in model.results.items():
        result, kind, shape = graph.names[value], int(TensorProto.DOUBLE), [value.width]
        if name == "prediction" and model.is_scalar:
            result, shape = graph.add("Gather", result, np.int64(0), axis=1), []
        if name == "prediction" and (labels := model.classes) is not None:
            names["classes"] = model.class_labels
            if labels.dtype.kind not in "biuf":
                labels = np.array(names["classes"], dtype=object)
            result = graph.add("Gather", labels, graph.add("Cast", result, to=TensorProto.INT64))
            kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        graph.nodes.append(helper.make_node("Identity", [result], [name]))
        outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    X = helper.make_tensor_value_info("X", TensorProto.DOUBLE, ["rows", model.x.width])
    whole = helper.make_model(
        helper.make_graph(graph.nodes, "fewdim", [X], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fewdim",
        producer_version=version("fewdim"),
    )
    helper.set_model_props(whole, {key: json.dumps(value) for key, value in names.items()})
    return bytes(whole.SerializeToString())


class _Graph:
    """Nodes in the order that they run, their constants, and the tensor that holds each value."""

    def __init__(self, x: Value) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names = {x: "X"}

    def add(self, operator: str, *operands: Value | ArrayLike, **attributes: Any) -> str:
        """Add a node on values, tensors' names or constants, and return its result's name."""
        inputs, name = [*map(self._tensor, operands)], f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _tensor(self, operand: Value | ArrayLike) -> str:
        if isinstance(operand, Value):
            return self.names[operand]
        if isinstance(operand, str):
            return operand
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand, order="C"), name))
        return name


def _nodes(graph: _Graph, operation: Operation) -> str:
    add = graph.add
    match operation:
        case MatMul(row, matrix):
            return add("MatMul", row, matrix)
        case Take(rows, positions):
            return add("Gather", add("Concat", *rows, axis=1), positions, axis=1)
        case Greatest(row):
            return add("ReduceMax", row, axes=[1])
        case Map("where", (condition, chosen, otherwise)):
            return add("Where", add("Cast", condition, to=TensorProto.BOOL), chosen, otherwise)
        case Map("equal" | "isnan" as function, operands):
            return add("Cast", add(_OPERATORS[function], *operands), to=TensorProto.DOUBLE)
        case Map("hypot", (z, softness)):  # ONNX has none, and z squared may overflow
            root = add("Sqrt", add("Add", add("Mul", z, z), add("Mul", softness, softness)))
            size = add("Abs", z)
            return add("Where", add("Greater", size, LARGEST_SQUARED), size, root)
        case _:
            return add(_OPERATORS[operation.function], *operation.operands)
