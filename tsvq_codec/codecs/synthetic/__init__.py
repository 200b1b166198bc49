"""Lossless methods for pixels that a program drew, coloured, enlarged, mislabelled or computed.

A linear predictor of 16-bit values does not suit them as they are. The modules here are what a
decoder needs, and are frozen by docs/format/groups.md; `encode` decides when they pay.
"""
