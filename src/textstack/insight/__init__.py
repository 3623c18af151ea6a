"""Report, explanations, audit and the table of runs."""
