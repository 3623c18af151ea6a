"""Which spans of a text, and which columns, pushed a prediction."""

from textstack.insight.explain.explainer import Explainer, Explanations, explain
from textstack.insight.explain.result import Explanation

__all__ = ["Explainer", "Explanation", "Explanations", "explain"]
