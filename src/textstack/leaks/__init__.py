"""Columns that are known only after the label."""
