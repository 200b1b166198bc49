"""Estimates bits and squared error at every step at once, without coding anything."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform import estimate_kernel
from tsvq_codec.codecs.transform.basis import Floats, read_bases
from tsvq_codec.codecs.transform.estimate_kernel import BINS
from tsvq_codec.codecs.transform.search import SLOPE
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map

Reals = NDArray[np.float64]

_SHIFTS = np.arange(-4, 44)
OCTAVES = _SHIFTS / 2  # log2 of the steps at which curves are sampled


@dataclass(frozen=True)
class Curve:
    """Logarithms to base 2, of totals over all samples."""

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
        """The powers of the step as which bits and error go here; neither is near zero."""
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

    def cost(self, step: float) -> float:
        """In bits, with the error at the rate of exchange that the encoder works to."""
        bits, error = self.at(step)
        return bits + error / (SLOPE * step**2)


def _matrices(model: Model) -> dict[int, Reals]:
    """The model gives the bits and the error of each bin at a step of 1; shift them to all steps."""
    places = np.clip(np.arange(BINS) - _SHIFTS[:, None], 0, BINS - 1)
    matrices = {}
    for size in model.parsed(read_bases):
        weights = model.array(f"{size} estimates", "<f4", 2, 2, BINS).astype(np.float64)
        matrices[size] = weights[:, :, places].transpose(0, 2, 1, 3).reshape(2, len(_SHIFTS), -1)
        matrices[size][1] *= 4 ** OCTAVES[:, None]
    return matrices


def histogram(coefficients: Floats, size: int, blocks: int, threads: int = 1) -> NDArray[np.int64]:
    def count(part: int) -> NDArray[np.int64]:
        return estimate_kernel.histogram(
            coefficients, size, blocks * part // threads, blocks * (part + 1) // threads
        )

    return np.sum(thread_map(count, range(threads), threads), axis=0)


def curve_of(coefficients: Floats, size: int, blocks: int, model: Model, threads: int = 1) -> Curve:
    counts = histogram(coefficients, size, blocks, threads).ravel()
    totals = (model.parsed(_matrices)[size] * counts).sum(axis=2)
    bits, errors = np.log2(np.maximum(totals, 1e-3))
    return Curve(np.minimum.accumulate(bits), np.maximum.accumulate(errors))
