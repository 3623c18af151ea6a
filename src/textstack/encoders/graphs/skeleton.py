"""An encoder's arithmetic without its weights."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from textstack.encoders.errors import unusable

OPSET = 20
MICROSOFT = "com.microsoft"
"""The domain of ONNX Runtime's own fused operators."""
LINEAR_DOMAIN, LINEAR = "textstack", "Linear"
"""A node that stands for the linear layer at its `path`, from `[tokens, inputs]` to `[tokens, outputs]`."""
INPUTS = ("ids", "types")
"""int64 `[texts, length]`, without padding."""


class Skeleton:
    """ONNX nodes that read `INPUTS`, constants, and a checkpoint's weights under their own names."""

    def __init__(self, prefix: str = "~") -> None:
        """Values that are made here are named by `prefix` and a number."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.states: list[str] = []
        """The values that hold every token's state, before the first layer and after each one."""
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def add(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input is a name or a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = next(self._names)
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def constant(self, value: Any) -> str:
        name = next(self._names)
        self.constants[name] = np.asarray(value)
        return name

    def linear(self, rows: str, path: str) -> str:
        return self.add(LINEAR, rows, domain=LINEAR_DOMAIN, path=path)

    def linears(self) -> dict[str, list[str]]:
        """The values that each linear layer is given: several if depths share the layer."""
        found: dict[str, list[str]] = {}
        for node in self.nodes:
            if path := linear_path(node):
                found.setdefault(path, []).append(node.input[0])
        return found

    def to_bytes(self) -> bytes:
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.states]
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        return helper.make_graph(self.nodes, "encoder", [], outputs, constants).SerializeToString()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Skeleton":
        graph = onnx.GraphProto.FromString(data)
        _require_arithmetic(graph)
        skeleton = cls()
        skeleton.nodes = list(graph.node)
        skeleton.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        skeleton.states = [output.name for output in graph.output]
        return skeleton


def linear_path(node: onnx.NodeProto) -> str | None:
    return node.attribute[0].s.decode() if node.domain == LINEAR_DOMAIN else None


def _require_arithmetic(graph: onnx.GraphProto) -> None:
    """A saved graph may hold no loop, no foreign operator and no reference to a file."""
    tensors = list(graph.initializer)
    for node in graph.node:
        has_more = any(
            each.HasField("g") or each.graphs or each.tensors or each.HasField("sparse_tensor")
            for each in node.attribute
        )
        if has_more or node.domain not in ("", LINEAR_DOMAIN):
            raise unusable(f"its graph has the operator {node.op_type}, which is not plain arithmetic")
        tensors += [each.t for each in node.attribute]
    if any(tensor.external_data or tensor.data_location for tensor in tensors):
        raise unusable("its graph refers to a file")
