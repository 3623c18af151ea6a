"""Which rows train and which validate: splits, folds, repeated texts and the classes that they cover."""
