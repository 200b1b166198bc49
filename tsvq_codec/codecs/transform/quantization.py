"""One pass of the encoder over a group's coefficients, at given steps."""

import numpy as np

from tsvq_codec.codecs.transform import writer_kernel
from tsvq_codec.codecs.transform.basis import Floats, read_bases
from tsvq_codec.codecs.transform.layout import Layout
from tsvq_codec.codecs.transform.search import Search
from tsvq_codec.codecs.transform.stripes import Trace, walk
from tsvq_codec.codecs.transform.walk_kernel import best_predictors
from tsvq_codec.entropy import rans_kernel
from tsvq_codec.models.model import Model


def quantize(
    source: Floats,
    layout: Layout,
    model: Model,
    codewords: Floats,
    threads: int,
    trace: Trace | None = None,
) -> list[bytes]:
    """Each stripe's stream. `codewords` takes what they decode to, in steps."""
    grid, search = layout.grid, model.parsed(Search.of)
    scales = 1 / np.array(layout.plane_steps, np.float32)
    predictors = best_predictors(source, scales, grid.down, grid.across)

    def start(number: int, blocks: range) -> writer_kernel.Writer:
        total = grid.planes * (grid.size**2 * (len(blocks) + 1) + grid.blocks * (number == 0))
        return writer_kernel.Writer(
            search, grid.size * len(blocks), (source, scales, predictors), total
        )

    return walk(
        layout,
        model.parsed(read_bases)[grid.size],
        codewords,
        start,
        lambda number, writer: rans_kernel.encode(writer.intervals()),
        threads,
        trace,
    )
