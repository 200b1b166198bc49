"""Fills the hidden pixels of a plane smoothly, so that a transform spends little on them."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.threads import thread_map
from tsvq_codec.vectors import holes_kernel
from tsvq_codec.vectors.background import Pixels

_JOB_SAMPLES = 1 << 19


def fill(pixels: Pixels, hidden: NDArray[np.uint8], low: int, out: Pixels, threads: int) -> None:
    """Halve the plane until no hole is left, and interpolate back into the holes.

    `out` may be `pixels`. A plane that is all hidden becomes `low`.
    """
    if pixels.size == 1:
        out[:] = low if hidden[0, 0] else pixels
        return
    shape = (len(pixels) + 1) // 2, (pixels.shape[1] + 1) // 2
    half, holes = np.empty(shape, pixels.dtype), np.empty(shape, np.uint8)
    rows = max(_JOB_SAMPLES // (4 * shape[1]), 1)
    jobs = [(start, min(start + rows, shape[0])) for start in range(0, shape[0], rows)]
    if any(
        thread_map(lambda job: holes_kernel.halve(pixels, hidden, half, holes, *job), jobs, threads)
    ):
        fill(half, holes, low, half, threads)
    thread_map(lambda job: holes_kernel.expand(pixels, hidden, half, out, *job), jobs, threads)
