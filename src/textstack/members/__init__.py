"""Models behind one protocol: given features and folds, out-of-fold scores and a scorer."""
