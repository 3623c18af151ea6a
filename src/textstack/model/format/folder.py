"""The model folder: `model.json` for people, and `weights.safetensors` for predicting."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from textstack.base.atomic import atomic_folder
from textstack.base.errors import TextstackError, listed
from textstack.model.format.archive import FORMAT, read_archive, write_archive
from textstack.model.format.types import UnknownType

DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
FILES = {
    DESCRIPTION,
    WEIGHTS,
    "config.toml",
    "oof.csv",
    "train.log",
    "report.html",
    "predictions.csv",
    "unlabelled.csv",
    "members-oof.csv",
    "members-test.csv",
}
"""All that textstack writes into a model folder."""


def check_destination(folder: Path) -> None:
    """Refuse a place that holds anything other than a model."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise TextstackError(f"{folder} is a file, and a model is a folder. Choose another name with --out.")
    if folder.resolve() == Path.cwd().resolve():
        raise TextstackError("A model cannot replace the working folder. Name a new folder with --out.")
    names = sorted(entry.name for entry in folder.iterdir())
    if names and not _is_model(folder):
        raise TextstackError(
            f"{folder} is not a textstack model (it holds {listed(names, 3)}), so it is not replaced. "
            "Choose another folder with --out."
        )


def _is_model(folder: Path) -> bool:
    try:
        return "textstack" in json.loads((folder / DESCRIPTION).read_bytes())["versions"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


@contextmanager
def writing(folder: Path, model: Any, description: dict[str, Any]) -> Iterator[Path]:
    """Write the model into a draft and yield that, for further files. It replaces `folder` if all goes well.

    Files that the user put into the earlier model's folder are carried over.
    """
    check_destination(folder)
    with atomic_folder(folder) as draft:
        try:
            write_archive(model, draft / WEIGHTS)
        except TypeError as error:
            raise TextstackError(
                f"This model cannot be saved without pickle: {error}. Train it without that member."
            ) from error
        text = json.dumps({"format_version": FORMAT, **description}, indent=2, ensure_ascii=False)
        (draft / DESCRIPTION).write_text(text + "\n", encoding="utf-8")
        yield draft
        check_destination(folder)
        _carry_over(folder, draft)


def _carry_over(folder: Path, draft: Path) -> None:
    for entry in folder.iterdir() if folder.exists() else ():
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, draft / entry.name, symlinks=True)
        elif entry.name not in FILES:
            shutil.copy2(entry, draft / entry.name, follow_symlinks=False)


def read(folder: Path) -> Any:
    if not folder.is_dir():
        raise TextstackError(
            f"There is no model folder at {folder}. Give the folder that `textstack train` wrote."
        )
    if not (folder / DESCRIPTION).exists():
        raise TextstackError(
            f"{folder} has no {DESCRIPTION}, so it is not a whole textstack model. "
            "Give the folder that `textstack train` wrote."
        )
    name = DESCRIPTION
    try:
        version = int(json.loads((folder / name).read_bytes())["format_version"])
        name = WEIGHTS
        model = read_archive(folder / name) if version <= FORMAT else None
    except UnknownType as error:
        raise TextstackError(
            f"The model in {folder} holds {error}, which this textstack does not know. Upgrade textstack."
        ) from error
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise TextstackError(
            f"The model in {folder} is damaged: {name} cannot be read ({error}). "
            "Copy it again, or train again."
        ) from error
    if model is None:
        raise TextstackError(
            f"The model in {folder} has format {version}, and this textstack reads up to {FORMAT}. "
            "Upgrade textstack."
        )
    return model
