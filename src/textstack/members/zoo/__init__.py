"""scikit-learn's classifiers as members."""
