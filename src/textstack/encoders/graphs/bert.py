"""The BERT family as a skeleton, from its configuration: BERT, RoBERTa, XLM-R, MPNet and DistilBERT."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from textstack.encoders.errors import unusable
from textstack.encoders.graphs.skeleton import MICROSOFT, Skeleton


class _Parts(NamedTuple):
    """What a model type calls the parts of a layer."""

    layers: str = "encoder.layer"
    query: str = "attention.self.query"
    key: str = "attention.self.key"
    value: str = "attention.self.value"
    merge: str = "attention.output.dense"
    first_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    second_norm: str = "output.LayerNorm"


_PARTS = dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _Parts()) | {
    "mpnet": _Parts(
        query="attention.attn.q",
        key="attention.attn.k",
        value="attention.attn.v",
        merge="attention.attn.o",
        first_norm="attention.LayerNorm",
    ),
    "distilbert": _Parts(
        layers="transformer.layer",
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        merge="attention.out_lin",
        first_norm="sa_layer_norm",
        up="ffn.lin1",
        down="ffn.lin2",
        second_norm="output_layer_norm",
    ),
}
_DISTILBERT_SETTINGS = {
    "n_layers": "num_hidden_layers",
    "dim": "hidden_size",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}
_SIZES = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "intermediate_size",
    "vocab_size",
    "max_position_embeddings",
)
_USUAL = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
"""Settings with which the family is written here. Any other value makes it an architecture to export."""

TOKEN_TABLE = "embeddings.word_embeddings.weight"
_POSITION_TABLE = "embeddings.position_embeddings.weight"
_TYPE_TABLE = "embeddings.token_type_embeddings.weight"
_DISTANCE_TABLE = "encoder.relative_attention_bias.weight"
_FIRST_NORM = "embeddings.LayerNorm"
_DISTANCE_BUCKETS, _FARTHEST = 32, 128
"""MPNet's own constants."""


