"""Turn a labelled table of text into a classifier."""
