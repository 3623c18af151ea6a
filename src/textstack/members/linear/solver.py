"""Sixteen linear SVMs in one walk over the sparse rows.

A lane is one problem: a fold, a class and a penalty. With signs y (0 for a row that the lane must not see),
row weights r, column scales s and m the mean of the signs, lane by lane, it minimises

    (|w|^2 + (b - m)^2 / B) / 2 + C * sum over rows of r * max(0, 1 - y * (w . (s * x) + b))^2

by dual coordinate descent (Hsieh et al., 2008). With m = 0, that is liblinear's default problem and method,
with an `intercept_scaling` of sqrt(B). The weights are kept as s * w, so that scoring needs no scales.

Given numeric targets t, the loss is (t - w . (s * x) - b)^2 and m is their mean: ridge regression.

Three epochs come as close as twelve plain ones, for three reasons. The bias starts near its optimum. B is
small, so the bias does not jump with every row. And the last epoch takes shorter steps, which settles the
weights of the commonest columns.
"""

from dataclasses import dataclass

import numpy as np

from textstack.base.progress import Deadline
from textstack.features.sparse.rows import Sparse
from textstack.kernels.compile import kernel, subkernel
from textstack.kernels.lanes import above, lane_array, load, maximum, prefetch, splat, store, where_above
from textstack.tasks.weights import Weights

Rows = tuple[np.ndarray, ...]

BIAS_SCALE = 0.03
"""B above. Smaller steadies the bias, and holds it closer to its start."""
_LAST_STEP = 0.6
"""The length of the last epoch's steps. Shorter is less noisy, and corrects less."""
_SMOOTHING = 2
"""Rows added to both sides of a naive Bayes ratio. More trusts a rare column less."""
_LEAST_MASS = 1e-9
"""Keeps a lane with no rows from dividing 0 by 0."""
_ROWS_AHEAD = 2
"""How early a row's state is fetched, so that the wait hides behind the rows between."""
_ONE = np.uint64(1)
"""Numba would make an unsigned position plus a plain 1 signed, and then check it for a negative index."""


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    """`[columns, LANES]`"""
    bias: np.ndarray
    """`[1, LANES]`"""

    def margins(self, matrix: Sparse) -> np.ndarray:
        """`[rows, LANES]`"""
        out = lane_array(len(matrix))
        _margins(matrix.arrays, self.weights, self.bias, out)
        return out


def solve(
    matrix: Sparse,
    signs: np.ndarray,
    costs: np.ndarray,
    squared_scales: np.ndarray | None,
    orders: list[np.ndarray],
    tolerance: float = 0.0,
    deadline: Deadline | None = None,
    targets: np.ndarray | None = None,
    row_weights: Weights = None,
) -> Solution:
    """Run one epoch for each order of rows. A lane leaves a row that is within `tolerance` of its optimum.

    `signs` is `[rows, LANES]`, `costs` is C as `[LANES]`, and `squared_scales` is `[columns, LANES]`.
    With `targets`, shaped and zeroed like `signs`, it is ridge regression.
    """
    scales = lane_array(0) if squared_scales is None else squared_scales
    weights, bias = lane_array(matrix.width), lane_array(1)
    repeats = _repeats(matrix, row_weights)
    _mean_targets(signs, signs if targets is None else targets, repeats, bias)
    targets = lane_array(0) if targets is None else targets
    ridge = (0.5 / costs).astype(np.float32)[None]
    duals, curvatures = lane_array(len(matrix)), lane_array(len(matrix))
    for epoch, order in enumerate(orders):
        if epoch and deadline and deadline.left <= 0:
            break
        is_last = epoch == len(orders) - 1
        stride = _LAST_STEP if is_last and epoch > 0 else 1.0
        _epoch(
            matrix.arrays,
            order,
            signs,
            targets,
            repeats,
            ridge,
            scales,
            tolerance,
            stride,
            duals,
            curvatures,
            weights,
            bias,
        )
    return Solution(weights, bias)


def naive_bayes_scales(
    matrix: Sparse, signs: np.ndarray, idf: np.ndarray, row_weights: Weights = None
) -> np.ndarray:
    """Squared column scales `[columns, LANES]`, from each lane's own rows (Wang and Manning, 2012).

    With p and q the positive and negative rows that have a column, and P the positive share of all entries,

        s^2 = log((p / P + 2) / (q / (1 - P) + 2))^2 / idf

    times the constant that leaves rows as long as they were on average, so that C keeps its meaning.
    Smoothing in proportion to the class shares keeps a rare column at 0 when the classes are imbalanced.
    """
    ratios, totals = lane_array(matrix.width), lane_array(matrix.width)
    _count_ratios(matrix.arrays, signs, _repeats(matrix, row_weights), ratios, totals)
    np.log(ratios, out=ratios)
    _square_scales(ratios, totals, idf)
    return ratios


def _repeats(matrix: Sparse, row_weights: Weights) -> np.ndarray:
    """r as the kernels take it: float32 `[rows]`."""
    return np.ones(len(matrix), np.float32) if row_weights is None else row_weights.astype(np.float32)


@subkernel
def _dot(matrix: Rows, row: int, weights: np.ndarray):  # type: ignore[no-untyped-def]
    starts, stops, columns, values = matrix
    start, stop = np.uint64(starts[row]), np.uint64(stops[row])
    # Two sums, so that each addition need not wait for the one before.
    even = odd = splat(0)
    while start + _ONE < stop:
        even = even + splat(values[start]) * load(weights, columns[start])
        odd = odd + splat(values[start + _ONE]) * load(weights, columns[start + _ONE])
        start += _ONE + _ONE
    if start < stop:
        even = even + splat(values[start]) * load(weights, columns[start])
    return even + odd


