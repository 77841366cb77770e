"""Building an ONNX graph, node by node."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper


class Graph:
    """Nodes in the order that they run, and the constants that they take."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, name: str, *operands: ArrayLike, **attributes: Any) -> str:
        """Add a node, whose operands are earlier results' names or constants. Returns `name`."""
        inputs = []
        for place, operand in enumerate(operands):
            if not isinstance(operand, str):
                array, operand = np.asarray(operand, order="C"), f"{name}_{place}"
                self.constants.append(numpy_helper.from_array(array, operand))
            inputs.append(operand)
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name
