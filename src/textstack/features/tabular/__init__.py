"""Named numbers about texts, pairs and other columns, for trees."""
