"""From a Hugging Face folder to a `Checkpoint`. The BERT family is read here, and others by torch."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from textstack.encoders import hub, process
from textstack.encoders.checkpoint import LARGEST_FLOAT16, Arrays, Checkpoint, TokenTable
from textstack.encoders.errors import encoder_errors, require_deep, unloadable
from textstack.encoders.graphs.bert import TOKEN_TABLE, Bert
from textstack.encoders.graphs.rounding import round_linears
from textstack.encoders.graphs.skeleton import Skeleton
from textstack.encoders.tokens import SavedTokenizer

_RESERVED_POSITIONS = 2
"""RoBERTa's positions start at 2."""
_E5 = re.compile(r"(^|[^a-z0-9])e5-(small|base|large)", re.IGNORECASE)
"""These models' files do not name the prefix that they were trained with."""
_E5_PREFIX = "query: "
_PROMPTS = ("classification", "Classification", "query")
"""Of the prompts that a model declares, the first of these is used."""
_OLD_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


class _Contents(NamedTuple):
    config: dict[str, Any]
    layers: int
    width: int
    weights: Arrays
    """In float32."""
    token_table: str
    graph: bytes


def describe(folder: Path) -> tuple[int, int]:
    """The encoder's number of layers, and its width."""
    if bert := _bert(folder):
        return bert.layers, bert.width
    return process.call("loading:describe", folder)


def read(folder: Path, name: str, layers: int | None, limit: int, precision: str) -> Checkpoint:
    """The first `layers` layers of the encoder in `folder`, in "int8", "float16" or "float32"."""
    contents = _contents(folder, layers, with_graph=True)
    vocabulary = tokenizer(folder, name, limit)
    rounded: dict[str, Arrays] = {}
    if precision == "int8":
        bert = Bert.of(contents.config)
        with encoder_errors():
            skeleton = bert.skeleton() if bert else Skeleton.from_bytes(contents.graph)
            rounded = round_linears(skeleton, contents.weights, vocabulary)
    weights = {
        key: value if precision == "float32" else _half(value)
        for key, value in contents.weights.items()
        if key.rpartition(".")[0] not in rounded
    }
    settings = {key: value for key, value in contents.config.items() if key != "_name_or_path"}
    config = json.dumps(settings, default=str)
    digest = hashlib.sha256(f"{config} {vocabulary.limit}".encode() + vocabulary.definition)
    for array in [*weights.values(), *(part for parts in rounded.values() for part in parts.values())]:
        digest.update(np.ascontiguousarray(array).data)
    is_whole = contents.layers == describe(folder)[0]
    return Checkpoint(
        key=digest.hexdigest(),
        name=name,
        layers=contents.layers,
        width=contents.width,
        config=config,
        vocabulary=vocabulary,
        weights=weights,
        rounded=rounded,
        graph=contents.graph,
        first_token=is_whole and _settings(folder / hub.POOLING).get("pooling_mode_cls_token") is True,
    )


def tokenizer(folder: Path, name: str, limit: int) -> SavedTokenizer:
    return _tokenizer(folder, limit, _prefix(folder, name))


def token_table(folder: Path, limit: int, most: int) -> TokenTable:
    """The input embeddings on at most `most` principal axes."""
    contents = _contents(folder, 1, with_graph=False)
    table = contents.weights[contents.token_table]
    table = table - table.mean(0)
    table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-12)
    axes = np.linalg.eigh((table.T @ table).astype(np.float64))[1][:, ::-1]
    table = table @ axes[:, :most].astype(np.float32)
    return TokenTable(_tokenizer(folder, limit, ""), (table / table.std()).astype(np.float16))


def _settings(file: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}
    except (ValueError, TypeError) as error:
        raise unloadable(file.parent, f"{file.name} is not a JSON object") from error


def _bert(folder: Path) -> Bert | None:
    config = _settings(folder / "config.json")
    bert = Bert.of(config)
    if bert is None:
        require_deep(f'An encoder of the type "{config.get("model_type")}"')
    return bert


def _contents(folder: Path, layers: int | None, with_graph: bool) -> _Contents:
    whole = _bert(folder)
    if whole is None:
        return _Contents(*process.call("export:contents", folder, layers, with_graph))
    kept = min(layers or whole.layers, whole.layers)
    config = _settings(folder / "config.json") | {whole.layers_setting: kept}
    bert = Bert.of(config)
    assert bert is not None
    return _Contents(config, kept, bert.width, _weights(folder, bert.shapes()), TOKEN_TABLE, b"")


def _weights(folder: Path, shapes: dict[str, tuple[int, ...]]) -> Arrays:
    """A file may have a head beside the encoder, whose weights then have a prefix such as "bert."."""
    found = {}
    try:
        for path in hub.weight_files(folder):
            with safe_open(path, "numpy") as file:
                for key in file.keys():  # noqa: SIM118
                    name = re.sub("|".join(_OLD_NAMES), lambda old: _OLD_NAMES[old[0]], key)
                    name = name if name in shapes else name.partition(".")[2]
                    if name in shapes:
                        found[name] = file.get_tensor(key).astype(np.float32, copy=False)
    except (SafetensorError, OSError, TypeError) as error:
        raise unloadable(folder, error) from None
    for name, shape in shapes.items():
        if name not in found or found[name].shape != shape:
            raise unloadable(folder, f"its weights lack {name} of the shape {[*shape]}")
    return {name: found[name] for name in shapes}


def _half(value: np.ndarray) -> np.ndarray:
    """Matrices in float16. Vectors take too little room to be worth rounding."""
    is_matrix = value.ndim >= 2 and value.dtype.kind == "f"
    fits = is_matrix and max(value.max(initial=0), -value.min(initial=0)) < LARGEST_FLOAT16
    return value.astype(np.float16) if fits else value


def _tokenizer(folder: Path, limit: int, prefix: str) -> SavedTokenizer:
    if (file := folder / "tokenizer.json").is_file():
        definition = file.read_bytes()
    else:
        require_deep("An encoder without tokenizer.json")
        definition = process.call("loading:converted_tokenizer", folder)
    config = _settings(folder / "config.json")
    positions = (config.get("max_position_embeddings") or 0) - _RESERVED_POSITIONS
    declared = _settings(folder / "tokenizer_config.json").get("model_max_length") or 0
    limit = int(min(bound for bound in (limit, positions, declared) if bound > 0))
    return SavedTokenizer(definition, limit, prefix, both_ends=True)


def _prefix(folder: Path, name: str) -> str:
    declared = _settings(folder / "config_sentence_transformers.json")
    prompts = declared.get("prompts") or {}
    for prompt in (*_PROMPTS, declared.get("default_prompt_name")):
        if prompts.get(prompt):
            return str(prompts[prompt])
    return _E5_PREFIX if _E5.search(Path(name).name) else ""
