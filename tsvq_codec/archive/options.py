"""Moved to `tsvq_codec.options`."""

from tsvq_codec.options import EncodeOptions as EncodeOptions
