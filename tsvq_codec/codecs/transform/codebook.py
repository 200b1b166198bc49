"""A transform model's leaves and frequency tables, checked and ready for the kernels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.coder_kernel import LEVEL_COUNT
from tsvq_codec.codecs.transform.context_kernel import FLAG_CONTEXTS
from tsvq_codec.entropy.rans_kernel import Tables
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model

Arrays = Mapping[str, NDArray[Any]]

TABLE_BITS = 15
SCALAR_CLASSES = LEVEL_COUNT + 1  # the last is for the components of escaped vectors
MOST_VECTOR_LEAVES = 256
WIDEST_ESCAPE = 24
LARGEST_CODEWORD = 1 << 26


@dataclass(frozen=True, eq=False)
class Codebook:
    """Symbols are numbered through all the tables of their kind."""

    flags: Tables
    vectors: Tables  # one for each quiet class
    codewords: NDArray[np.float32]
    escapes: NDArray[np.uint8]  # marks the last symbol of each class
    scalars: Tables  # two for each class, one for each of the trellis's two quantizers
    values: NDArray[np.float32]  # an escape has the smallest magnitude that it stands for
    ranks: NDArray[np.int32]  # how many smaller magnitudes its quantizer has
    widths: NDArray[np.uint8]  # of the number that follows an escape; 0 for a leaf

    @classmethod
    def of(cls, model: Model) -> "Codebook":
        flags = model.array("flag frequencies", "<u2", FLAG_CONTEXTS, 2)
        vector_sizes = model.array("vector sizes", "<u2", None)
        vectors = Tables(model.array("vector frequencies", "<u2", None), vector_sizes, TABLE_BITS)
        scalars = Tables(
            model.array("scalar frequencies", "<u2", None),
            model.array("scalar sizes", "<u2", 2 * SCALAR_CLASSES),
            TABLE_BITS,
        )
        escapes = np.zeros(len(vectors.intervals), np.uint8)
        escapes[vectors.offsets[1:] - 1] = 1
        codebook = cls(
            Tables(flags.ravel(), np.full(FLAG_CONTEXTS, 2), TABLE_BITS),
            vectors,
            model.array("vector codewords", "<f4", len(escapes), 4),
            escapes,
            scalars,
            model.array("scalar values", "<f4", len(scalars.intervals)),
            model.array("scalar ranks", "<u2", len(scalars.intervals)).astype(np.int32),
            model.array("scalar widths", "u1", len(scalars.intervals)),
        )
        if (
            vector_sizes.max() > MOST_VECTOR_LEAVES
            or codebook.widths.max() > WIDEST_ESCAPE
            or max(abs(codebook.values).max(), abs(codebook.codewords).max()) > LARGEST_CODEWORD
        ):
            raise FormatError("damaged model: a codebook's number is out of range")
        return codebook


def code_lengths(tables: Tables) -> NDArray[np.float64]:
    """The bits that each symbol takes."""
    return np.asarray(16 - np.log2((tables.intervals & 0xFFFF) + 1.0))
