"""The transform codec: a lapped transform, and trellis-coded quantization of its coefficients.

The modules here are what a decoder needs, and what they compute is frozen by
docs/format/transform.md. Those in `encode` and `train` are free to change.
"""
