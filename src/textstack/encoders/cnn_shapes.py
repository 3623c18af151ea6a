"""The shapes of a TextCNN's trained weights, which loading checks without torch."""

WINDOWS = (1, 2, 3, 4)
"""The numbers of tokens that a filter spans. Each adds weights and time in proportion to its length."""


def weight_shapes(
    tuned: int, axes: int, columns: int, filters: int, width: int
) -> dict[str, tuple[int, ...]]:
    """By the names that `runtime.textcnn.Convolutions` gives its parameters."""
    shapes: dict[str, tuple[int, ...]] = {"shifts.weight": (tuned + 1, axes)}
    responses = filters * sum(WINDOWS)
    for column in range(columns):
        shapes[f"filters.{column}.weight"] = (responses, axes + 1)
        shapes[f"filters.{column}.bias"] = (responses,)
    return shapes | {"head.weight": (width, columns * len(WINDOWS) * filters), "head.bias": (width,)}
