"""From an encoder's name to a local folder. No torch here."""

from pathlib import Path

from textstack.base.errors import TextstackError

_WEIGHTS = ["model.safetensors", "model-*.safetensors"]
_FILES = ["*.json", "*.txt", "*.model", *_WEIGHTS]
_FIX = "Give --encoder a Hugging Face name or a folder, or use --preset standard, which needs no download."


def locate(name: str) -> Path:
    """The folder of `name`: itself, or a Hugging Face model, which is downloaded the first time only."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(name)
    if not _complete(folder):
        raise TextstackError(
            f'The encoder "{name}" needs config.json and model.safetensors; weights in a pickle are not '
            f"loaded, because they can run code. {_FIX}"
        )
    return folder.resolve()


def _complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(any(folder.glob(pattern)) for pattern in _WEIGHTS)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(offline: bool) -> Path:
        found = snapshot_download(
            name, allow_patterns=_FILES, ignore_patterns="*/*", local_files_only=offline
        )
        return Path(str(found))

    try:
        if _complete(folder := fetch(offline=True)) and any(folder.glob("tokenizer.json")):
            return folder
    except (OSError, ValueError):
        pass
    try:
        return fetch(offline=False)
    # Which HTTP client's errors come through depends on the version of the hub library.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise TextstackError(
            f'The encoder "{name}" is not a folder and could not be downloaded ({reason}). '
            f'Check the name and the network, or run "hf download {name} --local-dir FOLDER" on another '
            f"machine and copy the folder. {_FIX}"
        ) from error
