"""One training run from end to end: a table and options in, a model and its folder out."""
