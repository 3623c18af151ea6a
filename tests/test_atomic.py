"""A fault while writing leaves the earlier file or folder whole."""

import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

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


@posix
def test_the_contents_are_flushed_before_the_swap_and_the_name_after_it(path, monkeypatch):
    flushed = {}
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: flushed.setdefault(os.fstat(descriptor).st_ino, shown())
    )

    def shown():
        return inside(path).read_text()

    save(path, "later")
    assert flushed[inside(path).stat().st_ino] == flushed[path.stat().st_ino] == "earlier"
    assert flushed[path.parent.stat().st_ino] == "later"


def failing(number):
    def fail(*arguments, **options):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_failed_flush_replaces_nothing_but_a_drive_without_flushing_works(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(TextstackError, match="Nothing was replaced"):
        save(path, "lost")
    assert inside(path).read_text() == "earlier"
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))
    save(path, "later")
    assert inside(path).read_text() == "later"


def mount(monkeypatch, point):
    """Make `point` act as a mount point: it cannot be moved, and nothing is moved or linked across it."""
    point = point.resolve()

    def guarded(real, moves):
        def call(source, target, **options):
            paths = [Path(source).absolute(), Path(target).absolute()]
            if moves and point in paths:
                failing(errno.EBUSY)()
            if paths[0].is_relative_to(point) != paths[1].is_relative_to(point):
                failing(errno.EXDEV)()
            return real(source, target, **options)

        return call

    for name in ("rename", "replace", "link"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name), moves=name != "link"))
    exchange = atomic._exchange
    monkeypatch.setattr(atomic, "_exchange", lambda one, other: other != point and exchange(one, other))


@pytest.mark.parametrize("text", ["new", "longer than the earlier"])
def test_a_mount_point_is_written_in_place(path, monkeypatch, text):
    mount(monkeypatch, path)
    with pytest.raises(KeyboardInterrupt):
        save(path, "half", KeyboardInterrupt())
    assert inside(path).read_text() == "earlier"
    save(path, text)
    assert (inside(path).read_text(), set(path.parent.rglob("*"))) == (text, {path, inside(path)})


def test_a_parent_that_cannot_be_written(path, monkeypatch):
    def guarded(real, position):
        def call(*arguments, **options):
            target = Path(arguments[position])
            if target.parent == path.parent and (position or not target.exists()):
                failing(errno.EACCES)()
            return real(*arguments, **options)

        return call

    for name, position in {"mkdir": 0, "open": 0, "rename": 1, "replace": 1}.items():
        monkeypatch.setattr(os, name, guarded(getattr(os, name), position))
    save(path, "later")
    assert inside(path).read_text() == "later"
    with pytest.raises(TextstackError, match="Cannot write"):
        save(path.with_stem("new"), "later")


def test_a_mounted_file_is_left_as_it_was_by_a_full_disk(tmp_path, monkeypatch):
    def fill_up(source, target):
        target.write(b"some")
        failing(errno.ENOSPC)()

    save(tmp_path / "out.csv", "earlier")
    mount(monkeypatch, tmp_path / "out.csv")
    monkeypatch.setattr(atomic.shutil, "copyfileobj", fill_up)
    with pytest.raises(TextstackError, match="Nothing was replaced"):
        save(tmp_path / "out.csv", "longer than the earlier")
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_an_interrupt_does_not_leave_a_mounted_folder_half_replaced(tmp_path, monkeypatch):
    mount(monkeypatch, tmp_path)
    replace, interrupts = os.replace, [KeyboardInterrupt()]

    def interrupted(source, target):
        replace(source, target)
        if interrupts:
            raise interrupts.pop()

    def save_three():
        with atomic_folder(tmp_path) as draft:
            for name in "abc":
                (draft / name).touch()

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save_three()
    assert sorted(os.listdir(tmp_path)) == ["a", "b", "c"]


@pytest.mark.parametrize("mounted", [None, "data", "data/rows.csv", "weights"])
def test_what_else_a_folder_holds_stays_the_same_file(tmp_path, monkeypatch, mounted):
    folder, rows = tmp_path / "model", tmp_path / "model/data/rows.csv"
    save(folder, "earlier")
    rows.parent.mkdir()
    rows.write_text("mine")
    inodes = folder.stat().st_ino, rows.stat().st_ino
    if mounted:
        mount(monkeypatch, folder / mounted)
    save(folder, "later")
    assert (inside(folder).read_text(), rows.read_text(), rows.stat().st_ino) == ("later", "mine", inodes[1])
    assert (folder.stat().st_ino == inodes[0]) == bool(mounted), "swapped, unless that would move a mount"
