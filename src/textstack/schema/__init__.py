"""A table in memory: each column's role, and how its values are spelt."""
