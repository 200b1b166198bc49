"""Takes pixels to coefficients."""

import numpy as np

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.transform.basis import Basis, Floats
from tsvq_codec.codecs.transform.layout import BandGrid
from tsvq_codec.codecs.transform.planes import row_jobs
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors import lapped_kernel
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.vectors.holes_kernel import fill_holes


def filled_planes(group_input: GroupInput, threads: int) -> Pixels:
    """Planes x rows x columns, smooth where pixels are hidden."""
    planes = group_input.pixels.reshape(-1, *group_input.pixels.shape[2:])
    if group_input.canvas.hidden is None:
        return planes
    filled = np.empty_like(planes)
    masks = group_input.canvas.hidden.reshape(planes.shape).view(np.uint8)

    def fill(plane: int) -> None:
        fill_holes(planes[plane], masks[plane], group_input.canvas.low, filled[plane])

    thread_map(fill, range(len(planes)), threads)
    return filled


def analyze(planes: Pixels, low: int, grid: BandGrid, basis: Basis, threads: int) -> Floats:
    """The lapped transform of each plane."""
    coefficients = grid.allocate()

    def run(job: tuple[int, range]) -> None:
        plane, rows = job
        lapped_kernel.analyze(
            planes[plane],
            low,
            basis.analysis,
            coefficients[plane],
            rows.start,
            rows.stop,
            rows.start * grid.across,
        )

    thread_map(run, row_jobs(grid), threads)
    return coefficients
