"""Read and write tables, and shape predictions like a contest's submission."""
