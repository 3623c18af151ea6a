"""An explanation in a terminal. Users' text stays text."""

import re

from rich.text import Text

from textstack.explanations.render import (
    AGAINST,
    FOR,
    LEAST_WEIGHT,
    figures_of,
    label_of,
    scale_of,
    shown_parts,
    signed,
    stretches,
)
from textstack.explanations.result import Explanation

# Escapes, and the overrides and isolates that would turn round the rest of a line.
_OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LEAST_STRENGTH = 0.25
"""The weakest highlight has this much of the full colour, so that it still shows."""
_LONGEST_SPAN = 40
"""Characters of a span in the lists, which should stay about a line long."""


def terminal(explanation: Explanation, top: int = 5) -> Text:
    """The lists of spans say what the colours do, for output that has none."""
    scale, unit, out = scale_of(explanation), explanation.unit, Text()
    of_a_number = explanation.probability is None
    out.append(f"Row {explanation.row}: ").append(_line(label_of(explanation)), "bold")
    figures = "weights are in its units" if of_a_number else figures_of(explanation)
    out.append(f'\nExplaining "{_line(explanation.of)}": {figures}\n')
    for part in shown_parts(explanation):
        out.append(f"{signed(part.weight, unit):>8}  {_line(part.column)}: ")
        for text, weight in stretches(part, scale):
            out.append(_line(text), _shade(weight / scale))
        out.append("\n")
    if explanation.base is not None:
        out.append(f"{signed(explanation.base, unit):>8}  base\n")
    titles, least = ("Raises", "Lowers") if of_a_number else ("For", "Against"), LEAST_WEIGHT * unit
    for title, against in zip(titles, (False, True), strict=True):
        spans = [span for _, span in explanation.strongest(top, against) if abs(span.weight) >= least]
        if spans:
            listing = ", ".join(f'"{_line(_short(span.text))}" {signed(span.weight, unit)}' for span in spans)
            out.append(title, _shade(-1 if against else 1)).append(f": {listing}\n")
    return out


def _shade(share: float) -> str:
    if not share:
        return ""
    strength = _LEAST_STRENGTH + (1 - _LEAST_STRENGTH) * abs(share)
    red, green, blue = (round(255 + (full - 255) * strength) for full in (FOR if share > 0 else AGAINST))
    style = f"black on rgb({red},{green},{blue})"
    return style if share > 0 else f"{style} underline"


def _line(text: str) -> str:
    return _OBEYED.sub("\ufffd", re.sub(r"\r\n|[\t\r\n]", " ", text))


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_SPAN else text[: _LONGEST_SPAN - 1] + "…"
