"""`textstack evaluate`"""

from textstack.cli import shared


def evaluate(
    model: shared.ModelFolder,
    data: shared.Data,
    as_json: shared.AsJson = False,
    label: shared.Label = None,
    empty: shared.Empty = None,
    member: shared.MemberName = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    no_quotes: shared.NoQuotes = False,
    sheet: shared.Sheet = None,
) -> None:
    """Score a model on a labelled table."""
    from textstack.cli.display import Display, class_table, print_json, table_lines
    from textstack.io.options import ReadOptions
    from textstack.io.read import read_table
    from textstack.kernels.compile import compile_notice
    from textstack.model.model import load
    from textstack.tasks.label_columns import label_for, label_names

    display, loaded = Display(), load(model)
    reading = ReadOptions.from_flags(no_header, encoding, separator, no_quotes, sheet)
    frame = read_table(
        data, reading, [*(label or label_names(loaded.task)), *loaded.schema.features], display
    )
    labels = label_for(loaded.task, frame, label or (), data)
    with compile_notice(display):
        result = loaded.evaluate_table(frame, labels, member, display, data, empty)
    if as_json:
        print_json(result)
        return
    if result["classes"]:
        print(class_table(result["classes"]), end="\n\n")
    print(table_lines(["metric", "score"], list(result["scores"].items())), end="\n\n")
    score, expected = _figure(result["score"]), _figure(loaded.facts["cv_score"])
    print(f"{result['metric']} on {result['rows']:,} rows: {score} (cross-validated: {expected})")
    if result["seen_in_training"]:
        new = result["new_rows"]
        others = f" On the other {new['rows']:,}: {_figure(new['score'])}" if new["rows"] else ""
        print(f"The model was trained on {result['seen_in_training']:,} of these rows.{others}")


def _figure(score: float | None) -> str:
    return "undefined" if score is None else f"{score:.4f}"
