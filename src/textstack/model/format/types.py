"""Every type that a model file may hold, by its tag.

A tag and its fields are part of the file format. The class's name and place are not: when a class moves, only
its line here changes. When its fields change, add an upgrade, which also raises its version.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

Fields = dict[str, Any]


@dataclass(frozen=True)
class StoredType:
    place: str
    """`module:Class` under `textstack`. It is imported only when a file holds the type."""
    upgrades: tuple[Callable[[Fields], Fields], ...] = ()
    """The first turns the fields of version 1 into those of version 2, and so on."""

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    def load_class(self) -> type:
        module, _, name = self.place.partition(":")
        return getattr(import_module(f"textstack.{module}"), name)


def _with_dotted(column: Fields) -> Fields:
    """Version 1 read dates with dots in the order of training, like any others."""
    return column | {"dotted": column["day_first"] is False, "settled": False}


def _with_width(svd: Fields) -> Fields:
    return svd | {"width": svd["components"].shape[-1]}


def _without_order(inputs: Fields) -> Fields:
    """Version 1 joined only the texts of a symmetric pair."""
    return inputs | {"in_order": False, "summed": False}


def _with_graph(encoder: Fields) -> Fields:
    """Version 1 ran in torch. Where it needs a graph from there, one is exported when it is first used."""
    return encoder | {"graph": b"", "first_token": False}


def _without_prefix(tokenizer: Fields) -> Fields:
    return tokenizer | {"prefix": "", "both_ends": False}


def _with_one_window(embedding: Fields) -> Fields:
    """Version 1 read only the start of a long text."""
    return embedding | {"windows": 1}


def _not_aligned(tuned: Fields) -> Fields:
    """Version 1 gave its head only the mean token of a pair."""
    return tuned | {"aligned": False}


def _with_fallbacks(model: Fields) -> Fields:
    """Version 1 kept nothing of what the training table was like."""
    profile = TYPES["profile"].load_class()(filled={}, categories={}, rare={}, leaning=())
    facts = {"cv_interval": None, "beats_guessing": None} | model["facts"]
    return model | {"facts": facts, "fallbacks": (), "profile": profile, "seen": None}


def _with_form(task: Fields) -> Fields:
    """Version 1 knew lists and joined labels, and left out a row with an empty cell."""
    others = {name: value for name, value in task.items() if name != "separator"}
    if task["separator"] is None:
        return others | {"form": TYPES["label-lists"].load_class()()}
    return others | {"form": TYPES["joined-labels"].load_class()(str(task["separator"]))}


TYPES = {
    "schema": StoredType("schema.columns:Schema"),
    "column": StoredType("schema.columns:Column", (_with_dotted,)),
    "binary-task": StoredType("tasks.binary:Binary"),
    "binary-decision": StoredType("tasks.binary:BinaryDecision"),
    "multiclass-task": StoredType("tasks.multiclass:Multiclass"),
    "multiclass-decision": StoredType("tasks.multiclass:MulticlassDecision"),
    "multilabel-task": StoredType("tasks.multilabel:Multilabel", (_with_form,)),
    "label-lists": StoredType("tasks.named_forms:ListsForm"),
    "label-matrix": StoredType("tasks.named_forms:MatrixForm"),
    "joined-labels": StoredType("tasks.named_forms:JoinedForm"),
    "repeated-labels": StoredType("tasks.named_forms:RepeatedForm"),
    "label-columns": StoredType("tasks.marked_forms:ColumnsForm"),
    "label-scores": StoredType("tasks.marked_forms:ScoresForm"),
    "label-flags": StoredType("tasks.marked_forms:FlagsForm"),
    "multilabel-decision": StoredType("tasks.multilabel:MultilabelDecision"),
    "ordinal-task": StoredType("tasks.ordinal:Ordinal"),
    "ordinal-decision": StoredType("tasks.ordinal:OrdinalDecision"),
    "regression-task": StoredType("tasks.regression:Regression"),
    "regression-decision": StoredType("tasks.regression:RegressionDecision"),
    "errors": StoredType("tasks.intervals:Errors"),
    "sweep": StoredType("tasks.sweep:Sweep"),
    "encoder": StoredType("encoders.checkpoint:Checkpoint", (_with_graph,)),
    "tokenizer": StoredType("encoders.tokens:SavedTokenizer", (_without_prefix,)),
    "token-table": StoredType("encoders.checkpoint:TokenTable"),
    "layout": StoredType("features.store:Layout"),
    "pair": StoredType("features.store:Pair"),
    "ngrams": StoredType("features.sparse.grams:Grams"),
    "compared-ngrams": StoredType("features.sparse.pairs:Compared"),
    "masked-ngrams": StoredType("features.sparse.masks:Masked"),
    "two-way-pair": StoredType("features.sparse.pairs:TwoWayPair"),
    "subwords": StoredType("features.sparse.subwords:Subwords"),
    "cells": StoredType("features.sparse.cells:Cells"),
    "overlap-bins": StoredType("features.sparse.cells:OverlapBins"),
    "vocabulary-block": StoredType("features.sparse.matrix:Block"),
    "vocabulary": StoredType("features.sparse.matrix:Vocabulary"),
    "wide-columns": StoredType("features.tabular.wide:WideColumns"),
    "svd": StoredType("features.tabular.wide:Projection", (_with_width,)),
    "category-codes": StoredType("features.tabular.wide:Codes"),
    "embedding": StoredType("features.dense.embeddings:Embedding", (_with_one_window,)),
    "word-table": StoredType("features.dense.vectors:WordTable"),
    "fit-result": StoredType("members.protocol:FitResult"),
    "mean": StoredType("members.protocol:MeanScorer"),
    "linear": StoredType("members.linear.scorer:LinearScorer"),
    "blend": StoredType("members.linear.blend:Blend"),
    "output-layer": StoredType("members.nets.layers:Output"),
    "network": StoredType("members.nets.network:NetworkScorer"),
    "sequence": StoredType("members.nets.sequence:SequenceScorer"),
    "forest": StoredType("members.trees.forest:Forest"),
    "ngram-trees": StoredType("members.trees.ngram_trees:TreesScorer"),
    "wide": StoredType("members.trees.wide:WideScorer"),
    "wide-split": StoredType("members.trees.wide:WidePart"),
    "label-table": StoredType("members.trees.wide_labels:LabelTable"),
    "frozen-encoder": StoredType("members.pretrained.frozen:EncoderScorer"),
    "encoder-inputs": StoredType("members.pretrained.inputs:EncoderInputs", (_without_order,)),
    "similarities": StoredType("members.pretrained.similarities:Similarities"),
    "kernel-head": StoredType("members.pretrained.head:KernelHead"),
    "gaussian-kernel": StoredType("members.pretrained.head:GaussianKernel"),
    "fine-tuned-encoder": StoredType("members.pretrained.finetune:FineTuneScorer", (_not_aligned,)),
    "textcnn": StoredType("members.pretrained.textcnn:CNNScorer"),
    "textcnn-inputs": StoredType("members.pretrained.textcnn:CNNInputs"),
    "word-vectors": StoredType("members.pretrained.word_vectors:VectorScorer"),
    "zoo": StoredType("members.zoo.splits:ZooScorer"),
    "zoo-skops": StoredType("members.zoo.export:Skops"),
    "zoo-dense-layers": StoredType("members.zoo.models:DenseLayers"),
    "zoo-naive-bayes": StoredType("members.zoo.models:Bayes"),
    "zoo-svm": StoredType("members.zoo.models:SupportVectors"),
    "zoo-random": StoredType("members.zoo.models:Guesses"),
    "zoo-trees": StoredType("members.zoo.trees:ZooTrees"),
    "vote": StoredType("stacking.vote:Vote"),
    "member-scores": StoredType("stacking.trees:MemberScores"),
    "similarity-columns": StoredType("stacking.trees:Embedded"),
    "head": StoredType("stacking.head:Head"),
    "cascade": StoredType("stacking.head:Cascade"),
    "model": StoredType("model.model:Model", (_with_fallbacks,)),
    "fallback": StoredType("model.fallbacks:Fallback"),
    "profile": StoredType("model.profile:Profile"),
    "seen-texts": StoredType("model.seen:SeenTexts"),
}


def tag_of(kind: type) -> str:
    """Raises TypeError for a class that is not in `TYPES`."""
    place = f"{kind.__module__.removeprefix('textstack.')}:{kind.__name__}"
    for tag, stored in TYPES.items():
        if stored.place == place:
            return tag
    raise TypeError(f"{kind.__name__} cannot be stored")


class UnknownType(Exception):
    """The file is whole, but a later textstack wrote it. The message says what it holds."""
