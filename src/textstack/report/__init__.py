"""`report.html`: one page, with nothing outside it, that says how far a model can be trusted."""

import html
import os
from dataclasses import dataclass

from textstack.base.atomic import atomic_file
from textstack.report.page import render

__all__ = ["Report", "render"]


@dataclass(frozen=True, repr=False)
class Report:
    """A rendered report. A notebook shows it."""

    html: str

    def __repr__(self) -> str:
        return '<textstack.Report: show it in a notebook, or call .save("report.html")>'

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="textstack report" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_file(path) as draft:
            draft.write_text(self.html, encoding="utf-8", errors="replace", newline="\n")
