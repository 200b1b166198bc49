"""Bounds the memory of all the archives that are restored or verified side by side."""

from contextlib import AbstractContextManager, nullcontext

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.unpacker import decoding_bytes
from tsvq_codec.codecs.memory import MemoryBudget
from tsvq_codec.threads import thread_count

_budget = MemoryBudget()


def memory_to_decode(archive: Archive, threads: int | None) -> AbstractContextManager[None]:
    """Wait until a whole archive fits beside the others, judged by its largest record.

    The decoder's own budget ends with each group, whose pixels are then still held until they have
    been hashed and written.
    """
    if archive.is_array or not archive.catalogue.data:
        return nullcontext()
    records = archive.catalogue.data
    largest = max(records, key=lambda data: data.record.body_bytes)
    return _budget.reserved(decoding_bytes(largest) * min(len(records), thread_count(threads)))
