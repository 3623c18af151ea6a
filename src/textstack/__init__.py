"""Turn a labelled table of text, in any language, into a classifier or a regressor."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "Model",
    "TextClassifier",
    "TextRegressor",
    "TextstackError",
    "TextstackWarning",
    "explain",
    "load",
]

if TYPE_CHECKING:
    from textstack.base.errors import TextstackError, TextstackWarning
    from textstack.estimators.classifier import TextClassifier
    from textstack.estimators.regressor import TextRegressor
    from textstack.explanations import explain
    from textstack.model.model import Model, load

_HOMES = {
    "Model": "model.model",
    "load": "model.model",
    "TextClassifier": "estimators.classifier",
    "TextRegressor": "estimators.regressor",
    "TextstackError": "base.errors",
    "TextstackWarning": "base.errors",
    "explain": "explanations",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command starts quickly and `load` needs no scikit-learn."""
    if name not in _HOMES:
        raise AttributeError(f"module 'textstack' has no attribute {name!r}")
    return getattr(import_module(f"textstack.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
