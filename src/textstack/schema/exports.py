"""The records that Label Studio, Prodigy and spaCy export, as plain rows with a text and a label."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

Record = Mapping[Any, Any]
ANNOTATIONS = "annotations"
"""The column with the answer to a Label Studio task. `annotations.NAME` has that to the question NAME."""
ASKED_LABEL = "asked_label"
"""The column with the label that a Prodigy task put up to be accepted or rejected."""

_TASK_KEYS = {"id", "data", "meta", "predictions", ANNOTATIONS}
_ANSWER_KEYS = ("choices", "taxonomy", "rating", "number")
_VERDICTS = ("accept", "reject", "ignore")
_PRODIGY_DISPLAY = {"options", "config", "spans", "tokens", "html", "score", "priority", "flagged"}
_SPACY_PARSE = {"tokens", "ents", "sents", "spans", "entities"}


def plain_rows(records: list[Record], notes: Counter[str]) -> list[Record]:
    """`records` as they are, unless they are a tool's. `notes` counts the rows that need a remark."""
    keys = set().union(*records)
    if "data" in keys and _are_tasks(records, keys):
        return _label_studio(records, notes)
    if {"id", "annotation_id", "annotator"} <= keys:
        return _label_studio_min(records, notes)
    if "answer" in keys and _are_verdicts(records, keys):
        return _prodigy(records, notes)
    if "paragraphs" in keys and all(_is_spacy_document(record) for record in records):
        return [_spacy_paragraph(paragraph) for record in records for paragraph in record["paragraphs"]]
    if {"text", "cats"} <= keys:
        return [_except(record, _SPACY_PARSE) for record in records]
    return records


def as_choices(lists: list[list[Any] | None]) -> list[Any]:
    """Each row's list of choices, or its one choice if no row has more."""
    if any(choices and len(choices) > 1 for choices in lists):
        return lists
    return [choices[0] if choices else None for choices in lists]


def _objects(value: Any) -> list[Record]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []


