"""The model folder: `model.json` for people, and `weights.safetensors` for predicting."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from textstack.base.atomic import atomic_file, atomic_folder, check_folder, explained, is_draft, is_same_file
from textstack.base.errors import TextstackError, listed
from textstack.base.progress import PythonWarnings, Reporter
from textstack.model.format.archive import FORMAT, read_archive, write_archive
from textstack.model.format.types import UnknownType

DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
MODEL_FILES = DESCRIPTION, WEIGHTS
_WITHOUT_CHECKSUMS = {
    "config.toml",
    "oof.csv",
    "train.log",
    "report.html",
    "predictions.csv",
    "members-oof.csv",
    "members-test.csv",
}
"""Taken as textstack's own in a model that records no checksums. Not `unlabelled.csv`, which users edit."""
_IN_EMPTY_FOLDERS = {"lost+found", ".DS_Store", ".gitkeep"}
"""What a new volume, the Finder and git leave in a folder that its user calls empty."""


def check_destination(folder: Path) -> None:
    """Refuse a place that holds anything other than a model, or that cannot be written."""
    _check_replaceable(folder)
    check_folder(folder)


def _check_replaceable(folder: Path) -> None:
    with explained(folder):
        if not folder.exists():
            return
        if not folder.is_dir():
            raise TextstackError(
                f"{folder} is a file, and a model is a folder. Choose another name with --out."
            )
        names = {entry.name for entry in folder.iterdir() if not is_draft(entry)} - _IN_EMPTY_FOLDERS
    if names and _description(folder) is None:
        raise TextstackError(
            f"{folder} is not a textstack model (it holds {listed(sorted(names), 3)}), so it is not "
            "replaced. Choose another folder with --out."
        )


def _description(folder: Path) -> dict[str, Any] | None:
    """None unless the folder holds a textstack model."""
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        return description if "textstack" in description["versions"] else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


@contextmanager
def writing(
    folder: Path,
    model: Any,
    description: dict[str, Any],
    inputs: Sequence[str | Path] = (),
    reporter: Reporter | None = None,
) -> Iterator[Path]:
    """Write the model into a draft and yield that, for further files. It replaces `folder` if all goes well.

    Only files that are as textstack wrote them are deleted, and never one of the `inputs`.
    """

    def is_input(file: Path) -> bool:
        return any(is_same_file(file, source) for source in inputs)

    def obsolete() -> list[str]:
        others = [file for file in folder.iterdir() if not (draft / file.name).exists()]
        return [file.name for file in others if _is_as_written(file) and not is_input(file)]

    _check_replaceable(folder)
    with atomic_folder(folder, obsolete, first=DESCRIPTION) as draft:
        # Before the further files, so that a kill while they are made leaves a model that loads.
        warnings = list(description.get("warnings", []))
        _write_weights(draft, model)
        _write_description(draft, description)
        yield draft

        _check_replaceable(folder)
        checksums = {
            file.name: _checksum(file) for file in sorted(draft.iterdir()) if file.name not in MODEL_FILES
        }
        for name, checksum in checksums.items():
            earlier = folder / name
            if is_input(earlier):
                (draft / name).unlink()
            elif earlier.is_file() and not _is_as_written(earlier) and _checksum(earlier) != checksum:
                _keep_a_copy(earlier, reporter or PythonWarnings())
        if description.get("warnings", []) != warnings:
            _write_weights(draft, model)
        _write_description(draft, description | {"checksums": checksums})


def _write_weights(draft: Path, model: Any) -> None:
    try:
        write_archive(model, draft / WEIGHTS)
    except TypeError as error:
        raise TextstackError(
            f"This model cannot be saved without pickle: {error}. Train it without that member."
        ) from error


def _write_description(draft: Path, description: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT, **description}, indent=2, ensure_ascii=False)
    # A warning may name a file whose name is not UTF-8.
    (draft / DESCRIPTION).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _is_as_written(file: Path) -> bool:
    """Whether the model beside it wrote this file, and nobody has changed it since."""
    description = _description(file.parent)
    if description is None or not file.is_file():
        return False
    checksums = description.get("checksums")
    if not isinstance(checksums, dict):
        return file.name in _WITHOUT_CHECKSUMS
    return file.name in checksums and checksums[file.name] == _checksum(file)


def _keep_a_copy(file: Path, reporter: Reporter) -> None:
    marks = (".earlier" if number == 1 else f".earlier-{number}" for number in count(1))
    names = (file.with_stem(file.stem + mark) for mark in marks)
    copy = next(name for name in names if not name.exists())
    with atomic_file(copy) as draft:
        shutil.copy(file, draft)
    reporter.warn(
        f"{file} may hold changes of yours, which this model has not used. They are now in {copy.name}."
    )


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
