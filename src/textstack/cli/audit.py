"""`textstack audit`"""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from textstack.cli import shared
from textstack.cli.shared import option

# The summary should fit a screen. The files and `--json` hold more.
_SHOWN_LABELS = 10
_SHOWN_CONFLICTS = 5
_LABEL_WIDTH, _CONFLICT_WIDTH, _TEXT_WIDTH = 30, 40, 60


def audit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table, in any format that train reads.")],
    label: shared.Label = None,
    test: Annotated[str | None, option("FILE", "Also look for overlap with this table, and drift.")] = None,
    out: Annotated[
        Path | None, option("FILE", "The labels to check, ranked. Default: a new CSV file.")
    ] = None,
    duplicates: Annotated[Path | None, option("FILE", "Also list every repeated or similar row.")] = None,
    as_json: shared.AsJson = False,
    task: shared.Kind = None,
    label_separator: shared.LabelSeparator = None,
    empty: shared.Empty = None,
    text: shared.Text = None,
    category: shared.Category = None,
    number: shared.Number = None,
    date: shared.Date = None,
    ignore: shared.Ignore = None,
    use: shared.Use = None,
    id: Annotated[str | None, option("COL", "The id to write beside each label to check.")] = None,
    folds: shared.Folds = None,
    group: shared.Group = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    no_quotes: shared.NoQuotes = False,
    sheet: shared.Sheet = None,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
) -> None:
    """Find wrong labels, duplicates, leaks and drift in a labelled table."""
    given = {
        name: value for name, value in dict(locals()).items() if name not in ("out", "duplicates", "as_json")
    }
    from textstack.audit import findings, listing
    from textstack.base.options import Options
    from textstack.base.workers import Workers
    from textstack.cli.display import Display, print_json, printable
    from textstack.kernels.compile import compile_notice

    options, display = Options.of(given), Display()
    _check_outputs({"--out": out, "--duplicates": duplicates}, data, test)
    with compile_notice(display):
        found = findings.audit(options, display, Workers(threads))
    out = out or _new_file(duplicates)
    listing.write_label_issues(found, out)
    if duplicates:
        listing.write_copies(found, duplicates)
    files = {"labels": str(out), "duplicates": duplicates and str(duplicates)}
    summary = {**listing.summary(found), "files": files, "warnings": display.warnings}
    if as_json:
        print_json(summary)
    else:
        sections = [*_labels(summary), *_repeats(summary), *_columns(summary), *_test(summary["test"])]
        print(printable("\n" + "\n\n".join(sections)))


def _check_outputs(outputs: dict[str, Path | None], *inputs: str | None) -> None:
    from textstack.base.atomic import check_not_input
    from textstack.base.errors import TextstackError

    named = {name: path for name, path in outputs.items() if path}
    if len({path.resolve() for path in named.values()}) < len(named):
        raise TextstackError("--out and --duplicates name the same file. Give each its own.")
    for name, path in named.items():
        if str(path) == "-":
            raise TextstackError("Standard output holds the summary. Give the name of a file to write.")
        check_not_input(path, name, *inputs)


def _new_file(taken: Path | None) -> Path:
    """An earlier list may hold someone's corrections."""
    for number in count(1):
        path = Path("textstack-audit.csv" if number == 1 else f"textstack-audit-{number}.csv")
        if not path.exists() and (taken is None or path.resolve() != taken.resolve()):
            break
    return path


def _words(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    return f"{value:.7g}" if isinstance(value, float) else " ".join(str(value).split())


def _short(value: Any, most: int) -> str:
    text = _words(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def _section(heading: str, lines: list[str]) -> str:
    return "\n  ".join([heading, *lines]) if lines else f"{heading} none."


def _labels(summary: dict[str, Any]) -> list[str]:
    from textstack.audit.spelling import Misspelling
    from textstack.cli.display import table_lines

    wrong, score = summary["wrong_labels"], summary["cv_score"]
    scored = "no score" if score is None else f"{summary['metric']} {score:.3f}"
    if summary["beats_guessing"] is False:
        scored += ", no better than guessing"
    lines = [
        f"Wrong labels: {wrong['likely']:,} of {summary['rows']:,} are likely wrong. The model "
        f"({scored}) prefers another label for {wrong['doubted']:,}, "
        f"ranked in {summary['files']['labels']}"
    ]
    rows = []
    for issue in wrong["first"][:_SHOWN_LABELS]:
        label, suggested = _short(issue["label"], _LABEL_WIDTH), _short(issue["suggested"], _LABEL_WIDTH)
        rows.append([issue["row"], label, suggested, issue["p_label"], _short(issue["text"], _TEXT_WIDTH)])
    if rows:
        lines.append(table_lines(["row", "label", "suggested", "p_label", "text"], rows))
    misspelt = [Misspelling(**each).message for each in summary["misspellings"]]
    return ["\n".join(lines), _section("Misspelt labels:", misspelt)]


def _repeats(summary: dict[str, Any]) -> list[str]:
    from textstack.cli.display import table_lines

    conflicts, copies, listed = summary["conflicts"], summary["duplicates"], summary["files"]["duplicates"]
    contradictions = "Identical texts with different labels: none."
    if conflicts["texts"]:
        header, shown = ["rows", "labels", "text"], conflicts["first"][:_SHOWN_CONFLICTS]
        rows = [[_short(conflict[key], _CONFLICT_WIDTH) for key in header] for conflict in shown]
        contradictions = (
            f"Identical texts with different labels: {conflicts['texts']:,}, in {conflicts['rows']:,} rows.\n"
            + table_lines(header, rows)
        )
    duplicates = "Duplicates and near-duplicates: none."
    if copies["first"]:
        duplicates = (
            f"Duplicates: {copies['identical']:,} rows repeat an earlier row's text.\n"
            f"Near-duplicates: {copies['near']:,} more nearly do, {copies['near_with_other_label']:,} "
            "of them with another label. "
            + (f"All are in {listed}" if listed else "--duplicates FILE lists all.")
        )
    return [contradictions, duplicates]


def _columns(summary: dict[str, Any]) -> list[str]:
    from textstack.leaks.evidence import quoted

    used: dict[str, list[str]] = {leak["finding"]: [] for leak in summary["giveaways"]}
    for leak in summary["giveaways"]:
        if leak["used"]:
            used[leak["finding"]].append(leak["column"])
    lines = [
        f"{finding}. " + (f"Used, as you asked: {quoted(names)}." if names else "Left out.")
        for finding, names in used.items()
    ]
    return [_section("Columns that give the label away:", lines)]


def _test(test: dict[str, Any] | None) -> list[str]:
    from textstack.base.errors import listed

    if test is None:
        return []
    overlap, drift = test["overlap"], test["drift"]
    lines = [f'In "{shift["column"]}", {shift["detail"]}.' for shift in drift["shifts"]]
    if unseen := [f'"{name}" ({rows:,})' for name, rows in drift["unseen_labels"].items()]:
        lines.append(f"Labels that training lacks: {listed(unseen, _SHOWN_LABELS)}.")
    heading = "Drift of the test file:" if lines else "Drift of the test file: no column differs clearly."
    if drift["auc"] is not None:
        lines.append(
            f"A model tells test texts from training texts with AUC {drift['auc']:.2f} (0.5 is chance)."
        )
    return [
        f"Overlap: {overlap['identical']:,} of {test['rows']:,} test rows have the text of a training row, "
        f"and {overlap['near']:,} more nearly do.",
        "\n  ".join([heading, *lines]),
    ]
