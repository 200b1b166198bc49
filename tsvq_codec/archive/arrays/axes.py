"""The old home of these names, until their users have moved."""

from tsvq_codec.archive.array_records import Axes as Axes
