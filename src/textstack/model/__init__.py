"""The trained model: predict, save, load."""
