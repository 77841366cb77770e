"""A fitted model as an ONNX graph, in double precision."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names, logit_weights
from fewdim._export.graph import Graph
from fewdim._export.imputation import completed
from fewdim._math.arrays import Array
from fewdim._math.network import LARGEST_SQUARED

# Old enough for the runtimes in use, which refuse the onnx package's own defaults.
OPSET = 17
IR_VERSION = 8


def onnx_model(model: Any) -> ModelProto:
    """The graph from encoded inputs ``X`` to ``prediction`` and ``indices``.

    A classifier's has ``probabilities`` too. The metadata names the columns of each, in JSON.
    Where the model imputes, X has NaN in its missing cells, and the graph fills in and flags them.
    """
    fit, encoder, graph = fitted_model(model).numeric, fitted_model(model).encoder, Graph()
    link, classes = fit.link, hasattr(model, "classes_")
    a, c = logit_weights(link) if classes else (link.a, link.c)
    # The mean is taken off first and on its own. Folded into a bias, it would cost inputs with a
    # large offset their digits.
    centred = graph.add("Sub", "centred", completed(graph, encoder), fit.mean)
    indices = graph.add("MatMul", "indices", centred, fit.components.T)
    if len(a):
        sums = graph.add("Add", "sums", graph.add("MatMul", "slopes", indices, link.W.T), link.b)
        units = _units(graph, sums, link.softness)
    else:  # a constant goes by way of X, so that no runtime has to sum over nothing
        units, a = centred, np.zeros((len(fit.mean), *c.shape))
    fitted = graph.add("Add", "fitted", graph.add("MatMul", "weighted", units, a), c)

    names = {"inputs": encoder.value_names, "targets": [t.name for t in encoder.targets]}
    outputs = [_declared("indices", model.rank_)]
    if classes:
        names["classes"] = class_names(model)
        labels = _labels(model)
        graph.add("Softmax", "probabilities", fitted, axis=1)
        likeliest = graph.add("ArgMax", "likeliest", fitted, axis=1, keepdims=0)
        graph.add("Gather", "prediction", labels, likeliest)
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        outputs = [_declared("prediction", kind=kind), *outputs, _declared("probabilities", len(c))]
    else:
        _in_units(graph, fitted, np.array([column.log_link for column in encoder.targets]))
        outputs = [_declared("prediction", *c.shape), *outputs]

    inputs = [_declared("X", len(encoder.value_names))]
    result = helper.make_model(
        helper.make_graph(graph.nodes, "fewdim", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fewdim",
        producer_version=version("fewdim"),
    )
    helper.set_model_props(result, {key: json.dumps(value) for key, value in names.items()})
    return result


def _units(graph: Graph, z: str, softness: Array) -> str:
    """``(z + sqrt(z**2 + softness**2)) / 2``."""
    if not softness.any():
        return graph.add("Relu", "units", z)
    widened = graph.add("Add", "widened", graph.add("Mul", "squares", z, z), softness**2)
    sizes = graph.add("Abs", "sizes", z)
    huge = graph.add("Greater", "huge", sizes, LARGEST_SQUARED)
    roots = graph.add("Where", "roots", huge, sizes, graph.add("Sqrt", "soft_roots", widened))
    doubled = graph.add("Add", "doubled", z, roots)
    return graph.add("Mul", "units", doubled, 0.5)


def _in_units(graph: Graph, fitted: str, logged: Array) -> None:
    if logged.all() or not logged.any():
        graph.add("Exp" if logged.all() else "Identity", "prediction", fitted)
    else:
        graph.add("Where", "prediction", logged, graph.add("Exp", "unlogged", fitted), fitted)


def _labels(model: Any) -> Array:
    """The classes as numbers or truth values if they are, and otherwise as strings."""
    if model.classes_.dtype.kind in "biuf":
        return np.asarray(model.classes_)
    return np.array(class_names(model), dtype=object)


def _declared(name: str, *columns: int, kind: int = TensorProto.DOUBLE) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["rows", *columns])
