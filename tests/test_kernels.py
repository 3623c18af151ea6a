"""The cache of compiled kernels, tried on tiny kernels in a copy of the package."""

import ast
import enum
import os
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path
from types import ModuleType

import llvmlite
import numba
import numpy as np
import pytest
from numba.core import codegen

import textstack
from textstack.base.progress import Reporter
from textstack.kernels import cache
from textstack.kernels.compile import compile_notice, kernel, subkernel
from textstack.kernels.fingerprint import fingerprint

ROOT = Path(textstack.__file__).parent
TINY = {
    "constants.py": "STEP = 1\n",
    "parts.py": """
from textstack.constants import STEP
from textstack.kernels.compile import subkernel

@subkernel
def inner(value):
    return 10 * value + STEP
""",
    "whole.py": """
from textstack.kernels.compile import kernel
from textstack.kernels.lanes import lane_array, splat, store
from textstack.parts import inner

@kernel
def outer(value, out):
    store(out, 0, splat(inner(value)) + splat(100))

def answer():
    out = lane_array(1)
    outer(2, out)
    return int(out[0, 0]), "loaded" if outer.stats.cache_hits else "compiled"
""",
}


class Installation:
    """A copy of textstack's `base` and `kernels` with a kernel, a subkernel and a constant in three files."""

    def __init__(self, folder):
        self.folder, self.package = folder, folder / "textstack"
        self.own_cache = self.package / "kernels" / "__pycache__" / "compiled"
        self.user_cache = folder / "user" / "kernels"

    def edit(self, name, old, new):
        path = self.package / name
        text = path.read_text("utf-8")
        assert old in text
        path.write_text(text.replace(old, new), "utf-8")

    def start(self, before=""):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"PYTHONPATH": str(self.folder), "TEXTSTACK_CACHE": str(self.user_cache.parent)}
        code = f"from textstack.whole import answer\n{before}\nprint(*answer())"
        return subprocess.Popen(
            [sys.executable, "-B", "-c", code],
            env=environment,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, before=""):
        return self.start(before).communicate()[0].strip()


@pytest.fixture(scope="module")
def first_installation(tmp_path_factory):
    made = Installation(tmp_path_factory.mktemp("installation"))
    for name in ("base", "kernels"):
        shutil.copytree(ROOT / name, made.package / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "__init__.py", made.package)
    for name, text in TINY.items():
        (made.package / name).write_text(text)
    assert made.run() == "121 compiled"
    return made


@pytest.fixture
def installation(first_installation, tmp_path):
    """With its cache filled."""
    return Installation(shutil.copytree(first_installation.folder, tmp_path / "copy"))


def test_a_change_that_no_kernel_sees_keeps_the_cache(installation):
    installation.edit("parts.py", "@subkernel", "UNUSED = 5\n\n@subkernel")
    assert installation.run() == "121 loaded"


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("parts.py", "+ STEP", "- STEP", 119),
        ("constants.py", "1", "2", 122),
        ("kernels/lanes.py", '"fadd"', '"fsub"', -79),
        ("__init__.py", '__version__ = "', '__version__ = "1', 121),
    ],
    ids=["subkernel", "constant", "vector operation", "version"],
)
def test_a_change_under_a_filled_cache_gives_the_new_result(installation, name, old, new, expected):
    installation.edit(name, old, new)
    assert installation.run() == f"{expected} compiled"


def test_a_process_that_outlives_an_upgrade_leaves_no_stale_code(installation):
    shutil.rmtree(installation.own_cache)
    assert installation.run("open('textstack/constants.py', 'w').write('STEP = 2')") == "121 compiled"
    assert installation.run() == "122 compiled"


def test_a_cache_that_cannot_be_written_is_bypassed(installation):
    """Files stand where the folders would be, which stops even the root user."""
    shutil.rmtree(installation.own_cache)
    installation.own_cache.touch()
    installation.user_cache.parent.touch()
    assert installation.run() == "121 compiled"
    installation.user_cache.parent.unlink()
    assert installation.run() == "121 compiled"
    assert len(list(installation.user_cache.iterdir())) == 1
    assert installation.run() == "121 loaded"


@pytest.mark.skipif(sys.platform == "win32", reason="Needs a limit on the size of files.")
def test_a_write_that_fails_half_way_leaves_nothing(installation):
    shutil.rmtree(installation.own_cache)
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert installation.run(full_disk) == "121 compiled"
    assert [*installation.own_cache.glob("*"), *installation.user_cache.glob("*")] == []


def test_two_processes_fill_one_cache(installation):
    shutil.rmtree(installation.own_cache)
    processes = [installation.start() for _ in range(2)]
    assert {each.communicate()[0].strip() for each in processes} <= {"121 compiled", "121 loaded"}
    assert installation.run() == "121 loaded"
    assert len(list(installation.own_cache.iterdir())) == 1


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache for the kernels that a test defines in this process."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TEXTSTACK_CACHE", str(tmp_path / "user"))
    return tmp_path / "textstack-kernels"


def call(function, *arguments):
    """As a new process would: with nothing compiled in memory."""
    compiled = kernel(function)
    return compiled(*arguments), "loaded" if compiled.stats.cache_hits else "compiled"


def add_marker(value):
    return value + 0x1122334455667788