def _except(record: Record, keys: set[str]) -> dict[Any, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def _commonest(answers: list[Any]) -> Any:
    """Of equally common answers, the last."""
    return max(reversed(answers), key=answers.count)


def _note_disagreement(notes: Counter[str]) -> None:
    notes["Tasks whose annotators disagree, given the commonest answer or else the last"] += 1


def _are_tasks(records: list[Record], keys: set[Any]) -> bool:
    if not all(isinstance(record.get("data"), Mapping) for record in records):
        return False
    annotations = [each for record in records for each in _annotations(record)]
    if annotations:
        return any("result" in annotation for annotation in annotations)
    unannotated = not any(record.get(ANNOTATIONS) for record in records)
    return unannotated and (ANNOTATIONS in keys or keys <= _TASK_KEYS)


def _annotations(task: Record) -> list[Record]:
    # Before version 1.0, Label Studio called them completions.
    return _objects(task.get(ANNOTATIONS) or task.get("completions"))


def _label_studio(tasks: list[Record], notes: Counter[str]) -> list[Record]:
    kinds: dict[str, str] = {}
    answered = [[_answers(annotation, kinds) for annotation in _counted(task)] for task in tasks]
    for answers in answered:
        if not answers:
            notes["Tasks that are cancelled or not annotated, and so have no label"] += 1
        elif any(answer != answers[0] for answer in answers):
            _note_disagreement(notes)
    columns = {
        f"{ANNOTATIONS}.{question}": as_choices(
            [
                _commonest([each.get(question, []) for each in answers]) if answers else None
                for answers in answered
            ]
        )
        for question in kinds
    }
    main = [question for question, kind in kinds.items() if kind == "choices"] or list(kinds)
    if len(main) == 1:
        columns = {ANNOTATIONS: columns[f"{ANNOTATIONS}.{main[0]}"]} | columns
    return [
        {key: task[key] for key in ("id", "meta") if task.get(key) not in (None, {})}
        | dict(task["data"])
        | {name: cells[row] for name, cells in columns.items()}
        for row, task in enumerate(tasks)
    ]


def _counted(task: Record) -> list[Record]:
    """The annotations that have a say."""
    done = [each for each in _annotations(task) if not (each.get("was_cancelled") or each.get("skipped"))]
    return [each for each in done if each.get("ground_truth")] or done


def _answers(annotation: Record, kinds: dict[str, str]) -> dict[str, list[Any]]:
    """By question, what was chosen. Each question's kind is added to `kinds`."""
    answers = {}
    for result in _objects(annotation.get("result")):
        value, question = result.get("value"), str(result.get("from_name", "choice"))
        # An answer with a start is about one span of the text.
        if isinstance(value, Mapping) and "start" not in value and (kind := _kind(value)):
            kinds[question], answers[question] = kind, _chosen(value[kind])
    return answers


def _kind(value: Record) -> str | None:
    return next((key for key in _ANSWER_KEYS if key in value), None)


def _chosen(answer: Any) -> list[Any]:
    """A taxonomy's choice is a path, which is joined with slashes."""
    choices = answer if isinstance(answer, list) else [answer]
    return sorted(("/".join(map(str, c)) if isinstance(c, list) else c for c in choices), key=str)


def _label_studio_min(records: list[Record], notes: Counter[str]) -> list[Record]:
    """JSON-MIN has a record for each annotation, with each answer under its question's name."""
    tasks: dict[str, list[Record]] = {}
    for number, record in enumerate(records):
        tasks.setdefault(str(record.get("id", f"row {number}")), []).append(record)
    bookkeeping = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
    rows: list[Record] = []
    for annotations in tasks.values():
        votes: dict[Any, list[Any]] = {}
        for annotation in annotations:
            for key, value in _except(annotation, bookkeeping).items():
                votes.setdefault(key, []).append(_min_answer(value))
        if any(vote != each[0] for each in votes.values() for vote in each):
            _note_disagreement(notes)
        rows.append({**annotations[-1], **{key: _commonest(each) for key, each in votes.items()}})
    return rows


def _min_answer(value: Any) -> Any:
    """One choice is written bare, several as `{"choices": [...]}`, and a rating as `[{"rating": 4}]`."""
    inner = value[0] if isinstance(value, list) and len(value) == 1 else value
    if not (isinstance(inner, Mapping) and len(inner) == 1 and (kind := _kind(inner))):
        return value
    return as_choices([_chosen(inner[kind])])[0]


def _are_verdicts(records: list[Record], keys: set[Any]) -> bool:
    marked = keys & {"_input_hash", "_task_hash", "accept", "label"}
    answers = [record["answer"] for record in records if record.get("answer") is not None]
    return bool(marked and answers) and all(answer in _VERDICTS for answer in answers)


def _prodigy(tasks: list[Record], notes: Counter[str]) -> list[Record]:
    rows = [_except(task, _PRODIGY_DISPLAY) for task in tasks]
    for row in rows:
        verdict = row.get("answer")
        if "label" in row and "accept" not in row:
            row[ASKED_LABEL] = row["label"]
        if verdict == "ignore":
            row["answer"] = None
            notes["Tasks that were ignored, and so have no label"] += 1
        elif verdict == "reject" and ASKED_LABEL in row:
            notes['Tasks whose "label" was rejected, which only --label answer learns from'] += 1
        elif verdict == "reject" and "accept" in row:
            notes["Tasks that were rejected, and so have no label"] += 1
        if verdict != "accept":
            row |= {key: None for key in ("label", "accept") if key in row}
    if any("accept" in row for row in rows):
        lists = [None if row.get("accept") is None else _chosen(row["accept"]) for row in rows]
        # Where several may be ticked, ticking none is an answer, which only a list can hold.
        keeps_lists = [] in lists and any(map(_allows_several, tasks))
        for row, choices in zip(rows, lists if keeps_lists else as_choices(lists), strict=True):
            row["accept"] = choices
    return list(rows)


def _allows_several(task: Record) -> bool:
    config = task.get("config")
    return isinstance(config, Mapping) and config.get("choice_style") == "multiple"


def _is_spacy_document(record: Record) -> bool:
    paragraphs = record.get("paragraphs")
    return isinstance(paragraphs, list) and all(
        isinstance(paragraph, Mapping) and "raw" in paragraph for paragraph in paragraphs
    )


def _spacy_paragraph(paragraph: Record) -> Record:
    """From the training format of spaCy 2."""
    cats = {cat.get("label"): cat.get("value") for cat in _objects(paragraph.get("cats"))}
    return {"text": paragraph["raw"], "cats": cats or None}
