"""Reads a codestream into its values, and the parameters with which to encode them again."""
