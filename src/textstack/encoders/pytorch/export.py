"""Any text model of `transformers` as a skeleton, so that it can then run without torch."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from onnx import numpy_helper

from textstack.base.errors import require_extra
from textstack.encoders.checkpoint import Arrays, Checkpoint
from textstack.encoders.errors import encoder_errors
from textstack.encoders.graphs.skeleton import INPUTS, LINEAR, LINEAR_DOMAIN, OPSET, Skeleton
from textstack.encoders.pytorch.loading import build, pretrained, typed

_EXAMPLE_SHAPE = (2, 7)
"""Texts and tokens. The exporter would take a size of 1 to be fixed."""


def contents(
    folder: Path, layers: int | None, with_graph: bool
) -> tuple[dict[str, Any], int, int, Arrays, str, bytes]:
    """The fields of `folder._Contents`."""
    model = pretrained(folder, layers)
    config, state = model.config, model.state_dict(keep_vars=True)
    weights = {name: value.detach().numpy() for name, value in state.items()}
    table = next(name for name, value in state.items() if value is model.get_input_embeddings().weight)
    settings = config.to_dict()
    graph = _exported(model) if with_graph else b""
    return settings, config.num_hidden_layers, config.hidden_size, weights, table, graph


def skeleton_of(checkpoint: Checkpoint) -> bytes:
    return _exported(build(checkpoint, "cpu"))


def _exported(model: torch.nn.Module) -> bytes:
    """It spoils the model."""
    require_extra("deep", "This kind of encoder", "onnxscript")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    saved = set(model.state_dict())
    for path, layer in list(model.named_modules()):
        if type(layer) is torch.nn.Linear:
            model.set_submodule(path, _Marker(path, layer.out_features))
    example = tuple(torch.zeros(_EXAMPLE_SHAPE, dtype=torch.int64) for _ in INPUTS)
    any_shape = dict.fromkeys((0, 1), torch.export.Dim.AUTO)
    with encoder_errors(), warnings.catch_warnings(action="ignore"):
        model.set_attn_implementation("eager")
        graph = torch.onnx.export(
            _AllStates(model).eval(),
            example,
            input_names=INPUTS,
            dynamic_shapes=[any_shape] * len(INPUTS),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        ).model_proto.graph
    names = {f"model.{name}": name for name in saved}
    skeleton = Skeleton()
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        # These hold the paths of the source files that were traced.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
        skeleton.nodes.append(node)
    skeleton.constants = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name not in names
    }
    skeleton.states = [output.name for output in graph.output]
    return skeleton.to_bytes()


class _Marker(torch.nn.Module):
    """Stands for a linear layer, which the session spells out in float32 or in 8 bits."""

    def __init__(self, path: str, outputs: int) -> None:
        super().__init__()
        self.path, self.outputs = path, outputs
        # Some architectures read the type of a layer's weight before they call it.
        self.weight = torch.empty(0)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs = torch.onnx.ops.symbolic(
            f"{LINEAR_DOMAIN}::{LINEAR}",
            (rows,),
            {"path": self.path},
            dtype=rows.dtype,
            shape=(rows.shape[0], self.outputs),
            version=1,
        )
        return outputs.reshape(*inputs.shape[:-1], self.outputs)


class _AllStates(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, types: torch.Tensor) -> tuple[torch.Tensor, ...]:
        output = self.model(input_ids=ids, **typed(self.model, types), output_hidden_states=True)
        return (*output.hidden_states[:-1], output.last_hidden_state)
