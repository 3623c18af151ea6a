"""One run, from a table and options to a model folder."""
