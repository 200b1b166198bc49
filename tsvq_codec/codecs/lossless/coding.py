"""A lossless model, checked and unpacked for the kernels."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.lossless.context_kernel import GRID
from tsvq_codec.codecs.lossless.network_kernel import MOST_UNITS
from tsvq_codec.codecs.lossless.stages import ALL_STAGES, DEFAULT, Stages
from tsvq_codec.entropy.rans_kernel import ATTACHING_TABLE_BITS, Tables
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model

REACH = 126  # the furthest that a symbol may lie from the centre
DEEP_OUTPUTS = 4  # the scale, the shape, the change of the prediction, and one that is not used


@dataclass(frozen=True)
class Coding:
    """Table 0 is not in the model: it has a single symbol, which costs nothing."""

    stages: Stages
    units: tuple[int, ...]  # in each layer of a network
    networks: NDArray[np.int16]  # lossless or bounded x without or with references x numbers
    tables: Tables
    intervals: NDArray[np.uint32]  # of each symbol: its own, and merged with all before it
    # For each cell and then for hidden pixels: the table's number in the lowest byte, its reach in
    # the next, and above those the number of its symbol for offset 0.
    entries: NDArray[np.uint32]
    clipped_entries: NDArray[np.uint32]  # the same, as if no prediction were near index 0

    @classmethod
    def of(cls, model: Model) -> "Coding":
        networks = model.array("networks", np.int16, 2, 2, None)
        classes = model.array("classes", np.uint8, *GRID)
        reaches = model.array("reaches", np.uint8, None).astype(int)
        frequencies = model.array("frequencies", np.uint16, None)
        sizes = 2 * reaches + 2
        total = int(frequencies[: sizes[0]].sum())
        stages = _stages(model)
        units = _units(model, stages, networks.shape[2])
        if (
            not classes.max() < len(reaches) <= 255
            or reaches.max() > REACH
            or not 0 < total < 1 << 16
            or (stages.attached_bits and total != 1 << ATTACHING_TABLE_BITS)
        ):
            raise FormatError("damaged model: a number is out of range")
        tables = Tables(
            np.append([total], frequencies), np.append([1], sizes), total.bit_length() - 1
        )
        middles, numbers = tables.offsets[1:-1] + reaches, np.arange(len(sizes)) + 1
        by_table = (middles << 16) | (reaches << 8) | numbers
        entries = np.append(by_table[classes], [0] * GRID[-1]).astype(np.uint32)
        far = entries[GRID[-1] - 1 :: GRID[-1]].repeat(GRID[-1])
        merged = (tables.intervals >> 16) + (tables.intervals & 0xFFFF)
        intervals = np.stack([tables.intervals, merged])
        return cls(stages, units, networks, tables, intervals, entries, far)


def _stages(model: Model) -> Stages:
    """The first model does not name its stages."""
    if "stages" not in model.arrays:
        return DEFAULT
    number = int(model.array("stages", np.uint8, 1)[0])
    if number >= len(ALL_STAGES):
        raise FormatError("damaged model: a number is out of range")
    return ALL_STAGES[number]


def network_size(stages: Stages, units: tuple[int, ...]) -> int:
    """How many numbers a network has, with so many units in each of its layers."""
    sizes = stages.feature_count, *units, DEEP_OUTPUTS if stages.deep_network else 2
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def _units(model: Model, stages: Stages, size: int) -> tuple[int, ...]:
    """The units in each layer of a network, which must have `size` numbers."""
    if stages.deep_network:
        units = tuple(model.array("units", np.uint8, 2).tolist())
        valid = range(4, MOST_UNITS + 1, 4)
    else:
        units, valid = (size // (stages.feature_count + 3),), range(MOST_UNITS + 1)
    if size != network_size(stages, units) or any(count not in valid for count in units):
        raise FormatError("damaged model: a network has the wrong size")
    return units
