"""Columns that a labelling or survey tool adds for its own use. New rows will not have them."""

import re
from collections.abc import Collection

from textstack.schema.exports import ANNOTATIONS, ASKED_LABEL

_ANY_TOOL = re.compile(r"(?:meta|metadata)\..+|_(?:\w+_)?(?:hash|id|timestamp)", re.IGNORECASE)
_TOOLS = {
    "Label Studio": (
        {"annotation_id", "annotator"},
        {"created_at", "updated_at", "lead_time", "agreement"},
    ),
    "Qualtrics": (
        {"ResponseId"},
        {"StartDate", "EndDate", "RecordedDate", "Status", "IPAddress", "Progress", "Finished"}
        | {"Duration (in seconds)", "RecipientLastName", "RecipientFirstName", "RecipientEmail"}
        | {"ExternalReference", "LocationLatitude", "LocationLongitude", "DistributionChannel"}
        | {"UserLanguage"},
    ),
    "SurveyMonkey": (
        {"Respondent ID", "Collector ID"},
        {"Start Date", "End Date", "IP Address", "Email Address", "First Name", "Last Name"},
    ),
}
"""For each tool, the columns that show a table to be its export, and the others that it adds."""


def bookkeeping(names: Collection[str], label: str) -> dict[str, str]:
    """Which of the columns beside `label` are no features by default, each with the reason."""
    reasons = {name: "a tool's bookkeeping" for name in names if _ANY_TOOL.fullmatch(name)}
    for tool, (marks, others) in _TOOLS.items():
        if marks.issubset(names):
            reasons |= dict.fromkeys(marks | others, f"{tool}'s bookkeeping")
    if label.split(".")[0] == ANNOTATIONS:
        reasons |= {name: "an annotation" for name in names if name.split(".")[0] == ANNOTATIONS}
    if ASKED_LABEL in names:
        # An answer depends on what was asked. The label is what was asked, once it is accepted.
        reasons["label" if label == "answer" else ASKED_LABEL] = "part of the label"
    # A number after the dot is a survey's next question or pandas' repeated name, and not a key.
    parts = [name for name in names if re.match(rf"{re.escape(label)}\.\D", name)]
    return dict.fromkeys(parts, "part of the label") | reasons
