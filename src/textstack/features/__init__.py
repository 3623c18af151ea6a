"""What can be computed without labels, once."""
