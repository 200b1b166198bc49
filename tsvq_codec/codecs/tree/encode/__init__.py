"""Chooses the paths of a group. Free to change: no decoder depends on it."""
