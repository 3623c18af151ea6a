"""Hashed n-grams and other keys, and the TF-IDF matrices made from them."""
