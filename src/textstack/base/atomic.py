"""Files and folders that appear whole or not at all, even after a power cut. See docs/model-folder.md."""

import ctypes
import errno
import glob
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from textstack.base.errors import TextstackError

_ABANDONED_AFTER_SECONDS = 24 * 3600
"""An older draft is taken to be left by a kill. A younger one may still be in another process's hands."""
_NAME_CHARACTERS = 40
_SUFFIX_CHARACTERS = 16
"""How much of a name and its suffix a temporary name repeats. File systems limit a name's length."""
_DRAFT_NAME = re.compile(r"\..*\.partial-[0-9a-f]{12}")
_AT_FDCWD = -100
"""Linux's stand-in for the descriptor of the current folder."""
_RENAME_EXCHANGE = 2
"""The flag that swaps two paths. macOS calls it RENAME_SWAP, with the same value."""
_FIXED_IN_PLACE = (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM, errno.EROFS)
"""What the system says of a mount point, and of a name in a folder that cannot be written."""
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EACCES)
"""What it says where there is no flushing, as for folders on Windows and on some network drives."""


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file to write. It becomes `path` if the block succeeds.

    A pipe or a device, such as /dev/stdout, cannot be replaced and is yielded as it is.
    """
    path = Path(path)
    with explained(path):
        if path.is_dir():
            raise TextstackError(f"{path} is a folder. Give the name of a file to write.")
        if _is_stream(path):
            yield path
            return
        with _file_draft(path) as (draft, final):
            yield draft
            if is_draft(final.parent):
                # It is flushed with the rest of its folder.
                os.replace(draft, final)
                return
            flush(draft)
            _move_file(draft, final)
            _flush_name(final)


@contextmanager
def atomic_folder(
    path: str | os.PathLike[str], obsolete: Callable[[], Collection[str]] = tuple, first: str = ""
) -> Iterator[Path]:
    """Yield an empty folder to fill with files. They appear in `path` together if the block succeeds.

    What `path` holds under other names stays, except for the files that `obsolete` then names. Where the
    folder cannot be swapped as a whole, the files arrive one by one, starting with `first`.
    """
    path = Path(path)
    with explained(path), _folder_draft(path) as (draft, final):
        yield draft
        files = sorted(draft.iterdir(), key=lambda file: (file.name != first, file.name))
        flush(*files)
        if not final.exists():
            flush(draft)
            draft.rename(final)
            _flush_name(final)
            return
        names = {file.name for file in files}
        dropped = set(obsolete()) - names
        if draft.parent == final or not _swap(draft, final, names | dropped):
            _move_in(files, final, dropped)


def check_folder(path: Path) -> None:
    """Refuse now, and not after long work, a place that `atomic_folder` cannot write."""
    with explained(path), _folder_draft(path) as (draft, _):
        (draft / "trial").write_bytes(b"A full disk may still have room for an empty file.")


def check_not_input(output: Path | None, option: str, *inputs: str | Path | None) -> None:
    """Refuse to write over something that is being read, under whatever name."""
    for source in filter(None, inputs):
        if output and is_same_file(output, source):
            name = f"{output} on standard input" if source == "-" else source
            raise TextstackError(
                f"{option} would replace the input, {name}. Choose another name, or move the input."
            )


def is_same_file(path: Path, source: str | Path) -> bool:
    """Whether `path` is a plain file that `source` leads to. "-" is standard input."""
    try:
        read = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
        return path.is_file() and os.path.samestat(path.stat(), read)
    except (OSError, ValueError, AttributeError):  # Standard input may be closed, or no real file.
        return False


def is_draft(path: Path) -> bool:
    return _DRAFT_NAME.match(path.name) is not None


def flush(*paths: Path) -> None:
    """Return once these files' contents, or these folders' names, are on the device."""
    for path in paths:
        try:
            # Windows flushes only what is open for writing.
            descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
            try:
                os.fsync(descriptor)
                if sys.platform == "darwin" and path == paths[-1]:
                    import fcntl

                    # There `fsync` stops at the drive's own cache. One call empties that for all files.
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _CANNOT_FLUSH:
                raise


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        state = "It may be partly replaced" if isinstance(error, _Halfway) else "Nothing was replaced"
        raise TextstackError(
            f"Cannot write {path}: {error.strerror or error}. {state}. "
            "Check the free space and the permissions, or write to another place."
        ) from error


class _Halfway(OSError):
    """A fault in the middle of a change that takes several steps."""


def _is_stream(path: Path) -> bool:
    # /dev/stdout is a link to a plain file when the shell redirects it, and the shell holds that file open.
    by_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return by_descriptor or (path.exists() and not path.is_file())


@contextmanager
def _file_draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """An empty file, and the place that `path` leads to. It is beside that place if it can be."""
    final = Path(os.path.realpath(path))
    with ExitStack() as stack:
        draft = stack.enter_context(_free_name(final.parent, final))
        try:
            draft.touch()
        except OSError as error:
            if error.errno not in _FIXED_IN_PLACE or not os.access(final, os.W_OK):
                raise
            draft = Path(stack.enter_context(tempfile.TemporaryDirectory())) / draft.name
            draft.touch()
        if final.exists():
            # Before the contents arrive, so that a private file is never readable by others.
            draft.chmod(final.stat().st_mode | 0o600)
        yield draft, final


@contextmanager
def _folder_draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """An empty folder, and the place that `path` leads to. It is beside that place, or else inside it."""
    final = Path(os.path.realpath(path))
    with _free_name(final.parent, final) as beside:
        if not final.exists() and not final.is_symlink():
            beside.mkdir()
            yield beside, final
            return
        if not final.is_dir():
            raise TextstackError(f"{path} is a file. Give the name of a folder to write.")
        with _free_name(final, final) as draft:
            draft.mkdir()
            with suppress(OSError):  # Some mounted drives have no permissions to set.
                draft.chmod(final.stat().st_mode | 0o700)
            # Moving out fails for a mount point and for a parent that cannot be written. `os.path.ismount`
            # would miss a folder that is bound from the same device.
            with suppress(OSError):
                draft = draft.rename(beside)
            yield draft, final


@contextmanager
def _free_name(folder: Path, final: Path) -> Iterator[Path]:
    """A name in `folder` for a draft of `final`. It is cleared afterwards."""
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    prefix = f".{final.name[:_NAME_CHARACTERS]}.partial-"
    draft = folder / f"{prefix}{os.urandom(6).hex()}{final.suffix[:_SUFFIX_CHARACTERS]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for left_by_a_kill in folder.glob(glob.escape(prefix) + "*"):
            with suppress(OSError):
                if time.time() - left_by_a_kill.lstat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    _remove(left_by_a_kill)
        yield draft
    finally:
        _remove(draft)
        for new_folder in new_folders:
            try:
                new_folder.rmdir()
            except OSError:
                _flush_name(new_folder)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _flush_name(path: Path) -> None:
    """The change has been made by now, so a fault here must not be reported as a failure to make it."""
    with suppress(OSError):
        flush(path.parent)


def _move_file(draft: Path, final: Path) -> None:
    try:
        os.replace(draft, final)
    except OSError as error:
        if error.errno not in _FIXED_IN_PLACE:
            raise
        _overwrite(draft, final)


def _overwrite(draft: Path, final: Path) -> None:
    """For a file that cannot be renamed over. It grows first, so that a full disk leaves it as it was."""
    earlier_size = final.stat().st_size if final.exists() else 0
    try:
        with draft.open("rb") as source, final.open("ab") as target:
            source.seek(earlier_size)
            shutil.copyfileobj(source, target)
    except BaseException:
        os.truncate(final, earlier_size)
        raise

    def copy() -> None:
        with draft.open("rb") as source, final.open("r+b") as target:
            shutil.copyfileobj(source, target)
            target.truncate()
        flush(final)

    _to_the_end(copy)


def _move_in(files: list[Path], folder: Path, dropped: Collection[str]) -> None:
    def move() -> None:
        for file in filter(Path.exists, files):
            _move_file(file, folder / file.name)
        for name in dropped:
            _remove(folder / name)
        flush(folder)

    _to_the_end(move)


def _to_the_end(change: Callable[[], None]) -> None:
    """Make a change that has several steps and can be repeated. Ctrl-C waits for it."""
    try:
        change()
    except (KeyboardInterrupt, SystemExit):
        change()
        raise
    except OSError as error:
        raise _Halfway(error.errno, error.strerror) from error


def _swap(draft: Path, final: Path, replaced: Collection[str]) -> bool:
    """Put `draft` in the place of `final`, with all of it that is not `replaced`. False if that cannot be."""
    with suppress(FileNotFoundError):
        # The shell that started this process would be left in a deleted folder.
        if Path.cwd().is_relative_to(final):
            return False
    try:
        for entry in final.iterdir():
            if entry.name in replaced and not entry.is_dir():
                _check_not_mounted(entry, draft)
            elif not is_draft(entry):
                _link(entry, draft / entry.name)
    except OSError:
        return False
    flush(draft)
    if not _exchange(draft, final) and not _replace_in_two_steps(draft, final):
        return False
    _flush_name(final)
    return True


def _link(entry: Path, copy: Path) -> None:
    """Hard links copy no data. They also fail for what is mounted, which must not be deleted as a copy."""
    if entry.is_symlink():
        copy.symlink_to(entry.readlink())
    elif entry.is_dir():
        copy.mkdir()
        for each in entry.iterdir():
            _link(each, copy / each.name)
        shutil.copystat(entry, copy)
        flush(copy)
    else:
        os.link(entry, copy)


def _check_not_mounted(file: Path, draft: Path) -> None:
    try:
        os.link(file, draft / draft.name)
    except OSError as error:
        if error.errno == errno.EXDEV:
            raise
    else:
        (draft / draft.name).unlink()


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, which `os` has no call for. False where the system cannot."""
    if sys.platform not in ("linux", "darwin"):
        return False
    libc = ctypes.CDLL(None)
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _RENAME_EXCHANGE) == 0


def _replace_in_two_steps(draft: Path, final: Path) -> bool:
    """A kill between the steps leaves the earlier folder whole, under a name that says what it is."""
    earlier = final.with_name(f"{final.name[:_NAME_CHARACTERS]}.earlier-{os.urandom(3).hex()}")
    try:
        final.rename(earlier)
        draft.rename(final)
    except OSError:
        return False
    finally:
        if final.exists():
            _flush_name(final)
            _remove(earlier)
        else:
            earlier.rename(final)
    return True
