"""Small linear models of one class on the side columns. NumPy alone, which spares training a slow import."""

import numpy as np

from textstack.leaks.evidence import LEAK
from textstack.leaks.sample import Suspect, constant_errors

_MOST_VALUES = 12
"""A category with more values would need more weights than the rows can settle."""
_MOST_COLUMNS = 24
"""Of a wider table, the columns that say most about a class are taken."""
_RIDGE = 1e-6
"""Just enough to make the equations solvable: a rule without exceptions needs large weights."""
_STEPS = 15
_FOLDS = 5
_NEGLIGIBLE = 0.01
"""A column takes no part if doing without it adds at most this share of a constant guess's errors."""

Blocks = dict[str, np.ndarray]
"""For each column, its standardised features: `[rows, features]`."""


def design(suspects: list[Suspect], rows: np.ndarray, members: np.ndarray) -> Blocks:
    blocks = {}
    for suspect in suspects:
        if suspect.ordered:
            block = _measured(suspect.keys[rows])
        elif len(suspect.sizes) <= _MOST_VALUES:
            block = suspect.codes[rows] == np.arange(1, len(suspect.sizes))[:, None]
        else:
            continue
        spreads = block.std(axis=1)
        if spreads.any():
            block = block[spreads > 0]
            blocks[suspect.name] = (block.T - block.mean(axis=1)) / spreads[spreads > 0]
    if len(blocks) > _MOST_COLUMNS:
        strength = {name: np.abs(members @ block).max() for name, block in blocks.items()}
        strongest = sorted(blocks, key=lambda name: -strength[name])[:_MOST_COLUMNS]
        blocks = {name: block for name, block in blocks.items() if name in strongest}
    return blocks


def _measured(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    mean = values[~missing].sum() / max(np.count_nonzero(~missing), 1)
    return np.array([np.where(missing, mean, values), missing])


def rough_errors(blocks: Blocks, members: np.ndarray) -> np.ndarray:
    """For each class, the errors of least squares on the very rows that it was fitted to."""
    features = np.hstack(list(blocks.values()))
    gram = features.T @ features + _RIDGE * np.eye(features.shape[1])
    scores = features @ np.linalg.solve(gram, (members @ features).T)
    # As many rows as the class has are taken for it, so each miss comes with a false alarm.
    missed = [
        np.count_nonzero(~member[np.argsort(-score)[: member.sum()]])
        for member, score in zip(members, scores.T, strict=True)
    ]
    return 2 * np.array(missed)


def best_columns(blocks: Blocks, member: np.ndarray) -> list[str]:
    """The columns that a logistic model needs to fit the class all but perfectly. Empty if it cannot."""
    baseline = constant_errors(member)
    errors, weights = _fitted_errors(list(blocks.values()), member)
    if errors > (1 - LEAK) * baseline:
        return []
    ends = np.cumsum([block.shape[1] for block in blocks.values()])
    parts = dict(zip(blocks, np.split(weights, ends), strict=False))
    kept = list(blocks)
    for name in sorted(blocks, key=lambda name: (blocks[name] @ parts[name]).std()):
        rest = [other for other in kept if other != name]
        if (
            rest
            and _fitted_errors([blocks[each] for each in rest], member)[0] <= errors + _NEGLIGIBLE * baseline
        ):
            kept = rest
    return kept


def held_out_errors(blocks: list[np.ndarray], member: np.ndarray) -> int:
    features, folds = _with_intercept(blocks), np.arange(len(member)) % _FOLDS
    errors = 0
    for fold in range(_FOLDS):
        held = folds == fold
        weights = _logistic(features[~held], member[~held])
        errors += int(np.count_nonzero((features[held] @ weights > 0) != member[held]))
    return errors


def _fitted_errors(blocks: list[np.ndarray], member: np.ndarray) -> tuple[int, np.ndarray]:
    features = _with_intercept(blocks)
    weights = _logistic(features, member)
    return int(np.count_nonzero((features @ weights > 0) != member)), weights


def _with_intercept(blocks: list[np.ndarray]) -> np.ndarray:
    return np.column_stack([*blocks, np.ones(len(blocks[0]))])


def _logistic(features: np.ndarray, member: np.ndarray) -> np.ndarray:
    """The weights of a logistic regression, by Newton's method."""
    weights, ridge = np.zeros(features.shape[1]), _RIDGE * np.eye(features.shape[1])
    for _ in range(_STEPS):
        probabilities = (1 + np.tanh(features @ weights / 2)) / 2
        hessian = (features.T * (probabilities * (1 - probabilities))) @ features + ridge
        weights += np.linalg.solve(hessian, features.T @ (member - probabilities) - _RIDGE * weights)
    return weights
