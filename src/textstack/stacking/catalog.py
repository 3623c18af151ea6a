"""Every combiner by name. A module is imported only when its combiner is asked for."""

from typing import Any

from textstack.base.errors import TextstackError
from textstack.members.catalog import Entry, build
from textstack.members.protocol import Member

COMBINERS: dict[str, Entry] = {
    "linear": ("members.linear.blend:LinearStacker", {}),
    "vote": ("stacking.vote:SoftVote", {}),
    "lightgbm": ("stacking.trees:TreeStacker", {}),
}


def build_combiner(spec: Any, encoder: str | None = None) -> tuple[str, Member]:
    """From a name, or a table of `name` and settings."""
    if not isinstance(spec, str | dict):
        raise TextstackError(f"The combiner is a name or a table with a name, not {spec!r}.")
    return build(spec, "combiner", COMBINERS, (), encoder)
