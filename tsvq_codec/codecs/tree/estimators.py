"""The weights with which blocks are predicted and filtered, checked as a kernel needs them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.diagonals_kernel import MAGNITUDE_REACH, REACH, lag_of
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model

Block = tuple[int, int]  # rows and columns
Floats = NDArray[np.float32]
Integers = NDArray[np.int32]

PLANES = 3  # that taps may read. A tap's source is a plane, or this more for its vectors' sizes.
COORDINATES = 3  # of the class table
MOST_TAPS = 255
MOST_WEIGHT = 4096  # of a network, so that no sum can overflow
_MOST_UNITS = 60  # features with their averages, hidden units, or gates
_MOST_PROBES = 1024
_MOST_FIXED_SUM = 32767  # of one pixel's absolute weights, so that a prediction fits 32 bits


@dataclass(frozen=True, eq=False)
class FixedWeights:
    """One set of integer weights for all blocks. A model of pixel vectors has no taps."""

    taps: Integers  # source, row and column of each, from the block's first pixel
    weights: Integers  # taps x k
    offset: int = 0  # is added to every prediction

    @classmethod
    def none(cls, block: Block) -> "FixedWeights":
        return cls(np.zeros((0, 3), np.int32), np.zeros((0, block[0] * block[1]), np.int32))

    @classmethod
    def read(cls, model: Model, block: Block) -> "FixedWeights":
        """The taps are two rows above the block, and two columns to its left."""
        height, width = block
        places = [*product((-2, -1), range(-2, width + 2)), *product(range(height), (-2, -1))]
        weights = model.array("weights", np.int16, len(places), height * width).astype(np.int32)
        if np.abs(weights).sum(axis=0).max() > _MOST_FIXED_SUM:
            raise FormatError("damaged model: its weights are too large")
        return cls(np.array([(0, y, x) for y, x in places], np.int32), weights)


@dataclass(frozen=True, eq=False)
class Network:
    """Wiener weights that follow the local texture.

    *Probes* measure differences between taps, and add up to *features*. A small network turns
    those into *gates*. A block's weights are `weights`, plus each set of `gated` times its gate.
    """

    taps: Integers  # source, row and column of each; levels are relative to that at the first
    probes: NDArray[np.int16]  # a feature, and taps a, b, c and d: it gets |(a - b) - (c - d)|
    weights: Floats  # k x taps, from the second tap on
    gated: Floats  # gates x k x taps, likewise
    hidden: Floats  # units x (features, running averages of the first few, and 1)
    outputs: Floats  # (gates, and a predictor's coordinates) x (units and 1)

    @classmethod
    def read(cls, model: Model, name: str, block: Block, planes: int, causal: bool) -> "Network":
        k = block[0] * block[1]
        gated = model.array(f"{name}.gated", np.float32, None, k, None)
        hidden = model.array(f"{name}.hidden", np.float32, None, None)
        outputs = len(gated) + (COORDINATES if causal else 0)
        network = cls(
            model.array(f"{name}.taps", np.int8, None, 3).astype(np.int32),
            model.array(f"{name}.probes", np.int16, None, 5),
            model.array(f"{name}.weights", np.float32, k, None),
            gated,
            hidden,
            model.array(f"{name}.outputs", np.float32, outputs, len(hidden) + 1),
        )
        if not (network._has_valid_sizes() and network._has_valid_taps(block, planes, causal)):
            raise FormatError(f"damaged model: '{name}' is not a valid network")
        return network

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        return {
            f"{name}.taps": self.taps.astype(np.int8),
            f"{name}.probes": self.probes,
            f"{name}.weights": self.weights,
            f"{name}.gated": self.gated,
            f"{name}.hidden": self.hidden,
            f"{name}.outputs": self.outputs,
        }

    @cached_property
    def features(self) -> int:
        return int(self.probes[-1, 0]) + 1

    @property
    def averages(self) -> int:
        return int(self.hidden.shape[1]) - 1 - self.features

    @cached_property
    def matrices(self) -> list[Floats]:
        """The four layers, each filled out to an even number of rows."""
        gated = self.gated.reshape(-1, self.gated.shape[2])
        layers = self.weights, gated, self.hidden, self.outputs
        return [np.pad(layer, ((0, len(layer) % 2), (0, 0))) for layer in layers]

    def _has_valid_sizes(self) -> bool:
        sizes = len(self.gated), len(self.hidden), self.features + self.averages
        return bool(
            self.gated.shape[2] <= self.weights.shape[1] < len(self.taps) <= MOST_TAPS
            and len(self.probes) <= _MOST_PROBES
            and self.probes.min() >= 0
            and self.probes[:, 1:].max() <= len(self.taps)
            and (np.diff(self.probes[:, 0]) >= 0).all()
            and 0 <= self.averages <= self.features
            and max(sizes) <= _MOST_UNITS
            and max(np.abs(matrix).max() for matrix in self.matrices) <= MOST_WEIGHT
        )

    def _has_valid_taps(self, block: Block, planes: int, causal: bool) -> bool:
        sources, places = self.taps[:, 0], self.taps[:, 1:]
        on_sizes = (sources >= PLANES)[:, None]
        lowest = np.where(on_sizes, -MAGNITUDE_REACH, -REACH)
        highest = np.where(on_sizes, MAGNITUDE_REACH, np.add(block, REACH - 1))
        down, across = np.where(on_sizes, places, places // block).T
        decoded = (down <= 0) & (across + lag_of(block[1]) * down < 0)
        return bool(
            sources[0] == 0
            and ((sources >= 0) & (sources < 2 * PLANES) & (sources % PLANES < planes)).all()
            and ((lowest <= places) & (places <= highest)).all()
            and (not causal or decoded[sources % PLANES == 0].all())
        )
