"""From an encoder's name to a local folder."""

from contextlib import suppress
from pathlib import Path

from textstack.base.cache import cache_folder
from textstack.base.errors import TextstackError
from textstack.encoders.errors import first_line

POOLING = "1_Pooling/config.json"
"""Where a sentence encoder says how it sums a text up."""

_WEIGHTS = ["model.safetensors", "model-*.safetensors"]
_TOKENIZERS = ["tokenizer.json", "vocab.txt", "merges.txt", "*.model"]
_FILES = ["*.json", *_TOKENIZERS, *_WEIGHTS]
_OTHER_FOLDERS = "[!1]*/*"
"""They hold the same model in other formats."""
_FIX = "Give --encoder a Hugging Face name or a folder, or use --preset standard, which needs no download."

_settled: set[Path] = set()
"""Folders about which this process has already asked the hub, or tried to."""


def locate(name: str) -> Path:
    """The folder of `name`: itself, or a Hugging Face model, which is downloaded the first time only."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(name)
    if not _has_model(folder):
        raise TextstackError(
            f'The encoder "{name}" needs config.json and model.safetensors; weights in a pickle are not '
            f"loaded, because they can run code. {_FIX}"
        )
    return folder.resolve()


def weight_files(folder: Path) -> list[Path]:
    return _matching(folder, _WEIGHTS)


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


def _has_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() and bool(weight_files(folder))


def _receipt(folder: Path) -> Path:
    """An empty file which says that every wanted file of that revision was fetched."""
    return cache_folder() / f"encoder-{folder.name}"


def _download(name: str) -> Path:
    """The hub's cache has a folder for each revision, which another library may have filled only in part."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError

    known = None
    try:
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            known = Path(config).parent
        if known and _has_model(known) and (known in _settled or _receipt(known).exists()):
            return known
        revision = known.name if known else None
        found = snapshot_download(
            name, revision=revision, allow_patterns=_FILES, ignore_patterns=_OTHER_FOLDERS
        )
        folder = Path(str(found))
        _settled.add(folder)
        with suppress(OSError):
            _receipt(folder).parent.mkdir(0o700, parents=True, exist_ok=True)
            _receipt(folder).touch()
        return folder
    # Which HTTP client's errors come through depends on the version of the hub library.
    except Exception as error:
        if known and _has_model(known) and _matching(known, _TOKENIZERS):
            _settled.add(known)
            return known
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise TextstackError(
                f'The encoder "{name}" is gated. Accept its terms on its Hugging Face page, and log in with '
                f'"hf auth login". {_FIX}'
            ) from error
        raise TextstackError(
            f'The encoder "{name}" is not a folder and could not be downloaded ({first_line(error)}). '
            f'Check the name and the network, or run "hf download {name} --local-dir FOLDER" on another '
            f"machine and copy the folder. {_FIX}"
        ) from error
