"""The combiners, and the choice among them."""
