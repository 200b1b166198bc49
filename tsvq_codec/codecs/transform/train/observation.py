"""Codes a crop with the model as it stands, and samples what each part of training needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.codebook import Codebook
from tsvq_codec.codecs.transform.context_kernel import FLAG_CONTEXTS
from tsvq_codec.codecs.transform.encode.encoder import aim_at_bits
from tsvq_codec.codecs.transform.encode.estimate import Reals, histograms
from tsvq_codec.codecs.transform.encode.quantization import STREAM_BYTES, quantize
from tsvq_codec.codecs.transform.encode.transform_choice import Plan, plan
from tsvq_codec.codecs.transform.stripes import UNUSED, Trace
from tsvq_codec.codecs.transform.train.crops import Crop
from tsvq_codec.models.model import Model

_SAMPLES_A_BIT = 2500  # coefficients sampled from a crop in which each takes one bit


@dataclass(frozen=True, eq=False)
class Observation:
    """Values are in steps."""

    vectors: Floats  # n x 4, with their levels
    levels: NDArray[np.uint8]
    flag_counts: NDArray[Any]
    contexts: Floats  # rows of: whether a plane came before, magnitude, features, band features
    several_planes: bool
    histograms: NDArray[np.int32]  # this and the next have a row for each diagonal
    bits: Reals
    squared_error: float


def plan_crop(crop: Crop, model: Model, size: int) -> Plan:
    return plan(crop.group_input, model, aim_at_bits(crop.rate * crop.pixels.size), 1, size)


def observe(crop: Crop, model: Model, size: int, rng: np.random.Generator) -> Observation:
    planned = plan_crop(crop, model, size)
    layout, grid, step = planned.layout, planned.layout.grid, planned.layout.plane_steps[0]
    codewords = grid.allocate()
    trace = Trace.like(codewords, features=True)
    assert trace.features is not None
    bits = 8 * sum(map(len, quantize(planned.coefficients, layout, model, codewords, 1, trace)))
    source = planned.coefficients / np.float32(step)

    used = trace.levels[..., layout.stripes[-1].start] != UNUSED
    flags = (2 * trace.flag_contexts + used)[:, 1:].ravel()
    # A bit saved matters more in a crop that has few, so such crops give more samples.
    planes, bands = np.nonzero(used)
    coded = len(planes) * grid.blocks
    count = int(
        min(coded, _SAMPLES_A_BIT * np.clip(coded / bits, 0.4, 4) * (2 if grid.planes > 1 else 1))
    )
    picks = rng.integers(max(len(planes), 1), size=count)
    plane, band = planes[picks], bands[picks]
    block = rng.integers(layout.stripes[-1].start, grid.blocks, count)
    vector = plane[::2, None], band[::2, None], (block[::2, None] & ~3) + np.arange(4)
    contexts = np.column_stack(
        [
            plane > 0,
            abs(codewords[plane, band, block]),
            trace.features[plane, band, :, block] / np.float32(1024),
            trace.band_features[plane, band],
        ]
    )

    squared_error = np.square(source - codewords, out=codewords).sum(dtype=np.float64)
    by_band = trace.bits(model.parsed(Codebook.of)).sum(axis=(0, 2)) + 0.1 * grid.planes
    by_diagonal = np.bincount(np.add.outer(range(size), range(size)).ravel(), by_band)
    return Observation(
        source[vector],
        trace.levels[vector],
        np.bincount(flags, None, 2 * FLAG_CONTEXTS).reshape(-1, 2)[:-1],
        contexts,
        grid.planes > 1,
        histograms(source, size, grid.blocks),
        by_diagonal * (bits - 8 * STREAM_BYTES * layout.stripe_count + 1) / by_diagonal.sum(),
        float(squared_error) + 1,
    )