@dataclass(frozen=True)
class Bert:
    model_type: str
    layers: int
    width: int
    heads: int
    inner_width: int
    tokens: int
    positions: int
    types: int
    padding: int | None
    """RoBERTa and MPNet count positions from after this token id. BERT counts from 0."""
    epsilon: float

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Bert | None":
        """None if the configuration is of another architecture."""
        kind = config.get("model_type")
        if kind == "distilbert":
            config = {_DISTILBERT_SETTINGS.get(name, name): value for name, value in config.items()}
        sizes = [config.get(name) for name in _SIZES]
        if (
            kind not in _PARTS
            or any(config.get(name, usual) != usual for name, usual in _USUAL.items())
            or not all(isinstance(size, int) and size > 0 for size in sizes)
        ):
            return None
        layers, width, heads, inner_width, tokens, positions = (config[name] for name in _SIZES)
        if width % heads:
            raise unusable(f"its width of {width} cannot be shared between {heads} attention heads")
        types = 0 if kind in ("mpnet", "distilbert") else config.get("type_vocab_size", 2)
        paddings = {"bert": None, "distilbert": None, "mpnet": 1}
        padding = paddings.get(kind, config.get("pad_token_id", 1))
        epsilon = config.get("layer_norm_eps", 1e-12)
        return cls(kind, layers, width, heads, inner_width, tokens, positions, types, padding, epsilon)

    @property
    def layers_setting(self) -> str:
        return "n_layers" if self.model_type == "distilbert" else "num_hidden_layers"

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every weight that the skeleton reads."""
        width, parts = self.width, _PARTS[self.model_type]
        tables: dict[str, tuple[int, ...]] = {
            TOKEN_TABLE: (self.tokens, width),
            _POSITION_TABLE: (self.positions, width),
        }
        if self.types:
            tables[_TYPE_TABLE] = (self.types, width)
        if self.model_type == "mpnet":
            tables[_DISTANCE_TABLE] = (_DISTANCE_BUCKETS, self.heads)
        in_a_layer = {
            **dict.fromkeys((parts.query, parts.key, parts.value, parts.merge), (width, width)),
            **dict.fromkeys((parts.first_norm, parts.second_norm), (width,)),
            parts.up: (self.inner_width, width),
            parts.down: (width, self.inner_width),
        }
        with_bias: dict[str, tuple[int, ...]] = {_FIRST_NORM: (width,)}
        for layer in range(self.layers):
            with_bias |= {f"{parts.layers}.{layer}.{name}": shape for name, shape in in_a_layer.items()}
        for path, shape in with_bias.items():
            tables |= {f"{path}.weight": shape, f"{path}.bias": shape[:1]}
        return tables

    def skeleton(self) -> Skeleton:
        """States are `[texts * length, width]`, and only attention sees where a text ends."""
        graph = Skeleton()
        by_text = graph.add("Concat", graph.add("Shape", "ids"), [self.width], axis=0)
        by_token = graph.constant([-1, self.width])
        states = self._norm(graph, graph.add("Reshape", self._embedded(graph), by_token), _FIRST_NORM)
        graph.states.append(states)
        # The inputs of attention after the values: a bias of the products, a padding mask, and this one.
        biases = ["", "", _distance_bias(graph)] if self.model_type == "mpnet" else []
        for layer in range(self.layers):
            usual = _PARTS[self.model_type]
            parts = _Parts(*(f"{usual.layers}.{layer}.{name}" for name in usual))
            compared = [
                graph.add("Reshape", graph.linear(states, path), by_text)
                for path in (parts.query, parts.key, parts.value)
            ]
            attended = graph.add(
                "MultiHeadAttention", *compared, *biases, domain=MICROSOFT, num_heads=self.heads
            )
            merged = graph.linear(graph.add("Reshape", attended, by_token), parts.merge)
            states = self._norm(graph, graph.add("Add", merged, states), parts.first_norm)
            inner = graph.add("Gelu", graph.linear(states, parts.up), domain=MICROSOFT)
            states = self._norm(
                graph, graph.add("Add", graph.linear(inner, parts.down), states), parts.second_norm
            )
            graph.states.append(states)
        return graph

    def _embedded(self, graph: Skeleton) -> str:
        vectors = graph.add("Gather", TOKEN_TABLE, "ids")
        if self.types:
            types = "types" if self.types > 1 else 0
            vectors = graph.add("Add", vectors, graph.add("Gather", _TYPE_TABLE, types))
        if self.padding is None:
            positions = _counted(graph)
        else:
            is_padding = graph.add("Equal", "ids", self.padding)
            real = graph.add("Cast", graph.add("Not", is_padding), to=TensorProto.INT64)
            counts = graph.add("Mul", graph.add("CumSum", real, 1), real)
            positions = graph.add("Add", counts, self.padding)
        return graph.add("Add", vectors, graph.add("Gather", _POSITION_TABLE, positions))

    def _norm(self, graph: Skeleton, states: str, path: str) -> str:
        return graph.add(
            "LayerNormalization", states, f"{path}.weight", f"{path}.bias", epsilon=float(self.epsilon)
        )


def _counted(graph: Skeleton) -> str:
    """0, 1, ... up to the texts' length."""
    return graph.add("Range", 0, graph.add("Gather", graph.add("Shape", "ids"), 1), 1)


def _distance_bias(graph: Skeleton) -> str:
    """MPNet's `[1, heads, length, length]`, by bucket of the distance between two tokens.

    Each direction has half of the buckets. Of those, half are exact, and the rest grow with the logarithm.
    """
    distances = np.arange(-_FARTHEST, _FARTHEST + 1)
    half, exact, size = _DISTANCE_BUCKETS // 2, _DISTANCE_BUCKETS // 4, np.abs(distances)
    doublings = np.log2(np.maximum(size, exact) / exact) / np.log2(_FARTHEST / exact)
    coarse = np.minimum(exact + (doublings * (half - exact)).astype(np.int64), half - 1)
    buckets = np.where(distances > 0, half, 0) + np.where(size < exact, size, coarse)
    by_distance = graph.add("Transpose", graph.add("Gather", _DISTANCE_TABLE, buckets))
    positions = _counted(graph)
    apart = graph.add("Sub", positions, graph.add("Unsqueeze", positions, [1]))
    places = graph.add("Add", graph.add("Clip", apart, -_FARTHEST, _FARTHEST), _FARTHEST)
    return graph.add("Unsqueeze", graph.add("Gather", by_distance, places, axis=1), [0])
