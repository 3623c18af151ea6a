"""LightGBM members, and forests as plain arrays."""
