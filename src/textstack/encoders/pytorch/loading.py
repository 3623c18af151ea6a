"""From a Hugging Face folder or a `Checkpoint` to a torch module, and from tokens to its inputs."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.modules.module import register_module_module_registration_hook
from transformers.initialization import no_init_weights

from textstack.base.errors import TextstackError
from textstack.encoders.checkpoint import Checkpoint
from textstack.encoders.errors import encoder_errors, require_known_tokens, unloadable, unusable
from textstack.encoders.graphs.rounding import restored
from textstack.encoders.tokens import Tokens

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

_LOCAL = {"trust_remote_code": False, "local_files_only": True}
# These settings can name code to fetch and run.
_CODE_SETTINGS = ("auto_map", "implementation", "quantization_config", "kernel")
_MOST_MODULES = 20_000
"""A layer has some twenty, so only a damaged configuration asks for more."""
_MOST_BUFFER_VALUES = 1 << 28
"""In the tables that a model makes for itself, such as positions, whose size no saved weight bounds."""


def describe(folder: Path) -> tuple[int, int]:
    config = _config(folder)
    return config.num_hidden_layers, config.hidden_size


def pretrained(folder: Path, layers: int | None) -> torch.nn.Module:
    """The first `layers` layers of the encoder in `folder`, frozen."""
    config = _config(folder)
    config.num_hidden_layers = min(layers or config.num_hidden_layers, config.num_hidden_layers)
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
    try:
        model, report = _model_class(config).from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            **_LOCAL,
        )
    except MemoryError:
        raise
    except Exception as error:
        raise unloadable(folder, error) from None
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise unloadable(folder, f"its weights lack {missing[0]}")
    return _encoder(model).eval().requires_grad_(False)


def converted_tokenizer(folder: Path) -> bytes:
    """The content of a tokenizer.json, from the older files that the folder has in its place."""
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)
        definition = tokenizer.backend_tokenizer.to_str().encode()
    except Exception as error:
        raise unloadable(folder, error) from None
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise unloadable(folder, "it has no tokenizer files")
    return definition


def build(checkpoint: Checkpoint, device: str) -> torch.nn.Module:
    """The checkpoint as a frozen module in float32."""
    with encoder_errors():
        _check_fit(checkpoint, _outline(checkpoint))
        model, weights = _uninitialised(checkpoint), dict(checkpoint.weights)
        for path, parts in checkpoint.rounded.items():
            weights[f"{path}.weight"], weights[f"{path}.bias"] = restored(parts)
        model.load_state_dict({key: torch.tensor(value) for key, value in weights.items()}, strict=False)
    return model.eval().requires_grad_(False).to(device)


def inputs(model: torch.nn.Module, tokens: list[Tokens]) -> dict[str, torch.Tensor]:
    """The arguments of `model` for a batch, padded at the end."""
    padded = np.zeros((3, len(tokens), max(item.shape[1] for item in tokens)), np.int64)
    padded[0] = getattr(model.config, "pad_token_id", None) or 0
    for row, item in enumerate(tokens):
        padded[:2, row, : item.shape[1]] = item[:2]
        padded[2, row, : item.shape[1]] = 1
    table = model.get_input_embeddings().weight
    require_known_tokens(int(padded[0].max()), len(table))
    ids, types, mask = torch.from_numpy(padded).to(table.device)
    return {"input_ids": ids, "attention_mask": mask, **typed(model, types)}


def typed(model: torch.nn.Module, types: torch.Tensor) -> dict[str, torch.Tensor]:
    """The argument that tells the two texts of a pair apart, if the model takes one."""
    return {"token_type_ids": types} if getattr(model.config, "type_vocab_size", 0) > 1 else {}


def _uninitialised(checkpoint: Checkpoint) -> torch.nn.Module:
    with no_init_weights():
        config = _parsed(json.loads(checkpoint.config))
        return _encoder(_model_class(config).from_config(config, dtype=torch.float32))


def _outline(checkpoint: Checkpoint) -> torch.nn.Module:
    """The module with shapes and no values, so that a damaged configuration cannot use up the memory."""
    made = itertools.count()

    def count_module(*_: object) -> None:
        if next(made) > _MOST_MODULES:
            raise unusable(f"its configuration asks for over {_MOST_MODULES:,} modules")

    with torch.device("meta"), register_module_module_registration_hook(count_module):
        return _uninitialised(checkpoint)


def _check_fit(checkpoint: Checkpoint, model: torch.nn.Module) -> None:
    """Refuse a checkpoint whose weights are not those of the model that its configuration describes."""
    if (model.config.num_hidden_layers, model.config.hidden_size) != (checkpoint.layers, checkpoint.width):
        raise unusable(f"its configuration is not for {checkpoint.layers} layers of width {checkpoint.width}")
    if sum(buffer.numel() for buffer in model.buffers()) > _MOST_BUFFER_VALUES:
        raise unusable("its configuration asks for tables that are too large")
    for path, parts in checkpoint.rounded.items():
        linear = model.get_submodule(path)
        if type(linear) is not torch.nn.Linear or parts["codes"].T.shape != linear.weight.shape:
            raise unusable(f"its 8-bit weights for {path} do not fit its configuration")
    for key, wanted in model.state_dict().items():
        if key.rpartition(".")[0] in checkpoint.rounded:
            continue
        if key not in checkpoint.weights:
            raise TextstackError(
                f"transformers {transformers.__version__} expects the weights {key}, which the saved encoder "
                "lacks. Install the version of transformers that trained the model, or train it again."
            )
        found = checkpoint.weights[key]
        if (
            found.shape != wanted.shape
            or np.issubdtype(found.dtype, np.floating) != wanted.is_floating_point()
        ):
            raise unusable(
                f"its weights {key} are {found.dtype} {[*found.shape]}, and its configuration needs "
                f"{wanted.dtype} {[*wanted.shape]}"
            )


def _parsed(settings: dict[str, Any]) -> Any:
    safe = {
        key: value
        for key, value in settings.items()
        if not (isinstance(value, str | dict) and any(word in key for word in _CODE_SETTINGS))
    }
    return transformers.CONFIG_MAPPING[safe["model_type"]].from_dict(safe | {"use_cache": False})


def _config(folder: Path) -> Any:
    try:
        config = _parsed(json.loads((folder / "config.json").read_bytes()))
        if min(config.num_hidden_layers, config.hidden_size, config.vocab_size) > 0:
            return config
    except (KeyError, ValueError, AttributeError):
        pass
    raise TextstackError(
        f"{folder / 'config.json'} is not that of a text model built into transformers "
        f"{transformers.__version__}, and a model's own code is never run. Choose another --encoder."
    )


def _model_class(config: Any) -> Any:
    """The text-encoding classes leave out the decoder of a model such as T5, but not every type has one."""
    encodes = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    return transformers.AutoModelForTextEncoding if encodes else transformers.AutoModel


def _encoder(model: torch.nn.Module) -> torch.nn.Module:
    if hasattr(model, "decoder"):
        model = model.get_encoder()
    if hasattr(model, "pooler"):
        model.pooler = None
    return model
