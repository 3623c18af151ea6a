"""Which members and combiners a run uses. A preset depends on the table, never on the machine."""

from typing import Any

from textstack.base.options import Options
from textstack.features.store import Features, Layout, Pair
from textstack.members.catalog import build_members
from textstack.members.protocol import Member
from textstack.stacking.catalog import COMBINERS, build_combiner
from textstack.stacking.head import STACK
from textstack.tasks.protocol import Task

_MANY_CLASSES = 100
_FEW_CLASSES = 4
"""LightGBM grows a tree for each class, so past this it costs far more than it adds."""
_MOST_COLUMN_MEMBERS = 4
_MOST_FOREST_ROWS = 20_000
"""Fully grown trees take more than linear time."""
_TRIALS_IN_BEST = 12


def linear_members(layout: Layout, task: Task) -> list[str]:
    """The members of `fast`, the strongest first."""
    texts = ["chars-nb", "words-nb"] + (["words-idf", "chars-idf"] if task.width <= _MANY_CLASSES else [])
    return (texts if layout.texts else []) + (["columns"] if layout.others else [])


def _column_members(layout: Layout, task: Task) -> list[Any]:
    """With several texts, members that each read one of them, or one comparison of a pair."""
    if len(layout.texts) < 2 or task.width > _MANY_CLASSES:
        return []
    alike = {name for pair in layout.pairs if pair.symmetric for name in (pair.first, pair.second)}
    alone = [name for name in layout.texts if name not in alike][:_MOST_COLUMN_MEMBERS]
    own = [{"name": f"chars-nb:{name}", "kind": "chars-nb", "columns": [name], "parts": []} for name in alone]
    even = any(not pair.uneven for pair in layout.pairs)
    return own + (["pair-changes", "pair-overlap", "pair-masks"] if even else [])


def _trees(features: Features, task: Task) -> list[Any]:
    """Trees pay where columns interact. On text alone they add nothing to `sequence`."""
    layout = features.layout
    if task.width > _FEW_CLASSES or not (layout.pairs or layout.others):
        return []
    pair = next((pair for pair in layout.pairs if not pair.uneven), None)
    if pair is None:
        return [{"name": "trees", "grams": 600, "leaves": 12, "rounds": 80, "learning_rate": 0.15}]
    # The forest reads each text by itself, which tells little when the label is how alike two are.
    if pair.symmetric or len(features) > _MOST_FOREST_ROWS or features.characters > 100 * _MOST_FOREST_ROWS:
        return ["trees"]
    varied = _varied(features, pair)
    return [
        "trees",
        {"name": "extra-trees", "columns": varied, "longest": 2, "min_rows": 3, "n_estimators": 40},
    ]


def _varied(features: Features, pair: Pair) -> list[str]:
    """The pair's texts, less one that repeats a few values: it would take much of the work and say little."""
    variety = {name: features.column(name).n_unique() for name in (pair.first, pair.second)}
    return [name for name, count in variety.items() if 2 * count >= max(variety.values())]


def preset_members(options: Options, features: Features, task: Task) -> list[Any]:
    layout = features.layout
    names: list[Any] = linear_members(layout, task)
    if options.preset != "fast":
        names = [{"name": name, "longest": 6} if name == "chars-nb" else name for name in names]
        names += ["words-presence"] * (bool(layout.texts) and task.width <= _MANY_CLASSES)
        names += _column_members(layout, task)
        if layout.texts and task.one_class_a_row:
            names.append("network")
        names += ["sequence"] * bool(layout.texts)
        names += _trees(features, task)
    if layout.texts and (options.preset in ("deep", "best") or options.encoder):
        names.append("encoder")
    if layout.texts and options.preset == "best":
        columns = {"columns": _varied(features, layout.pairs[0])} if layout.pairs else {}
        names += [{"name": "finetune", **columns}, "textcnn"]
    return names


def choose_members(options: Options, features: Features, task: Task) -> dict[str, Member]:
    members = build_members(
        options.members or tuple(preset_members(options, features, task)),
        options.encoder,
        reserved=(STACK, *COMBINERS),
    )
    # A user who names a tunable combiner is asking to tune that, at a fraction of the cost of the members.
    only_combiner = options.combiner != "auto" and build_combiner(options.combiner)[1].search_space()
    return _tuned(members, 0 if only_combiner else options.tune)


def choose_combiners(options: Options, task: Task) -> dict[str, Member]:
    """The candidates, the simplest first."""
    wishes = [options.combiner]
    if options.combiner == "auto":
        wishes = ["linear"]
        if options.preset != "fast" and task.width <= _FEW_CLASSES:
            wishes += ["vote", "lightgbm"]
    combiners = dict(build_combiner(wish, options.encoder) for wish in wishes)
    return _tuned(combiners, options.tune or _TRIALS_IN_BEST * (options.preset == "best"))


def _tuned(members: dict[str, Member], trials: int) -> dict[str, Member]:
    if not trials:
        return members
    from textstack.training.tuning import Tuned

    return {
        name: Tuned(member, trials) if member.search_space() else member for name, member in members.items()
    }
