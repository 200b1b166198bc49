"""The transform encoder. Any of its choices may change without changing the format."""
