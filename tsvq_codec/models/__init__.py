"""The model file, and the built-in models."""
