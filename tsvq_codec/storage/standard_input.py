"""Makes standard input a file that can be read at any offset."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tsvq_codec.errors import InputError
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.temporary import temporary


@contextmanager
def standard_input() -> Iterator[Source]:
    """Yields a private copy. If the input is a file, the copy has its time.

    It does not have its mode, since the folders above that file cannot be seen.
    """
    if sys.stdin is None:
        raise InputError("standard input is closed")
    with temporary() as copy:
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        source, status = Source.of(copy), os.fstat(sys.stdin.fileno())
        if stat.S_ISREG(status.st_mode):
            source = replace(source, mtime_ns=status.st_mtime_ns)
        yield source
