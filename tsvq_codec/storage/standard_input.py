"""Makes a named input, standard input included, a file that can be read at any offset."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.storage.source import Source, StrPath, why_not_plain
from tsvq_codec.storage.temporary import temporary


@contextmanager
def as_source(path: StrPath, follow_links: bool) -> Iterator[Source]:
    if os.fspath(path) != "-":
        status = os.stat(path, follow_symlinks=follow_links)  # noqa: PTH116
        if reason := why_not_plain(status.st_mode):
            raise InputError(reason)
        yield Source.of(Path(path), status=status)
        return
    with temporary() as copy:
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        source, status = Source.of(copy), os.fstat(sys.stdin.fileno())
        if stat.S_ISREG(status.st_mode):
            origin = Source.of(copy, status=status)
            source = replace(source, mode=origin.mode, owner=origin.owner, mtime_ns=origin.mtime_ns)
        yield source
