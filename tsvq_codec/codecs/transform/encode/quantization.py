"""One pass of the encoder over a group's coefficients, at given steps."""

from functools import partial
from operator import call

import numpy as np

from tsvq_codec.codecs.transform.basis import Floats, read_bases
from tsvq_codec.codecs.transform.encode import writer_kernel
from tsvq_codec.codecs.transform.encode.estimate import pass_bits
from tsvq_codec.codecs.transform.encode.estimate_kernel import best_predictors
from tsvq_codec.codecs.transform.encode.search_tables import SearchTables
from tsvq_codec.codecs.transform.layout import CoefficientLayout
from tsvq_codec.codecs.transform.stripes import Trace, code_means, code_stripe
from tsvq_codec.entropy import rans_kernel
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map

STREAM_BYTES = 20  # what a stream takes besides its symbols: the rANS states and its length


def quantize(
    source: Floats,
    layout: CoefficientLayout,
    model: Model,
    codewords: Floats,
    threads: int,
    trace: Trace | None = None,
    target_bytes: float | None = None,
) -> list[bytes]:
    """Code each stripe into a stream. Given a target, the step is adjusted on the way to meet it.

    `codewords` takes what they decode to, in steps. It may be `source` itself.
    """
    grid, stripes = layout.grid, layout.stripes
    basis, search = model.parsed(read_bases)[grid.size], model.parsed(SearchTables.of)
    scales = 1 / np.array(layout.plane_steps, np.float32)
    planes = source, scales, best_predictors(source, scales, grid.down, grid.across)

    def writer(number: int) -> writer_kernel.Writer:
        blocks = len(stripes[number])
        total = grid.planes * (grid.size**2 * (blocks + 2) + grid.blocks * (number == 0))
        return writer_kernel.Writer(search, grid.size * blocks, planes, total)

    first = writer(0)
    # The means are coded one after another, so other threads meanwhile estimate the stripes' bits.
    jobs = [partial(code_means, layout, first, codewords, trace)]
    if target_bytes is not None:
        jobs += [partial(pass_bits, source, layout, blocks, model) for blocks in stripes]
    residuals, *estimates = thread_map(call, jobs, threads if len(stripes) > 1 else 1)
    if target_bytes is not None:
        totals = np.array([max(each[:, 0].sum(), 1) for each in estimates])
        spare_bits = 8 * (target_bytes - STREAM_BYTES * len(stripes)) - first.take_bits()
        targets = totals * (spare_bits / totals.sum())

    def write(number: int) -> bytes:
        coder = writer(number) if number else first
        if target_bytes is not None:
            coder.steer(writer_kernel.Throttle(estimates[number], targets[number]))
        code_stripe(layout, basis, stripes[number], coder, codewords, residuals, trace)
        stream: bytes = rans_kernel.encode(coder.intervals())
        return stream

    return thread_map(write, range(len(stripes)), threads)
