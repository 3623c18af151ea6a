"""The sets of tasks by which a member says what it can learn."""

from textstack.tasks.binary import Binary
from textstack.tasks.multiclass import Multiclass
from textstack.tasks.multilabel import Multilabel
from textstack.tasks.ordinal import Ordinal
from textstack.tasks.protocol import Task
from textstack.tasks.regression import Regression

Kinds = tuple[type[Task], ...]

CLASSES: Kinds = (Binary, Multiclass, Multilabel, Ordinal)
"""Those with a log loss."""
EVERY_KIND: Kinds = (*CLASSES, Regression)
