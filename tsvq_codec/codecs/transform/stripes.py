"""Takes writers or readers through a group's coefficients, one for each stripe of blocks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Basis, Floats
from tsvq_codec.codecs.transform.codebook import Codebook, code_lengths
from tsvq_codec.codecs.transform.coder_kernel import Coder
from tsvq_codec.codecs.transform.context_kernel import Context
from tsvq_codec.codecs.transform.layout import CoefficientLayout
from tsvq_codec.codecs.transform.network_kernel import BAND_LAYERS, UNIT_LAYER
from tsvq_codec.codecs.transform.walk_kernel import Walk, walk_means

UNUSED = 255


@dataclass(frozen=True, eq=False)
class Trace:
    """What a walk saw, laid out as the coefficients are, for training and for inspection."""

    levels: NDArray[np.uint8]  # UNUSED in the means and in empty bands
    symbols: NDArray[np.int32]  # a vector's symbol s stands as ~s
    features: NDArray[np.int16] | None
    band_features: Floats  # this and the next hold what the last stripe saw
    flag_contexts: NDArray[np.uint8]

    @classmethod
    def like(cls, coefficients: Floats, features: bool) -> "Trace":
        planes, bands, pitch = coefficients.shape
        return cls(
            np.full(coefficients.shape, UNUSED, np.uint8),
            np.zeros(coefficients.shape, np.int32),
            np.zeros((planes, bands, UNIT_LAYER[1], pitch), np.int16) if features else None,
            np.zeros((planes, bands, BAND_LAYERS[0][0] - 1), np.float32),
            np.zeros((planes, bands), np.uint8),
        )

    def bits(self, codebook: Codebook) -> Floats:
        """The bits of each coefficient. Flags, and the escapes of vectors, are not counted."""
        scalars = code_lengths(codebook.scalars) + codebook.widths + (codebook.widths > 0)
        lengths = np.concatenate([scalars, code_lengths(codebook.vectors)[::-1] / 4])
        coded = self.levels != UNUSED
        coded[:, 0] = self.symbols[:, 0] > 0
        bits: Floats = lengths.astype(np.float32).take(self.symbols) * coded
        return bits


def code_means(
    layout: CoefficientLayout, coder: Coder, coefficients: Floats, trace: Trace | None
) -> Floats:
    """Code all the blocks' means, which come first in stream 0, and return their residuals."""
    grid = layout.grid
    residuals = np.zeros((grid.planes, grid.blocks), np.float32)
    walk_means(coder, coefficients, residuals, grid.down, grid.across, trace)
    return residuals


def code_stripe(
    layout: CoefficientLayout,
    basis: Basis,
    blocks: range,
    coder: Coder,
    coefficients: Floats,
    residuals: Floats,
    trace: Trace | None,
) -> None:
    """Fill these blocks of all the other bands with codewords."""
    context = Context(basis, len(blocks), layout.grid.across, layout.grid.planes)
    walk = Walk(coder, context, coefficients, blocks.start, trace)
    for plane, depth in layout.plane_order:
        if not walk.plane(plane, depth, residuals):
            break
