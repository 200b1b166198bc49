"""The exact encoder. Unlike the modules above it, it may change without changing the format."""
