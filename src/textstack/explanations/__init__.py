"""Which spans of a text, and which columns, pushed a prediction."""

from textstack.explanations.explainer import Explainer, explain
from textstack.explanations.notebook import Explanations
from textstack.explanations.result import Explanation

__all__ = ["Explainer", "Explanation", "Explanations", "explain"]
