"""What to highlight in an explanation, and its HTML. Users' text stays text."""

import math
from collections.abc import Iterable, Iterator
from html import escape

from textstack.explanations.result import Explanation, Part

_NOTES_FOR_A_CLASS = {
    "exact": "Exact: the weights and the base add up to the log-odds of the class.",
    "occlusion": "Occlusion: a weight is the log-odds that the class loses without that part.",
}
_NOTES_FOR_A_NUMBER = {
    "exact": "Exact: the weights are in the label's units. With the base, they add up to the prediction.",
    "occlusion": "Occlusion: a weight is how much lower the prediction is without that part.",
}
_FAINT = 0.08
"""A span with less than this share of the strongest one's weight is not highlighted."""
_LEAST_SCALE = 0.2
"""In an explanation's `unit`. Where nothing weighs this much, nothing gets the full colour."""
LEAST_WEIGHT = 0.005
"""In that unit too. A smaller weight would be shown as about 0."""
_LEAST_OPACITY, _OPACITY_RANGE = 0.08, 0.62
"""The weakest highlight must still show, and the text must stay readable on the strongest."""
# Blue and orange, which colour-blind readers can tell apart.
FOR, AGAINST = (64, 150, 255), (255, 140, 30)
_STYLE = """<style>
.textstack-why{font:15px/1.6 system-ui,sans-serif;margin:0 0 1.6em;text-align:left}
.textstack-why p{margin:.3em 0}
.textstack-why table{border-collapse:collapse;width:100%;table-layout:fixed}
.textstack-why th,.textstack-why td{border-top:1px solid #8884;padding:.35em .5em;vertical-align:top;
text-align:start;overflow-wrap:anywhere;white-space:pre-wrap}
.textstack-why th{width:18%;font-weight:600}
.textstack-why td:last-child{width:5.5em;text-align:right;font-variant-numeric:tabular-nums}
.textstack-why mark{color:inherit;border-radius:3px}
.textstack-why mark.against{text-decoration:underline dotted}
.textstack-why small{opacity:.75}
</style>"""


def method_note(method: str, of_a_number: bool) -> str:
    return (_NOTES_FOR_A_NUMBER if of_a_number else _NOTES_FOR_A_CLASS)[method]


def fragment(explanations: Iterable[Explanation]) -> str:
    return _STYLE + "".join(map(_section, explanations))


def page(explanations: Iterable[Explanation]) -> Iterator[str]:
    """A whole document, a piece at a time."""
    yield (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>textstack explanations</title>'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'{_STYLE}<body style="max-width:56em;margin:2em auto;padding:0 1em">\n'
    )
    yield from map(_section, explanations)
    yield "</body></html>\n"


def _section(explanation: Explanation) -> str:
    scale, unit, rows = scale_of(explanation), explanation.unit, []
    for part in shown_parts(explanation):
        value = "".join(_mark(text, weight, scale, unit) for text, weight in stretches(part, scale))
        rows.append(
            f'<tr><th><bdi>{escape(part.column)}</bdi></th><td dir="auto">{value}</td>'
            f"<td>{signed(part.weight, unit)}</td></tr>"
        )
    if explanation.base is not None:
        rows.append(
            f"<tr><th><small>base</small></th><td></td><td>{signed(explanation.base, unit)}</td></tr>"
        )
    of, of_a_number = f"<b><bdi>{escape(explanation.of)}</bdi></b>", explanation.probability is None
    if of_a_number:
        what = f"{_mark('raises', 1, 1)} and {_mark('lowers', -1, 1)} {of}"
    else:
        what = f"speaks {_mark('for', 1, 1)} and {_mark('against', -1, 1)} {of} ({figures_of(explanation)})"
    return (
        f'<section class="textstack-why"><p>Row {explanation.row} is predicted as '
        f"<b><bdi>{escape(label_of(explanation))}</bdi></b>. What {what}:</p><table>{''.join(rows)}</table>"
        f"<p><small>{method_note(explanation.method, of_a_number)}</small></p></section>\n"
    )


def _mark(text: str, weight: float, scale: float, unit: float = 1) -> str:
    if not weight:
        return escape(text)
    side, (red, green, blue) = ("for", FOR) if weight > 0 else ("against", AGAINST)
    opacity = _LEAST_OPACITY + _OPACITY_RANGE * abs(weight) / scale
    colour = f"rgba({red},{green},{blue},{opacity:.2f})"
    title = signed(weight, unit / 10)
    return f'<mark class="{side}" title="{title}" style="background:{colour}">{escape(text)}</mark>'


def signed(weight: float, unit: float) -> str:
    """To a hundredth of the unit, or finer."""
    return f"{weight:+,.{max(0, 2 - math.floor(math.log10(unit)))}f}"


def shown_parts(explanation: Explanation) -> list[Part]:
    """Without the columns that are empty and weigh nothing."""
    return [
        part
        for part in explanation.columns
        if part.value not in ("", None) or abs(part.weight) >= LEAST_WEIGHT * explanation.unit
    ]


def stretches(part: Part, scale: float) -> Iterator[tuple[str, float]]:
    """The whole of a part's value, in order, with a weight of 0 where it is not highlighted."""
    if part.role == "overlap":
        yield "overlap", 0
        return
    if not isinstance(part.value, str):
        yield ("" if part.value is None else f"{part.value:.10g}"), 0
        return
    done = 0
    for span in part.spans:
        if abs(span.weight) >= _FAINT * scale:
            yield from ((part.value[done : span.start], 0), (span.text, span.weight))
            done = span.end
    yield part.value[done:], 0


def scale_of(explanation: Explanation) -> float:
    weights = (abs(span.weight) for part in explanation.columns for span in part.spans)
    return max([_LEAST_SCALE * explanation.unit, *weights])


def label_of(explanation: Explanation) -> str:
    if explanation.probability is None:
        return signed(explanation.score, explanation.unit).removeprefix("+")
    return ", ".join(explanation.given) or "no label"


def figures_of(explanation: Explanation) -> str:
    return f"probability {explanation.probability:.3f}, log-odds {explanation.score:+.2f}"
