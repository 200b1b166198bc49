"""The exact model, checked and unpacked for the kernels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.exact.context_kernel import FEATURE_COUNT, GRID
from tsvq_codec.entropy.rans_kernel import Tables
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model

REACH = 126  # the furthest that a symbol may lie from the centre
_MAX_UNITS = 64


@dataclass(frozen=True)
class Coding:
    """Table 0 is not in the model: it has a single symbol, which costs nothing."""

    networks: NDArray[np.int16]  # lossless or bounded x without or with references x numbers
    tables: Tables
    # For each cell, then for hidden pixels: symbol of offset 0 << 16 | reach << 8 | table.
    entries: NDArray[np.uint32]

    @classmethod
    def of(cls, model: Model) -> "Coding":
        networks = model.array("networks", np.int16, 2, 2, None)
        classes = model.array("classes", np.uint8, *GRID)
        reaches = model.array("reaches", np.uint8, None).astype(int)
        frequencies = model.array("frequencies", np.uint16, None)
        sizes = 2 * reaches + 2
        total = int(frequencies[: sizes[0]].sum())
        units, biases = divmod(networks.shape[2], FEATURE_COUNT + 3)
        if (
            biases != 2
            or units > _MAX_UNITS
            or not classes.max() < len(reaches) <= 255
            or reaches.max() > REACH
            or not 0 < total < 1 << 16
        ):
            raise FormatError("damaged model: a number is out of range")
        tables = Tables(
            np.append([total], frequencies), np.append([1], sizes), total.bit_length() - 1
        )
        entries = tables.offsets[1:-1] + reaches << 16 | reaches << 8 | np.arange(len(sizes)) + 1
        return cls(networks, tables, np.append(entries[classes], [0] * GRID[-1]).astype(np.uint32))
