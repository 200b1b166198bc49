"""Grows, prunes and searches trees. It knows vectors, and nothing of images."""
