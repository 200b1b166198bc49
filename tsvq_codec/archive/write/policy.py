"""The old home of these names, until their users have moved."""

from tsvq_codec.archive.write.plan import CodingPolicy as CodingPolicy
from tsvq_codec.archive.write.plan import choose_policy as choose_policy
