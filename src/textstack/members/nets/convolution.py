"""The kernels of the `sequence` member. A vector of `depth` blocks takes that many rows of a lane array."""

from typing import NamedTuple

import numpy as np

from textstack.features.sparse.rows import longest_row
from textstack.features.text import mix
from textstack.kernels.compile import kernel, subkernel
from textstack.kernels.lanes import LANES, load, maximum, prefetch, splat, store
from textstack.members.linear.solver import Rows
from textstack.members.nets.layers import BIAS_RATE, Learner, learn_output, next_draw

WINDOW = 3
"""The tokens that a filter reads: enough for a negation to reach across one word."""
FIXED = 3
"""The first lanes of a token, which its kind sets."""
_AT_ONCE = 4
"""Windows that share one read of the filters. `_convolve` has a sum for each."""
_LEAST_SQUARED_GRADIENT = 1e-7
"""A row with a smaller gradient skips the backward pass, which would barely move a weight."""


class Layers(NamedTuple):
    kinds: np.ndarray
    """`[256, LANES]`"""
    table: np.ndarray
    """`[pieces * depth, LANES]`"""
    filters: np.ndarray
    """`[WINDOW * depth * LANES * blocks, LANES]`: for each input of a window, its weight in every unit."""
    offsets: np.ndarray
    """`[blocks, LANES]`"""


@kernel
def pool_rows(rows: Rows, layers: Layers, pooled: np.ndarray) -> None:
    """`pooled[row, unit]` is the largest of `window @ filters + offsets` over the row's windows."""
    depth, blocks = _depth(layers), len(layers.offsets)
    tokens, outputs, edges, kept = _scratch(rows, depth, blocks)
    for row in range(len(pooled)):
        count = _embed(rows, row, layers, 0.0, 0, kept, edges, tokens)
        _convolve(tokens, count - WINDOW + 1, layers, outputs, pooled[row].reshape(blocks, LANES))


