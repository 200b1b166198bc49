"""Takes writers or readers through a group's coefficients, one for each stripe of blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Basis, Floats
from tsvq_codec.codecs.transform.coder_kernel import Coder
from tsvq_codec.codecs.transform.context_kernel import SHAPES, Context
from tsvq_codec.codecs.transform.layout import Layout
from tsvq_codec.codecs.transform.walk_kernel import Walk, walk_means
from tsvq_codec.threads import thread_map

Result = TypeVar("Result")
SomeCoder = TypeVar("SomeCoder", bound=Coder)

UNUSED = 255


@dataclass(frozen=True, eq=False)
class Trace:
    """What a walk saw, laid out as the coefficients are, for training and for inspection."""

    levels: NDArray[np.uint8]  # UNUSED in the means and in empty bands
    symbols: NDArray[np.int32]  # a vector's symbol s stands as ~s
    features: Floats | None
    band_features: Floats  # these two are of the last stripe
    flag_contexts: NDArray[np.uint8]

    @classmethod
    def like(cls, coefficients: Floats, features: bool) -> "Trace":
        planes, bands, pitch = coefficients.shape
        return cls(
            np.full(coefficients.shape, UNUSED, np.uint8),
            np.zeros(coefficients.shape, np.int32),
            np.zeros((planes, bands, SHAPES[2][1], pitch), np.float32) if features else None,
            np.zeros((planes, bands, SHAPES[0][0] - 1), np.float32),
            np.zeros((planes, bands), np.uint8),
        )


def walk(
    layout: Layout,
    basis: Basis,
    coefficients: Floats,
    start: Callable[[int, range], SomeCoder],
    finish: Callable[[int, SomeCoder], Result],
    threads: int,
    trace: Trace | None = None,
) -> list[Result]:
    """Fill `coefficients` with codewords. `start` gives each stripe's coder, and `finish` ends it.

    The first stripe's coder also takes the means, before anything else.
    """
    grid, stripes, order = layout.grid, layout.stripes, layout.plane_order
    residuals = np.zeros((grid.planes, grid.blocks), np.float32)
    first = start(0, stripes[0])
    walk_means(first, coefficients, residuals, grid.down, grid.across, trace)

    def run(number: int) -> Result:
        blocks = stripes[number]
        coder = start(number, blocks) if number else first
        context = Context(basis.networks, grid.size, len(blocks), grid.across, grid.planes)
        stripe = Walk(coder, context, coefficients, blocks.start, trace)
        for plane, depth in order:
            if not stripe.plane(plane, depth, residuals):
                break
        return finish(number, coder)

    return thread_map(run, range(len(stripes)), threads)
