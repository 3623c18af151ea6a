"""A `Stored` object as one safetensors file: its arrays, with its JSON tree as one more array."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from textstack.model.format import format_1
from textstack.model.format.tree import pack, unpack

FORMAT = 2


def write_archive(value: Any, path: Path) -> None:
    """Raises TypeError if `value` cannot be stored, and OSError if the file cannot be written."""
    tree, arrays = pack(value)
    arrays["tree"] = np.frombuffer(json.dumps({"format": FORMAT, "root": tree}).encode(), np.uint8)
    arrays["checksum"] = np.array([_checksum(arrays)], np.uint32)
    path.touch()
    usual = path.stat().st_mode
    try:
        save_file(arrays, path)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(usual)


def read_archive(path: Path) -> Any:
    """Raises ValueError if the file is not what `write_archive` wrote."""
    try:
        arrays = load_file(path)
        if arrays.pop("checksum")[0] != _checksum(arrays):
            raise ValueError("its checksum does not match")
        content = json.loads(arrays["tree"].tobytes())
        # Format 1 had the tree alone.
        return unpack(content["root"] if "format" in content else format_1.migrate(content), arrays)
    except (SafetensorError, LookupError, TypeError, AttributeError, ImportError) as error:
        raise ValueError(str(error)) from error


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        array = arrays[name]
        total = zlib.crc32(
            array.reshape(-1).view(np.uint8).data, zlib.crc32(f"{array.dtype}{array.shape}".encode(), total)
        )
    return total