@kernel
def train_epoch(
    rows: Rows,
    order: np.ndarray,
    epoch: int,
    settings: tuple[float, float, float],
    labels: tuple[np.ndarray, np.ndarray],
    layers: Layers,
    by_unit: np.ndarray,
    squares: tuple[np.ndarray, np.ndarray],
    learner: Learner,
) -> None:
    """One AdaGrad step per row. A unit's gradient reaches only the window where it was largest.

    `labels` has each class's share and the scale of its rate. Lane 0 of the table has what one row weighs
    in a piece's rates. `by_unit` is the filters transposed, and `squares` sums the squared gradients of each
    piece and each unit.
    """
    table_rate, filter_rate, dropout = settings
    shares, scales = labels
    piece_squares, unit_squares = squares
    _, _, columns, kinds = rows
    table = layers.table
    depth, blocks = _depth(layers), len(layers.offsets)
    tokens, outputs, edges, kept = _scratch(rows, depth, blocks)
    gradients = np.zeros(tokens.shape, np.float32)
    hidden, back = np.empty((blocks, LANES), np.float32), np.empty((blocks, LANES), np.float32)
    trainable = np.empty((depth, LANES), np.float32)
    for lane in range(depth * LANES):
        trainable[lane // LANES, lane % LANES] = lane >= FIXED + len(shares)
    values, filters, units = tokens.ravel(), layers.filters.ravel(), by_unit.ravel()
    reached = np.zeros(len(edges), np.bool_)

    for row in order:
        count = _embed(rows, row, layers, dropout, epoch, kept, edges, tokens)
        # Take the row's own label out of its tokens' label rates.
        for token in range(count):
            first = token * depth * LANES
            weight = values[first] - layers.kinds[kinds[edges[token]], 0]
            values[first] -= weight
            for output in range(len(shares)):
                own = (learner.truth[row, output] - shares[output]) * scales[output]
                values[first + FIXED + output] -= weight * own
        _convolve(tokens, count - WINDOW + 1, layers, outputs, back)
        for block in range(blocks):
            store(hidden, block, maximum(load(back, block), splat(0)))
        if learn_output(learner, row, hidden, back) < _LEAST_SQUARED_GRADIENT:
            continue

        for unit in range(blocks * LANES):
            block, lane = divmod(unit, LANES)
            gradient = back[block, lane]
            if gradient == 0:
                continue
            window = 0
            while window < count - WINDOW and outputs[window * blocks + block, lane] != hidden[block, lane]:
                window += 1
            unit_squares[unit] += gradient * gradient
            step = np.float32(filter_rate) * gradient / np.sqrt(unit_squares[unit])
            layers.offsets[block, lane] -= BIAS_RATE * step
            for part in range(WINDOW * depth):
                weights, place = load(by_unit, unit * WINDOW * depth + part), window * depth + part
                store(gradients, place, load(gradients, place) + splat(gradient) * weights)
                store(by_unit, unit * WINDOW * depth + part, weights - splat(step) * load(tokens, place))
            inputs = WINDOW * depth * LANES
            for value in range(inputs):
                filters[np.uint64(value * blocks * LANES + unit)] = units[np.uint64(unit * inputs + value)]
            for token in range(window, window + WINDOW):
                reached[token] = True

        for token in range(count):
            if not reached[token]:
                continue
            reached[token] = False
            scale, square = 1 / np.sqrt(np.float32(edges[token + 1] - edges[token])), np.float32(0)
            for part in range(depth):
                place = token * depth + part
                store(gradients, place, load(gradients, place) * load(trainable, part) * splat(scale))
                for lane in range(LANES):
                    square += gradients[place, lane] * gradients[place, lane]
            for entry in range(edges[token], edges[token + 1]):
                column, used = columns[entry], kept[entry - edges[0]]
                piece_squares[column] += square * used
                step = used * np.float32(table_rate) / np.sqrt(piece_squares[column])
                for part in range(depth):
                    change = splat(step) * load(gradients, token * depth + part)
                    store(table, column * depth + part, load(table, column * depth + part) - change)
            for part in range(depth):
                store(gradients, token * depth + part, splat(0))


@subkernel
def _depth(layers: Layers) -> int:
    return len(layers.filters) // (WINDOW * LANES * len(layers.offsets))


@subkernel
def _scratch(rows: Rows, depth: int, blocks: int) -> tuple[np.ndarray, ...]:
    """Room for one row: its tokens, its windows' outputs, where each token starts, and the pieces kept."""
    starts, stops, _, kinds = rows
    most = 0
    for row in range(len(starts)):
        count = _AT_ONCE
        for entry in range(np.uint64(starts[row]), np.uint64(stops[row])):
            count += kinds[entry] != 0
        most = max(most, count)
    tokens = np.empty((most * depth, LANES), np.float32)
    outputs = np.empty((most * blocks, LANES), np.float32)
    return tokens, outputs, np.empty(most, np.uint64), np.empty(longest_row(starts, stops), np.float32)


@subkernel
def _embed(
    rows: Rows,
    row: int,
    layers: Layers,
    dropout: float,
    epoch: int,
    kept: np.ndarray,
    edges: np.ndarray,
    tokens: np.ndarray,
) -> int:
    """Write a row's token vectors, and return their number. Token `i` is entries `edges[i]:edges[i + 1]`.

    A share `dropout` of the pieces is left out, and `kept` says which are not.
    """
    starts, stops, columns, kinds = rows
    table, depth, count = layers.table, _depth(layers), 0
    draw, cut = mix(np.uint64(row), np.uint64(epoch)), np.uint64(dropout * 2**32)
    start, stop = np.uint64(starts[row]), np.uint64(stops[row])
    for entry in range(start, stop):
        edges[count] = entry
        count += kinds[entry] != 0
        draw = next_draw(draw)
        kept[entry - start] = draw >> np.uint64(32) >= cut
        prefetch(table, columns[entry] * depth)
    edges[count] = stop
    for token in range(count):
        scale = splat(1 / (np.sqrt(np.float32(edges[token + 1] - edges[token])) * np.float32(1 - dropout)))
        for part in range(depth):
            total = splat(0)
            for entry in range(edges[token], edges[token + 1]):
                total = total + splat(kept[entry - start]) * load(table, columns[entry] * depth + part)
            store(tokens, token * depth + part, total * scale)
        store(tokens, token * depth, load(tokens, token * depth) + load(layers.kinds, kinds[edges[token]]))
    for place in range(count * depth, (count + _AT_ONCE) * depth):
        store(tokens, place, splat(0))
    return count


@subkernel
def _convolve(
    tokens: np.ndarray, windows: int, layers: Layers, outputs: np.ndarray, best: np.ndarray
) -> None:
    """Write `outputs[window * blocks + block]`, and each unit's largest to `best`."""
    values, filters, blocks = tokens.ravel(), layers.filters, len(layers.offsets)
    lanes = np.uint64(_depth(layers) * LANES)
    for block in range(blocks):
        for window in range(0, windows, _AT_ONCE):
            first = second = third = fourth = load(layers.offsets, block)
            start = np.uint64(window) * lanes
            for place in range(start, start + np.uint64(WINDOW) * lanes):
                weights = load(filters, np.int64(place - start) * blocks + block)
                first = first + splat(values[place]) * weights
                second = second + splat(values[place + lanes]) * weights
                third = third + splat(values[place + lanes + lanes]) * weights
                fourth = fourth + splat(values[place + lanes + lanes + lanes]) * weights
            store(outputs, window * blocks + block, first)
            store(outputs, (window + 1) * blocks + block, second)
            store(outputs, (window + 2) * blocks + block, third)
            store(outputs, (window + 3) * blocks + block, fourth)
        largest = load(outputs, block)
        for window in range(1, windows):
            largest = maximum(largest, load(outputs, window * blocks + block))
        store(best, block, largest)
