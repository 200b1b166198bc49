"""Trains transform models."""
