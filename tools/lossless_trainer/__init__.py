"""Trains the built-in lossless models. It may change without changing the format."""
