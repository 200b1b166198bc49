"""Trains and prunes models. Free to change: no decoder depends on it."""
