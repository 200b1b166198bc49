"""The parts of a transform model that belong to one block size, and the transforms across planes."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.context_kernel import SHAPES
from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_GROUP_SLICES
from tsvq_codec.models.model import Model

Floats = NDArray[np.float32]

SIZES = (4, 8, 16, 32)
NETWORK_WEIGHTS = sum(map(prod, SHAPES))


@dataclass(frozen=True, eq=False)
class Basis:
    size: int
    analysis: Floats  # as `lapped_kernel` takes them
    synthesis: Floats
    networks: Floats  # for the first plane, and for the later ones
    restoration: Floats

    @classmethod
    def read(cls, model: Model, size: int) -> "Basis":
        functions = model.array(f"{size} synthesis", "<f4", size, 2 * size)
        before, after = functions[:, size:], functions[:, :size]
        signs = np.resize(np.float32([1, -1]), (size, 1))  # of the block mirrored past an edge
        edges = [(signs * before, after), (before, after), (before, signs * after)]
        return cls(
            size,
            model.array(f"{size} analysis", "<f4", size, 2 * size).T.copy(),
            np.array([np.vstack(pair) for pair in edges]),
            model.array(f"{size} networks", "<f4", 2, NETWORK_WEIGHTS),
            model.array(f"{size} restoration", "<f4", 10, 6),
        )


def read_bases(model: Model) -> dict[int, Basis]:
    bases = {size: Basis.read(model, size) for size in SIZES if f"{size} synthesis" in model.arrays}
    if not bases:
        raise FormatError("damaged model: it has no transform")
    return bases


def read_mixers(model: Model) -> dict[tuple[int, bool], Floats]:
    """The matrices of `mix_planes`, by the number of planes and whether they are the inverse."""
    counts = range(1, MAX_GROUP_SLICES + 1)
    cosines = model.array("cosines", "<f4", sum(count * count for count in counts))
    mixers = {}
    for count in counts:
        matrix, cosines = cosines[: count * count].reshape(count, count), cosines[count * count :]
        for inverse in (False, True):
            mixers[count, inverse] = np.zeros((count, count + 3 & ~3), np.float32)
            mixers[count, inverse][:, :count] = matrix if inverse else matrix.T
    return mixers