def change_the_marker(content):
    marker = (0x1122334455667788).to_bytes(8, sys.byteorder)
    if marker not in content:
        pytest.skip("This processor's code does not hold the number in one piece.")
    return content.replace(marker, bytes(8))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: np.random.default_rng(0).bytes(len(content)),
        change_the_marker,
    ],
    ids=["empty", "truncated", "garbage", "machine code"],
)
def test_a_damaged_file_is_rebuilt(folder, damage):
    expected = add_marker(1)
    assert call(add_marker, 1) == (expected, "compiled")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert call(add_marker, 1) == (expected, "compiled")
    assert call(add_marker, 1) == (expected, "loaded")


def test_a_file_cannot_pass_for_another(folder):
    cache.write("one", b"data")
    shutil.copy(folder / "one", folder / "other")
    assert (cache.read("one"), cache.read("other")) == (b"data", None)


def test_a_user_without_a_home_folder_can_compile(folder, monkeypatch):
    def no_home():
        raise RuntimeError("could not determine the home directory")

    monkeypatch.setattr(cache, "cache_folder", no_home)
    assert call(add_marker, 1) == (add_marker(1), "compiled")


def test_the_files_used_longest_ago_are_removed(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_FILES", 3)
    for second, key in enumerate("abc"):
        cache.write(key, b"")
        os.utime(folder / key, (second, second))
    cache.read("a")
    cache.write("d", b"")
    assert sorted(path.name for path in folder.iterdir()) == ["a", "c", "d"]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (numba, "__version__", "0"),
        (llvmlite, "__version__", "0"),
        (codegen.JITCPUCodegen, "magic_tuple", lambda self: ("another", "processor", "")),
    ],
    ids=["numba", "llvmlite", "processor"],
)
def test_another_compiler_or_processor_compiles_again(folder, monkeypatch, owner, name, value):
    call(add_marker, 1)
    monkeypatch.setattr(owner, name, value)
    assert call(add_marker, 1)[1] == "compiled"


def test_each_type_of_argument_has_its_own_code(folder):
    def double(value):
        return 2 * value

    results = [call(double, value) for value in (1, 0.25, 1, 0.25)]
    assert results == [(2, "compiled"), (0.5, "compiled"), (2, "loaded"), (0.5, "loaded")]


def test_the_order_of_an_arguments_fields_counts(folder):
    def low(spans):
        return spans[0].low

    assert call(low, (namedtuple("Span", "low high")(low=1, high=2),))[0] == 1
    assert call(low, (namedtuple("Span", "high low")(low=1, high=2),))[0] == 1


def test_code_that_holds_an_address_is_not_kept(folder):
    table = np.arange(200_000)
    assert call(lambda place: table[place], 7) == (7, "compiled")
    assert not folder.exists()


def module_with(**values):
    module = ModuleType("settings")
    vars(module).update(values, settings=module)
    return module


@pytest.mark.parametrize(
    ("code", "make"),
    [
        ("lambda: used", lambda n: (1.0, np.uint64(n))),
        ("lambda: used", lambda n: np.append(np.zeros(5000), [n] + [0] * 5000)),
        ("lambda: [used for _ in range(2)]", lambda n: n),
        ("lambda step=used: step", lambda n: n),
        ("(lambda step: lambda: step)(used)", lambda n: n),
        ("lambda: used.settings.STEP", lambda n: module_with(STEP=n)),
        ("lambda: used(1)", lambda n: namedtuple("Span", "low high", defaults=[n])),
        ("lambda: used.WORD", lambda n: enum.IntEnum("Unit", {"WORD": n})),
        ("lambda: used(1)", lambda n: [np.float32, np.float64][n]),
        ("lambda: used(1)", lambda n: [np.exp, np.log][n]),
        ("lambda: used()", lambda n: subkernel(lambda: n)),
    ],
)
def test_the_fingerprint_follows_what_a_function_reaches(code, make):
    first, same, other = (fingerprint(eval(code, {"used": make(n)})) for n in (0, 0, 1))
    assert first == same != other


def test_every_kernel_has_the_same_fingerprint_in_each_process():
    # The encoders' runtime would import torch.
    modules = [
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        for path in sorted(ROOT.rglob("*.py"))
        if "@kernel" in path.read_text("utf-8") and path.parent.name != "runtime"
    ]
    code = (
        "from importlib import import_module\n"
        "from textstack.kernels.fingerprint import fingerprint\n"
        f"for name in {modules}:\n"
        "    for value in vars(import_module(name)).values():\n"
        "        if hasattr(value, 'py_func'): print(fingerprint(value.py_func))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert len(first.split()) >= len(modules) > 0


def test_compiling_is_announced_once_and_loading_is_not(folder):
    shown = []

    class Listening(Reporter):
        def show(self, message, warning):
            shown.append(message)

    for _ in range(2):
        with compile_notice(Listening()):
            call(add_marker, 1)
            call(add_marker, 1.0)
        assert len(shown) == 1


def files_that_import(*packages):
    found = set()
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                source = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [f"{source}{alias.name}." for alias in node.names]
                if any(name.startswith(f"{package}.") for name in names for package in packages):
                    found.add(path.relative_to(ROOT).as_posix())
    return found


def test_only_kernels_import_numba_and_only_one_file_its_internals():
    assert {name.partition("/")[0] for name in files_that_import("numba", "llvmlite")} == {"kernels"}
    assert files_that_import("numba.core", "llvmlite.binding") == {"kernels/internals.py"}
