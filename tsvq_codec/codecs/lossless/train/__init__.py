"""Trains the exact models. Unlike a decoder, it may change without changing the format."""
