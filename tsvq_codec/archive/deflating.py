"""Deflates again the content of a file that was gzipped."""

import zlib
from collections.abc import Iterable, Iterator

from tsvq_codec.wire import Bytes

_LEVEL = 1  # as nibabel writes; the archive is where size counts
_GZIP_WRAPPER = 16 + zlib.MAX_WBITS


def gzipped(parts: Iterable[Bytes]) -> Iterator[bytes]:
    """The result does not depend on where the content is cut into parts."""
    deflater = zlib.compressobj(_LEVEL, wbits=_GZIP_WRAPPER)
    yield from map(deflater.compress, parts)
    yield deflater.flush()
