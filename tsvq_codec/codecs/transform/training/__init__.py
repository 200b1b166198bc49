"""Learns each part of a transform model."""
