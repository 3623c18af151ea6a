"""Between a Hugging Face folder, a `Checkpoint` and a torch module."""

import hashlib
import itertools
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.modules.module import register_module_module_registration_hook
from transformers.initialization import no_init_weights

from textstack.base.errors import TextstackError
from textstack.encoders.checkpoint import (
    LARGEST_FLOAT16,
    Checkpoint,
    SavedTokenizer,
    TokenTable,
    unusable,
)
from textstack.encoders.runtime import int8
from textstack.encoders.runtime.forward import encoder_errors, hidden_states

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# Fixed text, so that an encoder is rounded in the same way for every table.
_CALIBRATION = (
    "The parcel arrived two days late, and nobody answered my 3 emails!",
    "what a lovely film : warm , funny and never dull",
    "这家店的服务很好，但是送货太慢了，下次还会再买吗？",
    "Die Lieferung war schnell. ¿Dónde está mi pedido? Спасибо, всё хорошо.",
    "How do I change the PIN on my card? @help #urgent",
    "请问怎么修改密码，设备已经检查过了。",
)
# These settings can name code to fetch and run.
_CODE_SETTINGS = ("auto_map", "implementation", "quantization_config", "kernel")
_MOST_ROUNDING_ERROR = 0.3
"""As a share of the spread of the outputs. Past it, the speed of 8 bits is given up for float32."""
_MOST_MODULES = 20_000
"""A layer has some twenty, so only a damaged configuration asks for more."""
_MOST_BUFFER_VALUES = 1 << 28
"""In the tables that a model makes for itself, such as positions, whose size no saved weight bounds."""
_RESERVED_POSITIONS = 2
"""RoBERTa's positions start at 2."""


def device() -> str:
    """Where networks run: TEXTSTACK_DEVICE if it is set, else a GPU if there is one."""
    if chosen := os.environ.get("TEXTSTACK_DEVICE"):
        return chosen
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def describe(folder: Path) -> tuple[int, int, str]:
    """The encoder's number of layers and width, and the device that it would run on."""
    config = _config(folder)
    return config.num_hidden_layers, config.hidden_size, device()


def read(folder: Path, name: str, layers: int | None, limit: int, precision: str) -> Checkpoint:
    """The first `layers` layers of the encoder in `folder`, in "int8", "float16" or "float32"."""
    model, vocabulary = _pretrained(folder, layers, limit)
    rounded = _rounded(model, vocabulary) if precision == "int8" else {}
    weights = {
        key: (value if precision == "float32" or value.ndim < 2 else _half(value)).numpy()
        for key, value in model.state_dict().items()
        if key.rpartition(".")[0] not in rounded
    }
    settings = model.config.to_dict()
    config = json.dumps({key: settings[key] for key in settings if key != "_name_or_path"}, default=str)
    digest = hashlib.sha256(f"{config} {vocabulary.limit}".encode() + vocabulary.definition)
    for array in [*weights.values(), *(part for parts in rounded.values() for part in parts.values())]:
        digest.update(np.ascontiguousarray(array).data)
    return Checkpoint(
        key=digest.hexdigest(),
        name=name,
        layers=model.config.num_hidden_layers,
        width=model.config.hidden_size,
        config=config,
        vocabulary=vocabulary,
        weights=weights,
        rounded=rounded,
    )


def build(checkpoint: Checkpoint) -> torch.nn.Module:
    """The checkpoint as a frozen module on `device()`."""
    with encoder_errors():
        _check_fit(checkpoint, _outline(checkpoint))
        model = _uninitialised(checkpoint)
        layer = int8.Int8Linear if device() == "cpu" else int8.restore
        for path, parts in checkpoint.rounded.items():
            model.set_submodule(path, layer(parts))
        weights = {key: torch.tensor(value) for key, value in checkpoint.weights.items()}
        model.load_state_dict(weights, strict=False)
    return model.eval().requires_grad_(False).to(device())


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


def token_table(folder: Path, limit: int, most: int) -> TokenTable:
    """The input embeddings on at most `most` principal axes."""
    model, vocabulary = _pretrained(folder, 1, limit)
    table = model.get_input_embeddings().weight.detach()
    table = torch.nn.functional.normalize(table - table.mean(0), dim=1)
    table = table @ torch.linalg.eigh((table.T @ table).double())[1].flip(1)[:, :most].float()
    return TokenTable(vocabulary, (table / table.std()).half().numpy())


def _half(value: torch.Tensor) -> torch.Tensor:
    return value.half() if value.is_floating_point() and value.abs().max() < LARGEST_FLOAT16 else value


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


def _pretrained(folder: Path, layers: int | None, limit: int) -> tuple[torch.nn.Module, SavedTokenizer]:
    config = _config(folder)
    config.num_hidden_layers = min(layers or config.num_hidden_layers, config.num_hidden_layers)
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
    local = {"trust_remote_code": False, "local_files_only": True}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **local)
        definition = tokenizer.backend_tokenizer.to_str().encode()
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("it has no tokenizer files")
        model, report = _model_class(config).from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            **local,
        )
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"its weights lack {missing[0]}")
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise TextstackError(
            f"The encoder in {folder} cannot be loaded: {reason}. Choose another --encoder."
        ) from None
    limit = min(limit, tokenizer.model_max_length)
    positions = getattr(config, "max_position_embeddings", 0) - _RESERVED_POSITIONS
    if positions > 0:
        limit = min(limit, positions)
    return _encoder(model).eval().requires_grad_(False), SavedTokenizer(definition, limit)


def _rounded(model: torch.nn.Module, vocabulary: SavedTokenizer) -> dict[str, dict[str, np.ndarray]]:
    """The 8-bit form of each linear layer, or of none if the model cannot work with them."""
    texts = vocabulary.tokens(_CALIBRATION)

    def outputs() -> torch.Tensor:
        return torch.cat([hidden_states(model, [text])[-1][0] for text in texts])

    linears = {path: layer for path, layer in model.named_modules() if type(layer) is torch.nn.Linear}
    seen = defaultdict(list)
    hooks = [
        layer.register_forward_pre_hook(lambda layer, given: seen[layer].append(given[0].flatten(0, -2)))
        for layer in linears.values()
    ]
    exact = outputs()
    for hook in hooks:
        hook.remove()
    rounded = {
        path: int8.quantize(layer, torch.cat(seen[layer])) for path, layer in linears.items() if seen[layer]
    }
    try:
        for path, parts in rounded.items():
            model.set_submodule(path, int8.Int8Linear(parts))
        alone = outputs()
        last_of_batch = hidden_states(model, [texts[0]] * 3)[-1][-1]
    except (AttributeError, RuntimeError):
        return {}
    finally:
        for path, layer in linears.items():
            model.set_submodule(path, layer)
    close = (alone - exact).norm() < _MOST_ROUNDING_ERROR * (exact - exact.mean(0)).norm()
    return rounded if close and torch.equal(alone[: len(last_of_batch)], last_of_batch) else {}
