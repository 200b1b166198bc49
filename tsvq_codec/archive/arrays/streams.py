"""The old home of these names, until their users have moved."""

from tsvq_codec.archive.arrays import decode_slices as decode_slices
from tsvq_codec.archive.arrays import encode_slices as encode_slices
