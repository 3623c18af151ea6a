"""`textstack evaluate`"""

from textstack.cli import shared


def evaluate(
    model: shared.ModelFolder,
    data: shared.Data,
    as_json: shared.AsJson = False,
    label: shared.Label = None,
    member: shared.MemberName = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    no_quotes: shared.NoQuotes = False,
    sheet: shared.Sheet = None,
) -> None:
    """Score a model on a labelled table."""
    from textstack.base.errors import listed
    from textstack.cli.display import Display, class_table, print_json, table_lines
    from textstack.io.options import ReadOptions
    from textstack.io.read import read_table
    from textstack.kernels.compile import compile_notice
    from textstack.model.model import load
    from textstack.schema.frames import find_column

    display, loaded = Display(), load(model)
    name = label or loaded.task.label
    reading = ReadOptions.from_flags(no_header, encoding, separator, no_quotes, sheet)
    frame = read_table(data, reading, [name, *loaded.schema.features], display)
    labels = frame.get_column(find_column(name, frame.columns, data))
    with compile_notice(display):
        result = loaded.evaluate_prepared(loaded.prepare(frame, data, display), labels, member)
    if result["unlabelled"]:
        display.warn(f"{result['unlabelled']:,} rows have no label, and are not scored.")
    if result["unseen"]:
        unseen = listed((f'"{name}" ({rows:,})' for name, rows in result["unseen"].items()), 10)
        display.warn(f"The model has never seen these classes, so it cannot predict them: {unseen}.")
    if as_json:
        print_json({**result, "warnings": display.warnings})
        return
    print(class_table(result["classes"]), end="\n\n")
    print(table_lines(["metric", "score"], list(result["scores"].items())), end="\n\n")
    score = "undefined" if result["score"] is None else f"{result['score']:.4f}"
    expected = loaded.facts["cv_score"]
    print(f"{result['metric']} on {result['rows']:,} rows: {score} (cross-validated: {expected:.4f})")
