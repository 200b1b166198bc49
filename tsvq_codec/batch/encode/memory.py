"""Bounds the memory of all the inputs that run side by side, however many threads there are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.memory import BUDGET_BYTES, MemoryBudget, working_bytes
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.formats.identify import FileInfo

# A stored file is read, compressed, and decoded again, in pieces of a bounded size.
_BYTES_A_STORED_BYTE, _MOST_STORED_BYTES_AT_ONCE = 4, 1 << 24


_budget = MemoryBudget()


@contextmanager
def memory_for(job_bytes: int, total_bytes: int, threads: int, all_threads: int) -> Iterator[int]:
    """Wait until one input fits beside the others, and yield the number of threads for it.

    Parameters
    ----------
    job_bytes, total_bytes : int
        The memory that its largest job takes, and that all of them would take at once.
    threads, all_threads : int
        Its share of the threads, and the whole batch's. Where memory lets fewer inputs run than
        there are threads, each gets more than its share.
    """
    is_scarce = job_bytes * all_threads > BUDGET_BYTES
    size = min(BUDGET_BYTES, total_bytes if is_scarce else min(total_bytes, job_bytes * threads))
    if is_scarce:
        threads = max(threads, all_threads // (BUDGET_BYTES // max(size, 1)))
    with _budget.reserved(size):
        yield threads


def encoding_bytes(files: Sequence[FileInfo], settings: Settings) -> tuple[int, int]:
    """The `job_bytes` and `total_bytes` of encoding these files."""
    frames: Counter[tuple[int, int, int]] = Counter()
    stored_bytes = 0
    for file in files:
        if file.image:
            frames[file.image.shape[1:]] += file.image.shape[0]
        else:
            stored_bytes += file.source.size
    largest = _BYTES_A_STORED_BYTE * min(stored_bytes, _MOST_STORED_BYTES_AT_ONCE)
    total = _BYTES_A_STORED_BYTE * stored_bytes
    for frame, count in frames.items():
        lengths = group_lengths((count, *frame), settings.group)
        group_bytes = working_bytes((max(lengths), *frame), settings)
        largest, total = max(largest, group_bytes), total + len(lengths) * group_bytes
    return largest, total
