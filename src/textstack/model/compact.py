"""A model with only what its stack needs in order to predict."""

from dataclasses import replace
from pathlib import Path

from textstack.base.atomic import check_not_input
from textstack.base.errors import TextstackError
from textstack.model.format.folder import MODEL_FILES
from textstack.model.model import Model, load
from textstack.stacking.head import STACK


def compact(model: Model) -> Model:
    """With only the stack, its fallbacks and the members that they read.

    The hashes of the training texts go, and so do the warnings, which may quote cells.
    """
    head = model.head()
    needed = [name for each in (head, *(each.head for each in model.fallbacks)) for name in each.members]
    scorers = {name: model.scorers[name] for name in needed}
    members = {
        name: {key: model.facts["members"][name][key] for key in ("score", "spread")} for name in scorers
    }
    facts = model.facts | {"members": members, "combiners": {}}
    facts.pop("warnings", None)
    return replace(model, scorers=scorers, heads={STACK: head}, facts=facts, seen=None)


def export_model(source: Path, out: Path) -> int:
    """Returns the size in bytes."""
    model = compact(load(source))
    if out.exists() and out.samefile(source):
        raise TextstackError(
            f"Exporting into {source} would delete its report and scores. Name another folder."
        )
    for name in MODEL_FILES:
        check_not_input(out / name, f"Exporting into {out}", *(source / each for each in MODEL_FILES))
    model.save(out)
    return sum((out / name).stat().st_size for name in MODEL_FILES)
