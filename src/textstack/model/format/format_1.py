"""Format 1 named each type by its Python module and class. This turns such a tree into one of format 2."""

from typing import Any

from textstack.model.format.types import Fields, UnknownType

_TAGS = {
    "table.schema:Schema": "schema",
    "table.schema:Column": "column",
    "training.sweep:Sweep": "sweep",
    "neural.checkpoint:Checkpoint": "encoder",
    "neural.checkpoint:Vocabulary": "tokenizer",
    "neural.checkpoint:TokenTable": "token-table",
    "features.store:Layout": "layout",
    "features.store:Pair": "pair",
    "features.grams:Grams": "ngrams",
    "features.pairs:Compared": "compared-ngrams",
    "features.masks:Masked": "masked-ngrams",
    "features.subwords:Subwords": "subwords",
    "features.columns:Cells": "cells",
    "features.columns:OverlapBins": "overlap-bins",
    "features.matrix:Block": "vocabulary-block",
    "features.matrix:Vocabulary": "vocabulary",
    "features.wide:WideColumns": "wide-columns",
    "features.wide:Projection": "svd",
    "features.wide:Codes": "category-codes",
    "features.embeddings:View": "embedding",
    "features.vectors:WordTable": "word-table",
    "members.protocol:Fitted": "fit-result",
    "members.protocol:MeanScorer": "mean",
    "members.linear_scorer:LinearScorer": "linear",
    "members.blend:Blend": "blend",
    "members.layers:Output": "output-layer",
    "members.network:NetworkScorer": "network",
    "members.sequence:SequenceScorer": "sequence",
    "members.forest:Forest": "forest",
    "members.trees:TreesScorer": "ngram-trees",
    "members.wide:WideScorer": "wide",
    "members.wide:WidePart": "wide-split",
    "members.wide_labels:LabelTable": "label-table",
    "members.encoder:EncoderScorer": "frozen-encoder",
    "members.encoder:Reading": "encoder-inputs",
    "members.encoder:Similarities": "similarities",
    "members.encoder_head:Head": "kernel-head",
    "members.encoder_head:Kernel": "gaussian-kernel",
    "members.finetune:FineTuneScorer": "fine-tuned-encoder",
    "members.textcnn:CNNScorer": "textcnn",
    "members.textcnn:Shape": "textcnn-inputs",
    "members.word_vectors:VectorScorer": "word-vectors",
    "members.zoo_splits:ZooScorer": "zoo",
    "members.zoo_export:Skops": "zoo-skops",
    "members.zoo_models:Network": "zoo-dense-layers",
    "members.zoo_models:Bayes": "zoo-naive-bayes",
    "members.zoo_models:SupportVectors": "zoo-svm",
    "members.zoo_models:Guesses": "zoo-random",
    "members.zoo_trees:Trees": "zoo-trees",
    "members.blend:Vote": "vote",
    "members.tree_stacker:MemberScores": "member-scores",
    "members.tree_stacker:Embedded": "similarity-columns",
    "training.stack:Head": "head",
    "model.model:Model": "model",
}
_TARGET, _DECISION = "table.labels:Target", "training.decision:Decision"
_RENAMED_FIELDS = {
    "model": {"target": "task"},
    "sweep": {"hits": "true_positives", "given": "predicted"},
    "fit-result": {"held_scores": "oof_scores"},
}
# Format 1 had one target and one decision, with the fields of every kind.
_TASK_FIELDS = {"binary": ("positive",), "multiclass": (), "multilabel": ("separator",)}
_DECISION_FIELDS = {"binary": ("thresholds",), "multiclass": ("scales",), "multilabel": ("thresholds",)}


def migrate(model: Fields) -> Fields:
    """The tree of a whole model, with every type at its version 1. The arrays keep their names."""
    kind, task = model["target"]["kind"], {"$same": model["target"]["$id"]}

    def visit(item: Any) -> Any:
        if isinstance(item, list):
            return [visit(entry) for entry in item]
        if not isinstance(item, dict):
            return item
        if "$dict" in item:
            return {"$dict": {key: visit(entry) for key, entry in item["$dict"].items()}}
        fields = {name: visit(value) for name, value in item.items()}
        if "$type" not in fields:
            return fields
        old, number = fields.pop("$type"), fields.pop("$id")
        tag, fields = _migrated(old, fields, kind, task)
        return {"$type": tag, "$version": 1, "$id": number, **fields}

    return visit(model)


def _migrated(old: str, fields: Fields, kind: str, task: Fields) -> tuple[str, Fields]:
    """One object's tag and fields. `task` refers to the model's task."""
    if old == _TARGET:
        kept = {name: fields[name] for name in ("classes", "dtype", *_TASK_FIELDS[kind])}
        return f"{kind}-task", {"label": fields["name"], **kept}
    if old == _DECISION:
        return f"{kind}-decision", {"task": task, **{name: fields[name] for name in _DECISION_FIELDS[kind]}}
    if old not in _TAGS:
        raise UnknownType(f'the type "{old}"')
    tag = _TAGS[old]
    if tag in ("vote", "zoo"):
        del fields["kind"]
        fields["task"] = task
    renamed = _RENAMED_FIELDS.get(tag, {})
    return tag, {renamed.get(name, name): value for name, value in fields.items()}
