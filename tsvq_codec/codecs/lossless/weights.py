"""Writes and reads a tile's Wiener weights."""

import math

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.lossless.taps import WEIGHT_UNIT
from tsvq_codec.wire import Reader, Writer

Weights = NDArray[np.int64]  # in units of 1 / WEIGHT_UNIT

MAX_WEIGHT = 32767


def write_weights(writer: Writer, weights: Weights) -> None:
    writer.unsigned(len(weights))
    writer.signed(*weights.tolist())


def read_weights(reader: Reader, tap_count: int) -> Weights:
    count = reader.unsigned(tap_count, least=2)
    return np.array([reader.signed(-MAX_WEIGHT, MAX_WEIGHT) for _ in range(count)])


def as_floats(weights: Weights) -> NDArray[np.float32]:
    """For the kernel, which takes them four at a time."""
    floats = np.zeros(4 * math.ceil(len(weights) / 4), np.float32)
    floats[: len(weights)] = weights / WEIGHT_UNIT
    return floats
