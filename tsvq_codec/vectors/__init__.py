"""Turns images into vectors and back."""
