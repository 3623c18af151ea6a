"""Linear layers in 8-bit integers, with one scale per token so that no row depends on its batch.

For an input row x, `(x - shift) * smooth` is rounded to unsigned bytes q with that row's own minimum and
step, and ONNX Runtime multiplies q by the integer weights exactly. `shift` and `smooth` even out the few
very large channels that transformers have (Xiao et al. 2023, SmoothQuant), which would otherwise set the
step for all the rest.
"""

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from textstack.kernels.compile import kernel

_LARGEST_WEIGHT = 64
"""AVX2 adds pairs of byte products in 16 bits, and 2 * 255 * 64 is the most that fits."""
_QUIET_QUANTILE = 0.75
"""Channels up to this quantile of spread count as equal: one quiet on the sample may be loud elsewhere."""
_LEAST_WEIGHT_SHARE = 1e-3
"""Of the weights' spread. A channel with all but no weight would otherwise be scaled down to nothing."""
_TINY = 1e-12
"""Keeps a divisor above 0."""


def quantize(linear: torch.nn.Linear, inputs: torch.Tensor) -> dict[str, np.ndarray]:
    """The arrays of an `Int8Linear` that stands in for `linear`, given typical `inputs [tokens, in]`."""
    weight, inputs = linear.weight.detach().double(), inputs.double()
    shift = inputs.mean(0)
    spread = inputs.std(0)
    spread = spread.clamp(min=float(spread.quantile(_QUIET_QUANTILE)) + _TINY)
    least_weight = _LEAST_WEIGHT_SHARE * float(weight.std()) + _TINY
    smooth = (weight.square().mean(0).sqrt().clamp(min=least_weight) / spread).sqrt()
    smoothed = weight / smooth
    scale = smoothed.abs().amax(1).clamp(min=_TINY) / _LARGEST_WEIGHT
    offset = weight @ shift + (0 if linear.bias is None else linear.bias.detach())
    codes = (smoothed / scale[:, None]).round().T.to(torch.int8).contiguous()
    floats = {"scale": scale, "offset": offset, "shift": shift, "smooth": smooth}
    return {"codes": codes.numpy()} | {name: part.float().numpy() for name, part in floats.items()}


def restore(parts: dict[str, np.ndarray]) -> torch.nn.Linear:
    """The same rounded weights as a float32 layer, for a GPU."""
    weight = (parts["codes"] * parts["scale"] * parts["smooth"][:, None]).T
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0])
    bias = parts["offset"] - weight @ parts["shift"]
    linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return linear


class Int8Linear(torch.nn.Module):
    """A frozen linear layer on the CPU. Each call runs on the calling thread."""

    def __init__(self, parts: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.shift, self.smooth = parts["shift"], parts["smooth"]
        self.scale, self.offset = parts["scale"], parts["offset"]
        self.sums = parts["codes"].sum(0).astype(np.float32)
        self.product = _product(parts["codes"])
        # Some architectures read the type of a layer's weight before they call it.
        self.weight = torch.empty(0)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # The kernel reads `shift` and `smooth` for the length of a row, and checks no bounds.
        if inputs.shape[-1] != len(self.shift):
            raise RuntimeError(f"an 8-bit layer for {len(self.shift)} inputs was given {inputs.shape[-1]}")
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()
        codes, lows, steps = _round_rows(rows, self.shift, self.smooth)
        (products,) = self.product.run(None, {"rows": codes})
        outputs = products.view(np.float32)
        _scale_rows(products, lows, steps, self.sums, self.scale, self.offset)
        return torch.from_numpy(outputs).view(*inputs.shape[:-1], -1)


def _product(codes: np.ndarray) -> onnxruntime.InferenceSession:
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["rows", "codes"], ["products"])],
        "product",
        [helper.make_tensor_value_info("rows", TensorProto.UINT8, [None, codes.shape[0]])],
        [helper.make_tensor_value_info("products", TensorProto.INT32, [None, codes.shape[1]])],
        [numpy_helper.from_array(codes, "codes")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # An arena for each layer would keep every layer's largest output in memory.
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


@kernel
def _round_rows(
    rows: np.ndarray, shift: np.ndarray, smooth: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """uint8 `codes [tokens, in]`, `lows`, `steps`: `(rows - shift) * smooth ~ lows + steps * codes`."""
    tokens, width = rows.shape
    codes = np.empty((tokens, width), np.uint8)
    lows, steps = np.empty(tokens, np.float32), np.empty(tokens, np.float32)
    values = np.empty(width, np.float32)
    # Integer maxima vectorise and float maxima do not. Read as signed integers, the largest bits are those
    # of the largest positive value; read as unsigned, those of the most negative.
    signed, unsigned = values.view(np.int32), values.view(np.uint32)
    ends = np.empty(2, np.float32)
    end_bits = ends.view(np.uint32)
    for token in range(tokens):
        row, out = rows[token], codes[token]
        for channel in range(width):
            values[channel] = (row[channel] - shift[channel]) * smooth[channel]
        top, bottom = np.int32(0), np.uint32(1 << 31)
        for channel in range(width):
            top, bottom = max(top, signed[channel]), max(bottom, unsigned[channel])
        end_bits[0], end_bits[1] = bottom, top
        low = ends[0]
        step = max((ends[1] - low) / np.float32(255), np.float32(1e-30))
        inverse = np.float32(1) / step
        for channel in range(width):
            out[channel] = np.int32((values[channel] - low) * inverse + np.float32(0.5))
        lows[token], steps[token] = low, step
    return codes, lows, steps


@kernel
def _scale_rows(
    products: np.ndarray,
    lows: np.ndarray,
    steps: np.ndarray,
    sums: np.ndarray,
    scale: np.ndarray,
    offset: np.ndarray,
) -> None:
    """In place, int32 `[tokens, out]` to float32 `(steps * products + lows * sums) * scale + offset`."""
    values = np.empty(products.shape[1], np.float32)
    bits = values.view(np.int32)
    for token in range(len(products)):
        row, low, step = products[token], lows[token], steps[token]
        for unit in range(len(row)):
            values[unit] = (step * np.float32(row[unit]) + low * sums[unit]) * scale[unit] + offset[unit]
        for unit in range(len(row)):
            row[unit] = bits[unit]
