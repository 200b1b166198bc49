"""Turns paths into bytes and back."""
