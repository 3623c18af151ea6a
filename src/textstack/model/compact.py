"""A model with only what its stack needs in order to predict."""

from dataclasses import replace
from pathlib import Path

from textstack.base.errors import TextstackError
from textstack.model.format.folder import DESCRIPTION, WEIGHTS
from textstack.model.model import Model, load
from textstack.stacking.head import STACK


def compact(model: Model) -> Model:
    """Without the members that the stack does not read, and without any head but the stack's."""
    head = model.head()
    scorers = {name: model.scorers[name] for name in head.members}
    members = {
        name: {key: model.facts["members"][name][key] for key in ("score", "spread")} for name in scorers
    }
    facts = model.facts | {"members": members, "combiners": {}}
    return replace(model, scorers=scorers, heads={STACK: head}, facts=facts)


def export_model(source: Path, out: Path) -> int:
    """Returns the size in bytes."""
    model = compact(load(source))
    if out.exists() and out.samefile(source):
        raise TextstackError(
            f"Exporting into {source} would delete its report and scores. Name another folder."
        )
    model.save(out)
    return sum((out / name).stat().st_size for name in (DESCRIPTION, WEIGHTS))
