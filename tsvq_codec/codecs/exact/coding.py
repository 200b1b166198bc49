"""The exact model, checked and unpacked for the kernels."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.exact.context_kernel import FEATURE_COUNT, GRID
from tsvq_codec.entropy.rans_kernel import Tables
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model

REACH = 126  # the furthest that a symbol may lie from the centre
ESCAPE = 128  # stands for the offset of a table's last symbol


@dataclass(frozen=True)
class Coding:
    """Table 0 is not in the model: it has a single symbol, which costs nothing."""

    networks: NDArray[np.float32]  # lossless or bounded x without or with references x numbers
    classes: NDArray[np.uint8]  # the table of each cell of the grid
    tables: Tables
    offsets: NDArray[np.int16]  # of each symbol from the centre
    middles: NDArray[np.int32]  # each table's symbol for offset 0

    @classmethod
    def of(cls, model: Model) -> "Coding":
        networks = model.array("networks", np.float32, 2, 2, None)
        classes = model.array("classes", np.uint8, *GRID).reshape(math.prod(GRID))
        reaches = model.array("reaches", np.uint8, None, 2).astype(int)
        frequencies = model.array("frequencies", np.uint16, None)
        sizes = reaches.sum(axis=1) + 2
        total = int(frequencies[: sizes[0]].sum())
        if (
            networks.shape[2] % (FEATURE_COUNT + 3) != 2
            or networks.shape[2] > 1024
            or np.abs(networks).max() > 1 << 16
            or not classes.max() < len(reaches) <= 255
            or reaches.max() > REACH
            or not 0 < total < 1 << 16
        ):
            raise FormatError("damaged model: a number is out of range")
        tables = Tables(np.append(total, frequencies), np.append(1, sizes), total.bit_length() - 1)
        middles = np.append(0, tables.offsets[1:-1] + reaches[:, 0]).astype(np.int32)
        symbols = np.arange(len(frequencies) + 1)
        offsets = (symbols - np.repeat(middles, np.diff(tables.offsets))).astype(np.int16)
        offsets[tables.offsets[2:] - 1] = ESCAPE
        return cls(networks, classes + np.uint8(1), tables, offsets, middles)

    @cached_property
    def lookup(self) -> NDArray[np.uint32]:
        """For encoders, table x (offset + 128): the symbol's interval, or 0 if it must escape."""
        lookup = np.zeros((self.tables.count, 257), np.uint32)
        table = np.repeat(np.arange(self.tables.count), np.diff(self.tables.offsets))
        lookup[table, self.offsets + 128] = self.tables.intervals
        lookup[0] = self.tables.intervals[0]
        return lookup
