"""The old home of these names, until their users have moved."""

from tsvq_codec.archive.archive import SUFFIX as SUFFIX
from tsvq_codec.archive.archive import open_archive as open_archive
