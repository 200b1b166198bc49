"""The old home of these names, until their users have moved."""

from tsvq_codec.archive.write.plan import distinct_files as distinct_files
