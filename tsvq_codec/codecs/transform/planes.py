"""Takes coefficients back to pixels: across the planes, and then within each."""

import numpy as np

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.transform.basis import Floats, read_bases, read_mixers
from tsvq_codec.codecs.transform.layout import BandGrid, CoefficientLayout
from tsvq_codec.cuts import even_ranges
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors import lapped_kernel, rows_kernel
from tsvq_codec.vectors.background import Pixels

_JOB_SAMPLES = 1 << 19  # about the most of a plane that is one job for a thread


def row_jobs(grid: BandGrid) -> list[tuple[int, range]]:
    """The work of a lapped transform, cut up for threads: a plane, and rows of blocks in it."""
    parts = min(grid.down // 8, grid.blocks * grid.size**2 // _JOB_SAMPLES)
    even_parts = parts - parts % 2  # so that two threads share them equally
    spans = even_ranges(grid.down, max(even_parts, 1))
    return [(plane, rows) for plane in range(grid.planes) for rows in spans]


def mix(
    coefficients: Floats, layout: CoefficientLayout, model: Model, inverse: bool, threads: int
) -> None:
    """Transform across each run of slices, and across the channels, in place."""
    slices, channels = layout.grid.shape[:2]
    planes = coefficients.reshape(slices, channels, -1)
    sets = [
        planes[run.start : run.stop, c]
        for run in layout.runs
        if len(run) > 1
        for c in range(channels)
    ]
    if layout.mixes_channels:
        sets += list(planes)
    if not sets:
        return
    mixers = model.parsed(read_mixers)

    def run(part: range) -> None:
        for each in sets:
            rows_kernel.mix_planes(
                each, mixers[len(each), inverse], 16 * part.start, 16 * part.stop
            )

    thread_map(run, even_ranges(planes.shape[2] // 16, threads), threads)


def synthesize(
    coefficients: Floats, layout: CoefficientLayout, canvas: Canvas, model: Model, threads: int
) -> Pixels:
    """The finished pixels, from codewords that `mix` has taken back to single planes."""
    grid, steps = layout.grid, layout.plane_steps
    basis = model.parsed(read_bases)[grid.size]
    pixels = np.empty((grid.planes, *grid.shape[2:]), canvas.dtype)

    def run(job: tuple[int, range]) -> None:
        plane, rows = job
        seams = rows.start, rows.stop + (rows.stop == grid.down)
        scale = steps[plane], canvas.low, canvas.high
        lapped_kernel.synthesize(
            coefficients[plane], basis.synthesis, *scale, pixels[plane], *seams
        )

    thread_map(run, row_jobs(grid), threads)
    pixels = pixels.reshape(grid.shape)
    canvas.finish(pixels, threads)
    return pixels
