"""From a table and options to a model: folds, the plan, the stack and its score."""
