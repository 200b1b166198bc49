"""Lossless and bounded-error coding: prediction, then one rANS symbol a pixel."""
