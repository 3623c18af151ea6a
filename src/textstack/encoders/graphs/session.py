"""A skeleton and its weights as one ONNX Runtime session."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from textstack.encoders.checkpoint import Arrays
from textstack.encoders.errors import unusable
from textstack.encoders.graphs.skeleton import INPUTS, MICROSOFT, OPSET, Skeleton, linear_path
from textstack.encoders.tokens import Tokens

_ZERO, _LARGEST_INPUT = 128, 127
"""An input becomes an unsigned byte: this one for 0, and at most this far from it."""
_LEAST_STEP = np.float32(1e-30)
"""Keeps a row of zeros from being divided by 0."""
_INLINE_VALUES = 1024
"""Smaller constants go inside the graph, where shapes are inferred from them. A graph holds only 2 GB."""
_IR_VERSION = 9
_ONLY_FATAL = 4
"""ONNX Runtime logs an error that it also raises."""


class Session:
    """Gives some values of a skeleton. Each run takes one thread, and several can run at once."""

    def __init__(
        self,
        skeleton: Skeleton,
        weights: Arrays,
        rounded: dict[str, Arrays],
        wanted: Sequence[str],
        variants: Sequence[Arrays] = ({},),
    ) -> None:
        """Each of the `variants` replaces some weights. What they have in common is computed once."""
        filled = _Filled(weights, rounded)
        filled.constants |= skeleton.constants
        self._outputs = []
        for number, variant in enumerate(variants):
            names = filled.add_variant(skeleton, variant, f"@{number}")
            self._outputs += [filled.add("Identity", names.get(name, name)) for name in wanted]
        self._tables = filled.tables
        self._session = _started(filled, self._outputs)

    def run(self, batch: Sequence[Tokens]) -> list[np.ndarray]:
        """For texts of one length, the wanted values of each variant in turn."""
        ids, types, _ = np.stack(batch, axis=1).astype(np.int64)
        return self._session.run(self._outputs, dict(zip(INPUTS, (ids, types), strict=True)) | self._tables)


class _Filled(Skeleton):
    """A graph whose weights are constants, and whose linear layers are spelt out."""

    def __init__(self, weights: Arrays, rounded: dict[str, Arrays]) -> None:
        super().__init__("#")
        self.weights, self.rounded = weights, rounded
        self.tables: Arrays = {}
        """Weights that are only looked up in. They are inputs of each run, so that they are never copied."""
        self._shared: set[str] = set()
        self._rounded_inputs: dict[tuple[str, bytes, bytes], tuple[str, str]] = {}

    def add_variant(self, skeleton: Skeleton, variant: Arrays, suffix: str) -> dict[str, str]:
        """Returns the new name of each value that depends on the variant's weights."""
        names = {name: name + suffix for name in variant}
        weights = self.weights | variant
        for node in skeleton.nodes:
            path = linear_path(node)
            if f"{path}.weight" in variant or any(name in names for name in node.input):
                names |= {name: name + suffix for name in node.output}
            elif node.output[0] in self._shared:
                continue
            else:
                self._shared.add(node.output[0])
            own = onnx.NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
            own.input.extend(names.get(name, name) for name in node.input)
            own.output.extend(names.get(name, name) for name in node.output)
            if path:
                self._name(self._linear(own.input[0], path, weights), own.output[0])
            elif node.op_type == "Gather" and node.input[0] in weights:
                self._look_up(own, weights[node.input[0]])
            else:
                read = [name for name in node.input if name in weights]
                self.constants |= {names.get(name, name): _widened(weights[name]) for name in read}
                self.nodes.append(own)
        return names

    def _name(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def _look_up(self, node: onnx.NodeProto, table: np.ndarray) -> None:
        self.tables[node.input[0]] = np.ascontiguousarray(table)
        rows = self.add("Gather", *node.input)
        self.nodes[-1].attribute.extend(node.attribute)
        if table.dtype == np.float16:
            rows = self.add("Cast", rows, to=TensorProto.FLOAT)
        self._name(rows, node.output[0])

    def _linear(self, rows: str, path: str, weights: Arrays) -> str:
        if parts := self.rounded.get(path):
            codes, steps = self._round(rows, parts["shift"], parts["smooth"])
            products = self.add(
                "MatMulIntegerToFloat",
                *(codes, parts["codes"], steps, parts["scale"], np.uint8(_ZERO)),
                domain=MICROSOFT,
            )
            return self.add("Add", products, parts["offset"])
        if f"{path}.weight" not in weights:
            raise unusable(f"it lacks the weights of {path}")
        names = [name for name in (f"{path}.weight", f"{path}.bias") if name in weights]
        return self.add("Gemm", rows, *(_widened(weights[name]) for name in names), transB=1)

    def _round(self, rows: str, shift: np.ndarray, smooth: np.ndarray) -> tuple[str, str]:
        """`(rows - shift) * smooth` as bytes, and each row's own step, so that no row sways another."""
        key = rows, shift.tobytes(), smooth.tobytes()
        if key not in self._rounded_inputs:
            even = self.add("Mul", self.add("Sub", rows, shift), smooth)
            highest, lowest = self.add("ReduceMax", even, [1]), self.add("ReduceMin", even, [1])
            largest = self.add("Max", highest, self.add("Neg", lowest), _LEAST_STEP)
            steps = self.add("Mul", largest, np.float32(1 / _LARGEST_INPUT))
            flat = self.add("Reshape", steps, [-1])
            zeros = self.add("Expand", np.uint8(_ZERO), self.add("Shape", flat))
            self._rounded_inputs[key] = self.add("QuantizeLinear", even, flat, zeros, axis=0), steps
        return self._rounded_inputs[key]


def _widened(weights: np.ndarray) -> np.ndarray:
    return weights.astype(np.float32) if weights.dtype == np.float16 else weights


def _started(graph: _Filled, outputs: list[str]) -> Any:
    large = {name: value for name, value in graph.constants.items() if value.size > _INLINE_VALUES}
    constants = [
        _placeholder(name, value) if name in large else numpy_helper.from_array(value, name)
        for name, value in graph.constants.items()
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "length"]) for name in INPUTS]
    for name, table in graph.tables.items():
        inputs.append(helper.make_tensor_value_info(name, _onnx_type(table), table.shape))
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", inputs, results, constants),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(MICROSOFT, 1)],
        ir_version=_IR_VERSION,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL
    # A plan of the memory for each shape would grow with the number of different lengths.
    options.enable_mem_pattern = False
    arrays = [np.ascontiguousarray(value) for value in large.values()]
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
    options.add_external_initializers(list(large), values)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )


def _placeholder(name: str, value: np.ndarray) -> onnx.TensorProto:
    """For a constant whose values are handed to the session beside the graph."""
    tensor = TensorProto(name=name, dims=value.shape, data_type=_onnx_type(value))
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="memory")
    return tensor


def _onnx_type(array: np.ndarray) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)
