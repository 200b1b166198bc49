"""Reads a model's transforms: a basis for each block size, and the cosines across planes."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.network_kernel import BAND_LAYERS, UNIT_LAYER
from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_GROUP_SLICES
from tsvq_codec.models.model import Model

Floats = NDArray[np.float32]

SIZES = (4, 8, 16, 32)
BAND_WEIGHTS = sum(map(prod, BAND_LAYERS))


@dataclass(frozen=True, eq=False)
class Basis:
    size: int
    analysis: Floats  # as `lapped_kernel` takes them
    synthesis: Floats
    band_networks: Floats  # this and the next have one network for a first plane, one for others
    networks: NDArray[np.int16]

    @classmethod
    def read(cls, model: Model, size: int) -> "Basis":
        return cls(
            size,
            model.array(f"{size} analysis", "<f4", size, size),
            model.array(f"{size} synthesis", "<f4", size, size),
            model.array(f"{size} band networks", "<f4", 2, BAND_WEIGHTS),
            model.array(f"{size} networks", "<i2", 2, *UNIT_LAYER),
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
            mixers[count, inverse] = np.zeros((count, -(-count // 4) * 4), np.float32)
            mixers[count, inverse][:, :count] = matrix if inverse else matrix.T
    return mixers
