"""The one place that runs LightGBM. What comes out is a `Forest`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.progress import Deadline
from textstack.members.trees.forest import Forest, join, round_down
from textstack.tasks.protocol import Task

_FIXED = {
    "verbosity": -1,
    "deterministic": True,
    "force_row_wise": True,
    "num_threads": 1,
    "use_missing": False,
    "feature_pre_filter": True,
}
_OBJECTIVES = {"sigmoid": "binary", "softmax": "multiclass", "identity": "regression"}
"""LightGBM's name for the loss of each link."""
MISSING_VALUE = -1e30
"""Stands for NaN, below every real value: a `Forest` sends NaN left."""


@dataclass(frozen=True, eq=False)
class Boosted:
    forest: Forest
    """Its totals are `[rows, task.width]` log-odds, to be added to `start` if there was one."""
    gains: np.ndarray
    """`[columns]`"""
    rounds: int


def boost(
    inputs: Any,
    labels: np.ndarray,
    task: Task,
    settings: dict[str, Any],
    rounds: int,
    *,
    stopping: np.ndarray | None = None,
    patience: int = 20,
    weights: np.ndarray | None = None,
    start: np.ndarray | None = None,
    seed: int = 0,
    deadline: Deadline | None = None,
) -> Boosted:
    """Boost on one thread, so that splits can run side by side and the result is the same anywhere.

    `inputs` is float32 `[rows, columns]` with NaN for a missing value, or a SciPy matrix with none missing.
    `settings` are LightGBM's. Rows where the mask `stopping` is set are not trained on: they stop the
    boosting after `patience` rounds without gain. `weights` is `[rows]`, or `[rows, width]` for multi-label.
    `start` is `[rows, width]` scores to boost from.
    """
    import lightgbm

    joint = task.link.joint
    objective = {"objective": _OBJECTIVES[task.link.name], "num_class": task.width if joint else 1}
    parameters = {**_FIXED, **objective, "seed": seed, **settings}
    if isinstance(inputs, np.ndarray):
        inputs = np.nan_to_num(
            inputs.astype(np.float32),
            copy=False,
            nan=MISSING_VALUE,
            posinf=-MISSING_VALUE,
            neginf=MISSING_VALUE,
        )
    stopping = np.zeros(len(labels), bool) if stopping is None else stopping
    sides = [np.flatnonzero(side) for side in (~stopping, stopping) if side.any()]
    binned = lightgbm.Dataset(inputs, np.zeros(len(labels)), params=parameters).construct()
    parts = [binned.subset(rows.tolist()).construct() for rows in sides] if len(sides) > 1 else [binned]
    usable = any(binned.feature_num_bin(column) > 1 for column in range(inputs.shape[1]))

    def on_time(state: Any) -> None:
        if deadline and deadline.left <= 0:
            raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list or [])

    forests, gains, used = [_no_trees(task.width)], np.zeros(inputs.shape[1]), 0
    if not usable:
        return Boosted(forests[0], gains, used)
    for output in range(len(task.link.problems(task.width))):
        for part, rows in zip(parts, sides, strict=True):
            part.set_label(labels[rows] if joint else task.truth(labels[rows])[:, output])
            if weights is not None:
                part.set_field("weight", weights[rows, output] if weights.ndim == 2 else weights[rows])
            if start is not None:
                part.set_init_score(start[rows] if joint else start[rows, output])
        stop = [lightgbm.early_stopping(patience, verbose=False)] if len(parts) > 1 else []
        booster = lightgbm.train(
            parameters, parts[0], rounds, parts[1:], callbacks=[on_time, *stop], keep_training_booster=True
        )
        forests.append(_read_trees(booster.model_to_string(), task.width, None if joint else output))
        gains += booster.feature_importance("gain")
        used = max(used, booster.best_iteration or booster.current_iteration())
    return Boosted(join(forests), gains, used)


def _no_trees(width: int) -> Forest:
    return Forest(
        roots=np.empty(0, np.int32),
        nodes=np.empty((0, 3), np.int32),
        thresholds=np.empty(0, np.float32),
        outputs=np.empty(0, np.int32),
        values=np.empty(0, np.float32),
        base=np.zeros(width),
    )


def _read_trees(text: str, width: int, output: int | None) -> Forest:
    """From LightGBM's text format. Without `output`, the trees take the outputs in turn."""
    roots: list[int] = []
    nodes: list[tuple[int, int, int]] = []
    thresholds: list[float] = []
    outputs: list[int] = []
    values: list[float] = []
    for number, block in enumerate(text.partition("\nend of trees")[0].split("\nTree=")[1:]):
        lines = [line.partition("=") for line in block.splitlines()]
        tree = {key: entries.split() for key, _, entries in lines}
        root, branches, leaves = len(nodes), len(tree["split_feature"]), len(tree["leaf_value"])
        left = [root + _position(int(child), branches) for child in tree["left_child"]]
        right = [root + _position(int(child), branches) for child in tree["right_child"]]
        roots.append(root)
        nodes += zip(map(int, tree["split_feature"]), left, right, strict=True)
        nodes += [(-1, leaf, leaf + 1) for leaf in range(len(values), len(values) + leaves)]
        thresholds += map(float, tree["threshold"])
        thresholds += [0.0] * leaves
        outputs += [number % width if output is None else output] * leaves
        values += map(float, tree["leaf_value"])
    return Forest(
        roots=np.array(roots, np.int32),
        nodes=np.array(nodes, np.int32).reshape(-1, 3),
        thresholds=round_down(np.array(thresholds)),
        outputs=np.array(outputs, np.int32),
        values=np.array(values, np.float32),
        base=np.zeros(width),
    )


def _position(child: int, branches: int) -> int:
    """LightGBM writes leaf `n` as the child `~n`. In a `Forest`, a tree's leaves follow its branches."""
    return child if child >= 0 else branches + ~child
