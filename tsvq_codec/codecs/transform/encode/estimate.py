"""Estimates bits and squared error at every step at once, without coding anything."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Floats, read_bases
from tsvq_codec.codecs.transform.encode import estimate_kernel
from tsvq_codec.codecs.transform.encode.estimate_kernel import BINS, KINDS
from tsvq_codec.codecs.transform.encode.search_tables import SLOPE
from tsvq_codec.codecs.transform.layout import CoefficientLayout, step_of
from tsvq_codec.models.model import Model
from tsvq_codec.threads import map_parts

Reals = NDArray[np.float64]

_SAMPLES = 1 << 14  # at least, if there are so many
_SHIFTS = np.arange(-4, 44)
OCTAVES = _SHIFTS / 2  # log2 of the steps at which curves are sampled


@dataclass(frozen=True)
class Curve:
    """log2 of the total bits and of the total squared error, at each of `OCTAVES`."""

    bits: Reals
    errors: Reals

    def step_for_bits(self, bits: float) -> float:
        return float(2 ** np.interp(-math.log2(max(bits, 1)), -self.bits, OCTAVES))

    def step_for_error(self, squared_error: float) -> float:
        return float(2 ** np.interp(math.log2(max(squared_error, 1e-9)), self.errors, OCTAVES))

    def at(self, step: float) -> tuple[float, float]:
        """Bits and squared error."""
        octave = math.log2(step)
        return 2 ** np.interp(octave, OCTAVES, self.bits), 2 ** np.interp(
            octave, OCTAVES, self.errors
        )

    def powers(self, step: float) -> tuple[float, float]:
        """The slopes of log bits and of log error against log step here, kept away from zero."""
        below, above = self.at(step / 2**0.25), self.at(step * 2**0.25)
        bits, error = (2 * math.log2(b / a) for a, b in zip(below, above, strict=True))
        return min(bits, -0.1), max(error, 0.3)

    def trade_off(self, samples: int) -> list[tuple[float, float]]:
        """(mean squared error, bytes) at each step, with errors that follow the encoder's slope.

        Groups that are then given one slope come out with one step.
        """
        bits = 2**self.bits
        rises = -np.diff(bits) * SLOPE * 2 ** (OCTAVES[1:] + OCTAVES[:-1])
        errors = np.cumsum([2 ** self.errors[0], *rises])
        return list(zip(errors / samples, bits / 8, strict=True))


def _weights(model: Model) -> dict[int, Floats]:
    """By size: (one plane, several) x (bits, error) x kinds x bins, at a step of 1."""
    sizes = model.parsed(read_bases)
    return {size: model.array(f"{size} estimates", "<f4", 2, 2, KINDS, BINS) for size in sizes}


def _matrices(model: Model) -> dict[int, Reals]:
    """The weights, shifted to every step."""
    places = np.clip(np.arange(BINS) - _SHIFTS[:, None], 0, BINS - 1)
    matrices = {}
    for size, weights in model.parsed(_weights).items():
        shifted = weights[..., places].swapaxes(2, 3).astype(np.float64, order="C")
        shifted[:, 1] *= 4 ** OCTAVES[:, None, None]
        matrices[size] = shifted.reshape(2, 2, len(_SHIFTS), -1)
    return matrices


def _sampler(coefficients: Floats, size: int) -> estimate_kernel.Sampler:
    sparsity = max(min(coefficients.size // _SAMPLES, coefficients.shape[2] // 48, 16), 1)
    return estimate_kernel.Sampler(coefficients, size, 1 << (sparsity.bit_length() - 1))


def histograms(coefficients: Floats, size: int, blocks: int, threads: int = 1) -> NDArray[np.int32]:
    """Diagonals x kinds x bins."""
    sampler = _sampler(coefficients, size)
    first, *others = map_parts(
        lambda planes: sampler.histograms(planes.start, planes.stop, blocks),
        len(coefficients),
        coefficients[0].size,
        threads,
    )
    counts: NDArray[np.int32] = sum(others, first)
    return counts


def curve_of(coefficients: Floats, size: int, blocks: int, model: Model, threads: int = 1) -> Curve:
    counts = histograms(coefficients, size, blocks, threads).sum(axis=0, dtype=np.float64).ravel()
    totals = np.einsum("ksb,b", model.parsed(_matrices)[size][int(len(coefficients) > 1)], counts)
    bits, errors = np.log2(np.maximum(totals, 1e-3))
    return Curve(np.minimum.accumulate(bits), np.maximum.accumulate(errors))


def pass_bits(
    coefficients: Floats, layout: CoefficientLayout, blocks: range, model: Model
) -> Floats:
    """The bits of each pass of a stripe, at the first run's step and at 1.41 times that."""
    size, order = layout.grid.size, [plane for plane, _ in layout.plane_order]
    weights = model.parsed(_weights)[size][int(len(order) > 1), 0].ravel()
    scale = 1 / step_of(layout.step_codes[0])
    bits: Floats = _sampler(coefficients, size).pass_bits(
        order, scale, weights, blocks.start, blocks.stop
    )
    return bits
