"""Which members and combiners a run uses. A preset depends on the table, never on the machine."""

from typing import Any

from textstack.base.options import Options
from textstack.features.main_text import main_texts
from textstack.features.store import Features, Layout, Pair
from textstack.members.catalog import build_members
from textstack.members.protocol import Member
from textstack.stacking.catalog import COMBINERS, build_combiner
from textstack.stacking.head import STACK
from textstack.tasks.protocol import Task

_MANY_CLASSES = 100
"""A linear member has weights for each class, so past this only the strongest are run."""
_FEW_CLASSES = 4
"""LightGBM grows a tree for each class, so past this it costs far more than it adds."""
_MOST_COLUMN_MEMBERS = 4
"""Each text column's own member costs another fit, so only the first few get one."""
_MOST_FOREST_ROWS = 20_000
_MOST_FOREST_CHARACTERS = 2_000_000
"""Fully grown trees take more than linear time."""
_FEW_ROWS = 200
"""In a smaller table most telling words occur once, so the linear members keep even those."""
_TRIALS_IN_BEST = 12
"""For tuning the combiner. More search further, at up to three fits each for every split."""
_LONGER_CHARS = {"name": "chars-nb", "longest": 6}
"""Longer character n-grams see more context, and cost time and memory that `fast` does not spend."""
_LONG_TEXT = 1000
"""Characters a row. Texts this long have most short n-grams in common."""
_CHARS_OF_LONG_TEXTS = {"name": "chars-idf", "longest": 6, "c": 2.0}
"""Unit length leaves each n-gram of a long text a small value, so many classes need a high C."""
_SMALL_TREES = {"name": "trees", "grams": 600, "leaves": 12, "rounds": 80, "learning_rate": 0.15}
"""Without a pair to compare, the trees give up some depth and some n-grams for speed."""
_SMALL_FOREST = {"name": "extra-trees", "longest": 2, "min_rows": 3, "n_estimators": 40}
"""Few trees on few n-grams, because each tree is fully grown."""


def linear_members(layout: Layout, task: Task) -> list[str]:
    """The members of `fast`, the strongest first."""
    names = []
    if layout.texts:
        names += ["chars-nb", "words-nb"]
        if task.width <= _MANY_CLASSES:
            names += ["words-idf", "chars-idf"]
    if layout.others:
        names.append("columns")
    return names


def _reading_only(texts: tuple[str, ...], kind: str = "chars-nb") -> dict[str, Any]:
    """A member that does without the other texts."""
    return {"name": f"{kind}:{'+'.join(texts)}", "kind": kind, "columns": list(texts), "parts": []}


def _with_rare_ngrams(member: str | dict[str, Any]) -> str | dict[str, Any]:
    settings = {"name": member} if isinstance(member, str) else member
    reads_ngrams = settings.get("kind", settings["name"]).startswith(("chars-", "words-"))
    return {**settings, "min_rows": 1} if reads_ngrams else member


def _column_members(layout: Layout, task: Task) -> list[Any]:
    """With several texts, members that each read one of them, or one comparison of a pair."""
    if len(layout.texts) < 2 or task.width > _MANY_CLASSES:
        return []
    alike = {name for pair in layout.pairs if pair.symmetric for name in (pair.first, pair.second)}
    alone = [name for name in layout.texts if name not in alike][:_MOST_COLUMN_MEMBERS]
    members: list[Any] = [_reading_only((name,)) for name in alone]
    if any(not pair.uneven for pair in layout.pairs):
        members += ["pair-changes", "pair-overlap", "pair-masks"]
    return members


def _trees(features: Features, task: Task) -> list[Any]:
    """Trees pay where columns interact. On text alone they add nothing to `sequence`."""
    layout = features.layout
    if task.width > _FEW_CLASSES or not (layout.pairs or layout.others):
        return []
    pair = next((pair for pair in layout.pairs if not pair.uneven), None)
    if pair is None:
        return [dict(_SMALL_TREES)]
    # The forest reads each text by itself, which tells little when the label is how alike two are.
    if (
        pair.symmetric
        or not task.classes
        or len(features) > _MOST_FOREST_ROWS
        or features.characters > _MOST_FOREST_CHARACTERS
    ):
        return ["trees"]
    return ["trees", {**_SMALL_FOREST, "columns": _varied(features, pair)}]


def _varied(features: Features, pair: Pair) -> list[str]:
    """The pair's texts, less one that repeats a few values: it would take much of the work and say little."""
    variety = {name: features.column(name).n_unique() for name in (pair.first, pair.second)}
    return [name for name, count in variety.items() if 2 * count >= max(variety.values())]


def preset_members(options: Options, features: Features, task: Task) -> list[Any]:
    layout = features.layout
    names: list[Any] = linear_members(layout, task)
    if options.preset != "fast":
        names = [dict(_LONGER_CHARS) if name == "chars-nb" else name for name in names]
        many_classes = task.one_class_a_row and task.width > _FEW_CLASSES
        if many_classes and features.characters >= _LONG_TEXT * len(features):
            names = [dict(_CHARS_OF_LONG_TEXTS) if name == "chars-idf" else name for name in names]
        if layout.texts and task.width <= _MANY_CLASSES:
            names.append("words-presence")
        names += _column_members(layout, task)
        if layout.texts and (task.one_class_a_row or task.width == 1):
            names.append("network")
        if layout.texts:
            names.append("sequence")
        names += _trees(features, task)
    main = features.learn(main_texts)
    if len(main) < len(layout.texts) and _reading_only(main) not in names:
        # A fallback needs it. Words cost a fifth of what characters do.
        names.append(_reading_only(main, "words-nb"))
    if len(features.repeated()) < _FEW_ROWS:
        names = [_with_rare_ngrams(name) for name in names]
    if layout.texts and (options.preset in ("deep", "best") or options.encoder):
        names.append("encoder")
        if layout.pairs and not layout.pairs[0].uneven:
            # Texts may share words and yet decide the label each by itself, as a title and its tags do.
            names.append("encoder-each")
    if layout.texts and options.preset == "best":
        columns = {"columns": _varied(features, layout.pairs[0])} if layout.pairs else {}
        names.append({"name": "finetune", **columns})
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
    specs = [options.combiner]
    if options.combiner == "auto":
        specs = ["linear"]
        if options.preset != "fast" and task.width <= _FEW_CLASSES:
            specs += ["vote", "lightgbm"]
    combiners = dict(build_combiner(spec, options.encoder) for spec in specs)
    default_trials = _TRIALS_IN_BEST if options.preset == "best" else 0
    return _tuned(combiners, options.tune or default_trials)


def _tuned(members: dict[str, Member], trials: int) -> dict[str, Member]:
    if not trials:
        return members
    from textstack.training.tuning import Tuned

    return {
        name: Tuned(member, trials) if member.search_space() else member for name, member in members.items()
    }
