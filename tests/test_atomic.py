"""A fault while writing leaves the earlier file or folder whole."""

import errno
import os
import subprocess
import sys
import threading

import pytest

from textstack.base import atomic
from textstack.base.atomic import atomic_file, atomic_folder
from textstack.base.errors import TextstackError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


def save(path, text, fault=None):
    with (atomic_file if path.suffix else atomic_folder)(path) as draft:
        inside(draft).write_text(text)
        if fault:
            raise fault


def inside(path):
    return path / "weights" if path.is_dir() else path


@pytest.fixture(params=["out.csv", "model", "model in two steps"])
def path(request, tmp_path, monkeypatch):
    if "two steps" in request.param:
        monkeypatch.setattr(atomic, "_exchange", lambda first, second: False)
    save(tmp_path / request.param, "earlier")
    return tmp_path / request.param


def test_success_replaces_and_leaves_nothing_else(path):
    save(path, "later")
    assert (inside(path).read_text(), list(path.parent.iterdir())) == ("later", [path])


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left"), TextstackError)],
)
def test_a_fault_changes_nothing(path, fault, raised):
    for place in (path, path.parent / "new" / "folders" / path.name):
        with pytest.raises(raised):
            save(place, "half", fault)
    assert (inside(path).read_text(), list(path.parent.iterdir())) == ("earlier", [path])


def test_a_kill_leaves_the_earlier_one_and_a_later_write_tidies_up(path):
    kind = "atomic_file" if path.suffix else "atomic_folder"
    code = f"import os, sys\nfrom textstack.base.atomic import *\nwith {kind}(sys.argv[1]): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert inside(path).read_text() == "earlier"
    (draft,) = set(path.parent.iterdir()) - {path}
    os.utime(draft, (0, 0))
    save(path, "later")
    assert list(path.parent.iterdir()) == [path]


@posix
def test_links_and_permissions_survive(path):
    link = path.with_name(f"link{path.suffix}")
    link.symlink_to(path)
    path.chmod(0o750)
    save(link, "later")
    assert (link.is_symlink(), inside(path).read_text(), path.stat().st_mode & 0o777) == (
        True,
        "later",
        0o750,
    )


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, got = tmp_path / "pipe.csv", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: got.append(pipe.read_text()), daemon=True)
    reader.start()
    save(pipe, "rows")
    reader.join(10)
    assert (got, pipe.is_fifo()) == (["rows"], True)


def test_a_file_and_a_folder_never_replace_each_other(path):
    with pytest.raises(TextstackError, match="is a f"), (atomic_folder if path.suffix else atomic_file)(path):
        pass
