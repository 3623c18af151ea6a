"""Every type that a model folder may hold."""

import dataclasses
from importlib import import_module
from pathlib import Path

import textstack
from textstack.base.stored import Stored


def stored_types():
    """For each type, whether each field is required."""
    root = Path(textstack.__file__).parent
    for path in root.rglob("*.py"):
        source = path.read_text("utf-8")
        if ("Stored" in source or "Scorer" in source) and "\nimport torch" not in source:
            import_module(".".join(("textstack", *path.relative_to(root).with_suffix("").parts)))
    found, todo = {}, [Stored]
    while todo:
        kind = todo.pop()
        todo += kind.__subclasses__()
        if dataclasses.is_dataclass(kind) and kind.__module__.startswith("textstack."):
            found[f"{kind.__module__}:{kind.__name__}"] = {
                field.name: field.default is field.default_factory is dataclasses.MISSING
                for field in dataclasses.fields(kind)
                if field.init
            }
    return dict(sorted(found.items()))
