"""Explanations that a notebook shows highlighted."""

from textstack.explanations.render import fragment, page
from textstack.explanations.result import Explanation


class ShownExplanation(Explanation):
    def _repr_html_(self) -> str:
        return fragment([self])


class Explanations(list[Explanation]):
    """One for each row. A notebook shows them highlighted."""

    def to_html(self) -> str:
        """A whole page that works offline."""
        return "".join(page(self))

    def _repr_html_(self) -> str:
        return fragment(self)
