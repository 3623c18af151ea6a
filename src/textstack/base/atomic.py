"""Files and folders that appear whole or not at all."""

import ctypes
import glob
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from textstack.base.errors import TextstackError

_ABANDONED_AFTER_SECONDS = 24 * 3600
"""An older draft is taken to be left by a kill. A younger one may still be in another process's hands."""
_NAME_CHARACTERS = 40
_SUFFIX_CHARACTERS = 16
"""How much of a name and its suffix a temporary name repeats. File systems limit a name's length."""
_AT_FDCWD = -100
"""Linux's stand-in for the descriptor of the current folder."""
_RENAME_EXCHANGE = 2
"""The flag that swaps two paths. macOS calls it RENAME_SWAP, with the same value."""


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary sibling of `path` to write. It becomes `path` if the block succeeds.

    A pipe or a device, such as /dev/stdout, cannot be replaced and is yielded as it is.
    """
    path = Path(path)
    with _explained(path):
        if path.is_dir():
            raise TextstackError(f"{path} is a folder. Give the name of a file to write.")
        if _is_stream(path):
            yield path
            return
        with _draft(path) as (draft, final):
            draft.touch()
            if final.exists():
                # Before the contents arrive, so that a private file is never readable by others.
                draft.chmod(final.stat().st_mode | 0o600)
            yield draft
            os.replace(draft, final)


@contextmanager
def atomic_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty sibling of `path` to fill. It becomes `path` if the block succeeds.

    Whatever `path` held is then deleted, so the caller must first check that it may be.
    """
    path = Path(path)
    with _explained(path):
        if path.exists() and not path.is_dir():
            raise TextstackError(f"{path} is a file. Give the name of a folder to write.")
        with _draft(path) as (draft, final):
            draft.mkdir()
            if final.exists():
                draft.chmod(final.stat().st_mode | 0o700)
            yield draft
            if not final.exists():
                draft.rename(final)
            elif not _exchange(draft, final):
                _replace_in_two_steps(draft, final)


def check_not_input(output: Path | None, option: str, *inputs: str | Path | None) -> None:
    """Refuse to write over something that is being read, under whatever name."""
    for source in filter(None, inputs):
        if output and output.is_file() and os.path.exists(source) and output.samefile(source):
            raise TextstackError(f"{option} would replace the input, {source}. Choose another name.")


def _is_stream(path: Path) -> bool:
    # /dev/stdout is a link to a plain file when the shell redirects it, and the shell holds that file open.
    by_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return by_descriptor or (path.exists() and not path.is_file())


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TextstackError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was replaced. "
            "Check the free space and the permissions, or write to another place."
        ) from error


@contextmanager
def _draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """A free name beside the place that `path` leads to, and that place. The name is cleared afterwards."""
    final = Path(os.path.realpath(path))
    new_parents = [parent for parent in final.parents if not parent.exists()]
    prefix = f".{final.name[:_NAME_CHARACTERS]}.partial-"
    draft = final.with_name(f"{prefix}{os.urandom(6).hex()}{final.suffix[:_SUFFIX_CHARACTERS]}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        for left_by_a_kill in final.parent.glob(glob.escape(prefix) + "*"):
            with suppress(OSError):
                if time.time() - left_by_a_kill.lstat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    _remove(left_by_a_kill)
        yield draft, final
    finally:
        _remove(draft)
        for parent in new_parents:
            with suppress(OSError):
                parent.rmdir()


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, which `os` has no call for. False where the system cannot."""
    if sys.platform not in ("linux", "darwin"):
        return False
    libc = ctypes.CDLL(None)
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _RENAME_EXCHANGE) == 0


def _replace_in_two_steps(draft: Path, final: Path) -> None:
    """A kill between the steps leaves the earlier folder whole, under a name that says what it is."""
    earlier = final.with_name(f"{final.name[:_NAME_CHARACTERS]}.earlier-{os.urandom(3).hex()}")
    try:
        final.rename(earlier)
        draft.rename(final)
    finally:
        if final.exists():
            _remove(earlier)
        else:
            earlier.rename(final)
