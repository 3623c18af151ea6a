"""Vectors from pretrained encoders and word tables."""
