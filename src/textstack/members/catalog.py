"""Every member and combiner by name. A module is imported only when one of its members is asked for."""

from importlib import import_module
from typing import Any

from textstack.base.errors import TextstackError, unknown
from textstack.base.options import checked
from textstack.members.protocol import Member

Entry = tuple[str, dict[str, Any]]

ZOO = (
    "svm",
    "random-forest",
    "extra-trees",
    "adaboost",
    "decision-tree",
    "gradient-boosting",
    "naive-bayes",
    "mlp",
    "softmax",
    "random",
)
_PAIR = {"unit": "words", "columns": ()}
MEMBERS: dict[str, Entry] = {
    "chars-nb": ("linear:Linear", {"unit": "chars", "scaling": "nb"}),
    "chars-idf": ("linear:Linear", {"unit": "chars", "scaling": "idf", "longest": 3}),
    "words-nb": ("linear:Linear", {"unit": "words", "scaling": "nb"}),
    "words-idf": ("linear:Linear", {"unit": "words", "scaling": "idf", "gap": 2, "min_rows": 3}),
    "words-presence": ("linear:Linear", {"unit": "words", "scaling": "nb", "longest": 1, "presence": True}),
    "columns": ("linear:Linear", {"unit": "columns"}),
    "pair-changes": ("linear:Linear", {**_PAIR, "scaling": "nb", "parts": ("unshared",)}),
    "pair-overlap": ("linear:Linear", {**_PAIR, "longest": 1, "parts": ("unshared", "overlap")}),
    "pair-masks": ("linear:Linear", {**_PAIR, "scaling": "nb", "parts": ("masked",)}),
    "network": ("network:Network", {}),
    "sequence": ("sequence:Sequence", {}),
    "trees": ("trees:Trees", {}),
    "wide": ("wide:Wide", {}),
    "encoder": ("encoder:EncoderHead", {}),
    "finetune": ("finetune:FineTune", {}),
    "textcnn": ("textcnn:TextCNN", {}),
    "word-vectors": ("word_vectors:WordVectors", {}),
}
COMBINERS: dict[str, Entry] = {
    "linear": ("blend:LinearStacker", {}),
    "vote": ("blend:SoftVote", {}),
    "lightgbm": ("tree_stacker:TreeStacker", {}),
}


def build_members(wishes: tuple[Any, ...], encoder: str | None = None) -> dict[str, Member]:
    """From names, tables of `name`, `kind` and settings, scikit-learn classifiers, or (name, classifier)."""
    members: dict[str, Member] = {}
    for wish in wishes:
        if isinstance(wish, str | dict):
            name, member = _build(wish, "member", MEMBERS, ZOO, encoder)
        else:
            name, estimator = (
                wish if isinstance(wish, tuple) and len(wish) == 2 else (type(wish).__name__, wish)
            )
            member = _imported("zoo:estimator_member")(estimator)
        taken = {*members, "stack", *COMBINERS}
        names = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
        members[next(free for free in names if free not in taken)] = member
    return members


def build_combiner(wish: Any, encoder: str | None = None) -> tuple[str, Member]:
    """From a name, or a table of `name` and settings."""
    if not isinstance(wish, str | dict):
        raise TextstackError(f"The combiner is a name or a table with a name, not {wish!r}.")
    return _build(wish, "combiner", COMBINERS, (), encoder)


def reads_encoder(member: Member | type[Member]) -> bool:
    """Whether it has the setting that `--encoder` fills."""
    return hasattr(member, "encoder")


def _build(
    wish: str | dict[str, Any], what: str, table: dict[str, Entry], zoo: tuple[str, ...], encoder: str | None
) -> tuple[str, Member]:
    settings = {"name": wish.strip()} if isinstance(wish, str) else dict(wish)
    name = settings.pop("name", None)
    kind = settings.pop("kind", name)
    if not isinstance(kind, str):
        raise TextstackError(f'Each {what} table needs a name, such as name = "{next(iter(table))}".')
    if kind in zoo:
        return str(name or kind), _imported("zoo:zoo_member")(kind, settings)
    if kind not in table:
        raise unknown(what, kind, [*table, *zoo])
    path, defaults = table[kind]
    owner = _imported(path)
    if encoder and reads_encoder(owner):
        defaults = {**defaults, "encoder": encoder}
    chosen = checked(owner, settings, "setting", f'the {what} "{kind}"') if settings else {}
    return str(name or kind), owner(**{**defaults, **chosen})


def _imported(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(import_module(f"textstack.members.{module}"), name)
