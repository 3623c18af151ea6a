"""The rules of docs/architecture.md, checked on the source."""

import ast
import graphlib
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import textstack

ROOT = Path(textstack.__file__).parent
LAYERS = [
    "base",
    "kernels",
    "schema",
    "tasks",
    "io",
    "encoders",
    "features",
    "validation",
    "members",
    "leaks",
    "stacking",
    "model",
    "explanations",
    "server",
    "training",
    "audit",
    "report",
    "runs",
    "cli",
    "estimators",
    "__main__",
]
KINDS = {"binary", "multiclass", "multilabel", "ordinal", "regression"}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in ROOT.rglob("*.py")
    if path != ROOT / "__init__.py"
}


def imports(tree):
    """The modules of textstack that a module imports, at its top or inside a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in names:
            own = name.removeprefix("textstack.")
            if own != name:
                yield from [each for each in (own, own.rpartition(".")[0]) if each in MODULES][:1]


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_imports_point_down_the_layers():
    upwards = [
        (name, other)
        for name, tree in MODULES.items()
        for other in imports(tree)
        if layer(other) > layer(name)
    ]
    assert upwards == []


def test_there_is_no_import_cycle():
    graphlib.TopologicalSorter({name: set(imports(tree)) for name, tree in MODULES.items()}).prepare()


def test_predicting_with_any_stored_type_imports_nothing_from_training():
    code = (
        "import sys, textstack.model.streaming, textstack.explanations\n"
        "from textstack.model.format.types import TYPES\n"
        "for stored in TYPES.values(): stored.load_class()\n"
        "print([name for name in sys.modules if name.startswith(('textstack.training', 'torch'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_no_class_name_is_used_twice():
    homes = defaultdict(list)
    for name, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name)
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}


def kind_tests(tree):
    """The lines that compare the name of a kind of target, or a task's `kind`, with something."""

    def about_kind(node):
        if isinstance(node, ast.Attribute):
            return node.attr == "kind" and ast.unparse(node.value).endswith("task")
        return isinstance(node, ast.Constant) and node.value in KINDS

    for node in ast.walk(tree):
        compared = node.subject if isinstance(node, ast.Match) else node
        if isinstance(node, ast.Compare | ast.MatchValue | ast.Match) and any(
            map(about_kind, ast.walk(compared))
        ):
            yield node.lineno


@pytest.mark.parametrize(
    "code",
    [
        'kind == "binary"',
        'kind in ("binary", "x")',
        "job.task.kind != wanted",
        "match task.kind:\n case _: pass",
    ],
)
def test_a_branch_on_the_kind_is_noticed(code):
    assert list(kind_tests(ast.parse(code)))


def test_only_tasks_know_the_kinds_of_target():
    outside = {name: tree for name, tree in MODULES.items() if not name.startswith("tasks")}
    assert [(name, line) for name, tree in outside.items() for line in kind_tests(tree)] == []
    concrete = {f"tasks.{kind}" for kind in KINDS}
    # The drift check poses a binary problem of its own.
    assert {name for name, tree in outside.items() if concrete & set(imports(tree))} == {"audit.comparison"}
    pages = [path for ending in ("html", "js") for path in ROOT.rglob(f"*.{ending}")]
    assert [page.name for page in pages for kind in KINDS if f'"{kind}"' in page.read_text("utf-8")] == []