@kernel
def _margins(matrix: Rows, weights: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        store(out, row, _dot(matrix, row, weights) + load(bias, 0))


@kernel
def _count_ratios(
    matrix: Rows, signs: np.ndarray, repeats: np.ndarray, ratios: np.ndarray, totals: np.ndarray
) -> None:
    """Leave p + q in `totals`, and the ratio whose logarithm is the scale in `ratios`."""
    starts, stops, columns, _ = matrix
    zero, one, two = splat(0), splat(1), splat(2)
    smoothing = splat(_SMOOTHING)
    positives, entries = one, two
    for row in range(len(starts)):
        sign, repeat, length = load(signs, row), splat(repeats[row]), splat(stops[row] - starts[row])
        seen, positive = sign * sign * repeat, maximum(sign, zero) * repeat
        positives, entries = positives + positive * length, entries + seen * length
        for column in columns[starts[row] : stops[row]]:
            store(totals, column, load(totals, column) + seen)
        if above(positive, zero):
            for column in columns[starts[row] : stops[row]]:
                store(ratios, column, load(ratios, column) + positive)
    up, down = entries / positives, entries / maximum(entries - positives, one)
    for column in range(len(ratios)):
        positive = load(ratios, column)
        negative = load(totals, column) - positive
        store(ratios, column, (positive * up + smoothing) / (negative * down + smoothing))


@kernel
def _square_scales(scales: np.ndarray, totals: np.ndarray, idf: np.ndarray) -> None:
    before = after = splat(_LEAST_MASS)
    for column in range(len(scales)):
        square = load(scales, column) * load(scales, column) * splat(1 / idf[column])
        store(scales, column, square)
        mass = load(totals, column) * splat(idf[column] * idf[column])
        before, after = before + mass, after + mass * square
    factor = before / after
    for column in range(len(scales)):
        store(scales, column, load(scales, column) * factor)


@kernel
def _mean_targets(signs: np.ndarray, targets: np.ndarray, repeats: np.ndarray, bias: np.ndarray) -> None:
    total = count = splat(0)
    for row in range(len(signs)):
        sign, repeat = load(signs, row), splat(repeats[row])
        total, count = total + load(targets, row) * repeat, count + sign * sign * repeat
    store(bias, 0, total / maximum(count, splat(1)))


@kernel
def _epoch(
    matrix: Rows,
    order: np.ndarray,
    signs: np.ndarray,
    targets: np.ndarray,
    repeats: np.ndarray,
    ridge: np.ndarray,
    scales: np.ndarray,
    tolerance: float,
    stride: float,
    duals: np.ndarray,
    curvatures: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
) -> None:
    """For each row in turn, move its dual variable a towards the exact minimum, in every lane:

        a' = max(0, a + stride * (1 - y * margin - a / 2Cr) / (|s * x|^2 + B + 1 / 2Cr))
        weights += (a' - a) * y * s^2 * x

    With targets t, the 1 is y * t, and a may be negative.
    `ridge` is 1 / 2C. `curvatures` keeps the divisor from the first time that a row needs it.
    """
    starts, stops, columns, values = matrix
    scaled, regression = len(scales) > 0, len(targets) > 0
    zero, one = splat(0), splat(1)
    for position in range(len(order)):
        row = order[position]
        if position + _ROWS_AHEAD < len(order):
            prefetch(signs, order[position + _ROWS_AHEAD])
            prefetch(duals, order[position + _ROWS_AHEAD])
            prefetch(curvatures, order[position + _ROWS_AHEAD])
        entries = range(np.uint64(starts[row]), np.uint64(stops[row]))
        sign, dual = load(signs, row), load(duals, row)
        penalty = load(ridge, 0) * splat(1 / repeats[row])
        goal = load(targets, row) if regression else sign
        slack = sign * goal - sign * (_dot(matrix, row, weights) + load(bias, 0))
        descent = slack - dual * penalty
        # Downwards, a dual variable can go no further than 0.
        downwards = descent if regression else maximum(descent, zero - dual * (penalty + one))
        room = maximum(descent, zero - downwards)
        if not above(room, splat(tolerance)):
            continue
        if curvatures[row, 0] == 0:
            curvature = splat(BIAS_SCALE) + penalty
            for entry in entries:
                square = splat(values[entry] * values[entry])
                curvature = curvature + (square * load(scales, columns[entry]) if scaled else square)
            store(curvatures, row, curvature)
        # A lane that is close enough stays, so that no lane depends on the labels that another one sees.
        descent = where_above(room, splat(tolerance), descent)
        moved = dual + splat(stride) * descent / load(curvatures, row)
        moved = moved if regression else maximum(moved, zero)
        store(duals, row, moved)
        step = (moved - dual) * sign
        store(bias, 0, load(bias, 0) + step * splat(BIAS_SCALE))
        # This row is in the cache by now, so the wait for the next one can hide behind its update.
        following = order[min(position + 1, len(order) - 1)]
        ahead, last = np.uint64(starts[following]), np.uint64(stops[following])
        for entry in entries:
            if ahead < last:
                prefetch(weights, columns[ahead])
                if scaled:
                    prefetch(scales, columns[ahead])
                ahead += _ONE
            column = columns[entry]
            change = step * splat(values[entry])
            if scaled:
                change = change * load(scales, column)
            store(weights, column, load(weights, column) + change)
