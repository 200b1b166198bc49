"""Lossless methods for pictures that a program drew, enlarged or mislabelled.

A linear predictor cannot see their repeats. The modules here are what a decoder needs, and are
frozen by docs/format/groups.md; `encode` decides when they pay.
"""
