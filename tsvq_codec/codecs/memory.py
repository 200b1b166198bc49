"""How much memory it takes to code one group, by which callers limit the groups in flight."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, Lock

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.settings import Settings

# Each thread has scratch space for one tile or stripe, of up to about a million samples. More
# threads than this would gain little on one group, and would make its memory grow.
MOST_THREADS_A_GROUP = 8
_MOST_SCRATCH_SAMPLES = MOST_THREADS_A_GROUP << 20

# Bytes a sample: for the whole group, with its pixels, and for the threads' scratch space. They
# are a little above the peaks that were measured on 16-bit groups with a background.
_DECODING = 10, 4
_EXACT_ENCODING = 11, 14
_LOSSY_ENCODING = 19, 15
_WIDE_COPIES = 4  # of the further bytes of floats and 32-bit integers
_FIXED_BYTES = 6 << 20  # most of it for the tables of a palette and of a drawn group
# With several planes, the best effort keeps this much for each pixel of the tiles being coded.
_BEST_EFFORT_BYTES_A_PIXEL = 140
_MOST_TILE_PIXELS = MOST_THREADS_A_GROUP << 19
BUDGET_BYTES = 600 << 20  # for all the jobs that run side by side


def working_bytes(shape: Shape, settings: Settings | None = None, sample_bytes: int = 2) -> int:
    """The most memory that encoding one group takes, or with no settings, that decoding it does.

    This counts the pixels and the coded bytes, and holds for any number of threads. For decoding
    it holds for any effort too.
    """
    if settings is None:
        whole, scratch = _DECODING
    else:
        whole, scratch = _LOSSY_ENCODING if settings.quantized else _EXACT_ENCODING
    whole += _WIDE_COPIES * max(sample_bytes - 2, 0)
    samples = math.prod(shape)
    total = _FIXED_BYTES + whole * samples + scratch * min(samples, _MOST_SCRATCH_SAMPLES)
    plane_pixels = math.prod(shape[2:])
    if samples > plane_pixels and (settings is None or settings.effort == "best"):
        total += _BEST_EFFORT_BYTES_A_PIXEL * min(plane_pixels, _MOST_TILE_PIXELS)
    return total


def threads_that_fit(threads: int, job_bytes: int) -> int:
    """How many jobs of this size may run side by side, so that more threads take no more memory."""
    return max(1, min(threads, BUDGET_BYTES // max(job_bytes, 1)))


class MemoryBudget:
    """Makes threads wait until their jobs fit into BUDGET_BYTES together."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._free = BUDGET_BYTES
        self._changed = Condition()
        self._turn = Lock()  # so that small requests cannot keep a large one waiting for ever

    @contextmanager
    def reserved(self, size: int) -> Iterator[None]:
        size = min(size, BUDGET_BYTES)
        with self._turn, self._changed:
            self._changed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify()
