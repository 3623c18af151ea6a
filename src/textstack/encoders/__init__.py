"""Pretrained encoders: finding, storing, caching and running them. Only `pytorch` imports torch."""
