"""One file for each kind of target. `protocol` says what a task does."""
