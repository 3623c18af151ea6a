"""Every member by name. A module is imported only when one of its members is asked for."""

from collections.abc import Collection
from importlib import import_module
from typing import Any

from textstack.base.errors import TextstackError, unknown
from textstack.base.options import checked
from textstack.members.protocol import Member

Entry = tuple[str, dict[str, Any]]
"""`module:Class` under `textstack`, and the settings that the name stands for."""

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
_LINEAR = "members.linear.svm:Linear"
_PAIR = {"unit": "words", "columns": ()}
MEMBERS: dict[str, Entry] = {
    "chars-nb": (_LINEAR, {"unit": "chars", "scaling": "nb"}),
    "chars-idf": (_LINEAR, {"unit": "chars", "scaling": "idf", "longest": 3}),
    "words-nb": (_LINEAR, {"unit": "words", "scaling": "nb"}),
    "words-idf": (_LINEAR, {"unit": "words", "scaling": "idf", "gap": 2, "min_rows": 3}),
    "words-presence": (_LINEAR, {"unit": "words", "scaling": "nb", "longest": 1, "presence": True}),
    "columns": (_LINEAR, {"unit": "columns"}),
    "pair-changes": (_LINEAR, {**_PAIR, "scaling": "nb", "parts": ("unshared",)}),
    "pair-overlap": (_LINEAR, {**_PAIR, "longest": 1, "parts": ("unshared", "overlap")}),
    "pair-masks": (_LINEAR, {**_PAIR, "scaling": "nb", "parts": ("masked",)}),
    "network": ("members.nets.network:Network", {}),
    "sequence": ("members.nets.sequence:Sequence", {}),
    "trees": ("members.trees.ngram_trees:Trees", {}),
    "wide": ("members.trees.wide:Wide", {}),
    "encoder": ("members.pretrained.frozen:EncoderHead", {}),
    "encoder-each": ("members.pretrained.frozen:EncoderHead", {"compare": False}),
    "finetune": ("members.pretrained.finetune:FineTune", {}),
    "textcnn": ("members.pretrained.textcnn:TextCNN", {}),
    "word-vectors": ("members.pretrained.word_vectors:WordVectors", {}),
}


def build_members(
    specs: tuple[Any, ...], encoder: str | None = None, reserved: Collection[str] = ()
) -> dict[str, Member]:
    """From names, tables of `name`, `kind` and settings, scikit-learn classifiers, or (name, classifier).

    A name that is taken, or `reserved`, gets a number.
    """
    members: dict[str, Member] = {}
    for spec in specs:
        if isinstance(spec, str | dict):
            name, member = build(spec, "member", MEMBERS, ZOO, encoder)
        else:
            name, estimator = (
                spec if isinstance(spec, tuple) and len(spec) == 2 else (type(spec).__name__, spec)
            )
            member = _imported("members.zoo.member:estimator_member")(estimator)
        members[_free_name(name, {*members, *reserved})] = member
    return members


def _free_name(name: str, taken: set[str]) -> str:
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}-{number}"
    return free


def reads_encoder(member: Member | type[Member]) -> bool:
    """Whether it has the setting that `--encoder` fills."""
    return hasattr(member, "encoder")


def build(
    spec: str | dict[str, Any], what: str, table: dict[str, Entry], zoo: tuple[str, ...], encoder: str | None
) -> tuple[str, Member]:
    """From a name, or a table of `name`, `kind` and settings. `what` is "member" or "combiner"."""
    settings = {"name": spec.strip()} if isinstance(spec, str) else dict(spec)
    name = settings.pop("name", None)
    kind = settings.pop("kind", name)
    if not isinstance(kind, str):
        raise TextstackError(f'Each {what} table needs a name, such as name = "{next(iter(table))}".')
    if kind in zoo:
        return str(name or kind), _imported("members.zoo.member:zoo_member")(kind, settings)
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
    return getattr(import_module(f"textstack.{module}"), name)
