"""The further header rows that survey tools write under the column names."""

import re
from collections.abc import Sequence

Row = Sequence[str | None]
_IMPORT_ID = re.compile(r"""\s*\{\s*["']ImportId["']\s*:""")
_QUALTRICS_TITLES = {("ResponseId", "Response ID"), ("StartDate", "Start Date"), ("EndDate", "End Date")}
_ANSWER_KINDS = ("Response", "Open-Ended Response")


def further_headers(rows: Sequence[Row]) -> int:
    """How many rows under `rows[0]`, the column names, are headers too. Only a tool's own marks count."""
    below = [(number, row) for number, row in enumerate(rows) if "".join(filter(None, row)).strip()][1:3]
    for number, row in below:
        marked = [bool(_IMPORT_ID.match(cell)) for cell in row if cell]
        # Columns that were added after the export may have something else there.
        if sum(marked) * 2 > len(marked):
            return number
    # A Qualtrics workbook has the questions, but no row of import ids.
    if below and _QUALTRICS_TITLES.intersection(zip(rows[0], below[0][1], strict=False)):
        return below[0][0]
    return int(is_surveymonkey(rows))


def is_surveymonkey(rows: Sequence[Row]) -> bool:
    """Whether the second row is no respondent's, and gives the kinds of answer."""
    if len(rows) < 2 or not rows[0] or not rows[1]:
        return False
    has_ids = (rows[0][0] or "").replace(" ", "") == "RespondentID"
    return has_ids and not rows[1][0] and any(cell in _ANSWER_KINDS for cell in rows[1])


def column_names(rows: Sequence[Row]) -> list[str]:
    """SurveyMonkey names a question once, over the first of its columns, and each option beneath."""
    names = [(cell or "").strip() for cell in rows[0]]
    if is_surveymonkey(rows):
        question = ""
        for position, (name, option) in enumerate(zip(names, rows[1], strict=False)):
            question = name or question
            if option and option not in _ANSWER_KINDS:
                names[position] = f"{question} - {option.strip()}"
    return names
