"""The old place of `Writers`."""

from tsvq_codec.storage.removal import Writers as Writers
