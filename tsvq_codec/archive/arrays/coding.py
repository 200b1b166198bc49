"""The old home of these names, until their users have moved."""

from tsvq_codec.archive.arrays import PaddingLike as PaddingLike
from tsvq_codec.archive.arrays import decode as decode
from tsvq_codec.archive.arrays import encode as encode
from tsvq_codec.archive.arrays import padding_range as padding_range
from tsvq_codec.archive.arrays import preview as preview
from tsvq_codec.archive.arrays import split_stack as split_stack
