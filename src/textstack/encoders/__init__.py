"""Pretrained encoders: finding, storing, caching and running them. Only `runtime` imports torch."""
