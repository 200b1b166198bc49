"""A pixels or residuals model, checked and unpacked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.estimators import PLANES, Block, FixedWeights, Network
from tsvq_codec.codecs.tree.forest import TRELLIS_VERSION, Classes, Forest
from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_BLOCK_SIDE
from tsvq_codec.models.model import Model
from tsvq_codec.models.tree_arrays import CLASSES_VERSION, read_plain_tree, read_statistics
from tsvq_codec.trees.growing import MOST_POWER
from tsvq_codec.trees.tree import Nodes, Reals, Tree

# For a plane on its own, and for one with neighbouring slices.
_PREDICTORS = "predictor", "series_predictor"
_FILTERS = "filter", "series_filter"


@dataclass(frozen=True, eq=False)
class Codebook:
    """What the closed loop and the filter after it need of any model."""

    block: Block
    forest: Forest
    predictors: tuple[FixedWeights | Network, ...]  # the second, if any, is for a series
    filters: tuple[Network, ...]  # likewise

    @staticmethod
    def of(model: Model) -> "Codebook":
        return model.parsed(_parse)

    @property
    def k(self) -> int:
        return self.block[0] * self.block[1]


@dataclass(frozen=True, eq=False)
class PlainCodebook(Codebook):
    """The simplest case: one class, no step and no filter, with codewords in stored units.

    The tree's splits are in pruning order, so a number of splits names a nested subtree.
    """

    tree: Tree
    # For some subtrees: the splits, then the expected depth and mean squared error in training.
    curve: Reals
    peak: int  # the usual range of the training images

    @classmethod
    def build(
        cls, block: Block, weights: FixedWeights, tree: Tree, curve: Reals, peak: int = 0
    ) -> "PlainCodebook":
        rounded = np.floor(tree.codewords.astype(np.float64) + 0.5).astype(np.float32)
        return cls(block, Forest((tree.splits,), rounded), (weights,), (), tree, curve, peak)

    @property
    def weights(self) -> FixedWeights:
        assert isinstance(self.predictors[0], FixedWeights)
        return self.predictors[0]

    def children(self, splits: int) -> Nodes:
        """`Tree.children` of a subtree."""
        children = self.tree.children[: 2 * splits + 1]
        return np.where(children < 2 * splits, children, 0)

    def to_model(self, facts: dict[str, Any]) -> Model:
        arrays: dict[str, NDArray[Any]] = {
            "block": np.array(self.block, np.uint8),
            "weights": self.weights.weights.astype(np.int16),
            "splits": self.tree.splits.astype(np.uint16),
            "codewords": self.tree.codewords,
            "counts": self.tree.counts.astype(np.uint32),
            "distortions": self.tree.distortions.astype(np.float32),
            "curve": self.curve,
        }
        kind = "residuals" if len(self.weights.taps) else "pixels"
        return Model.build(kind, _not_empty(arrays), facts | {"peak": self.peak})


@dataclass(frozen=True, eq=False)
class ClassCodebook(Codebook):
    """A tree for each class of blocks, with codewords in units of a step that the encoder picks."""

    classes: Classes
    # Not used in decoding. For each tree: the squared error that a bit is worth in it, how many
    # vectors it was trained on, and their mean squared error.
    statistics: NDArray[np.float32]
    power: float  # of the distance that training took as the distortion

    @classmethod
    def build(
        cls,
        block: Block,
        classes: Classes,
        predictors: tuple[FixedWeights | Network, ...],
        filters: tuple[Network, ...],
        statistics: NDArray[np.float32],
        power: float,
    ) -> "ClassCodebook":
        return cls(block, classes.forest, predictors, filters, classes, statistics, power)

    def with_classes(self, classes: Classes, statistics: NDArray[np.float32]) -> "ClassCodebook":
        return replace(self, classes=classes, forest=classes.forest, statistics=statistics)

    def to_model(self, facts: dict[str, Any]) -> Model:
        arrays: dict[str, NDArray[Any]] = {
            "block": np.array(self.block, np.uint8),
            "statistics": self.statistics,
        }
        for names, networks in ((_PREDICTORS, self.predictors), (_FILTERS, self.filters)):
            for name, network in zip(names, networks, strict=False):
                assert isinstance(network, Network)
                arrays |= network.arrays(name)
        arrays = _not_empty(arrays | self.classes.arrays())
        version = TRELLIS_VERSION if self.classes.has_trellis else CLASSES_VERSION
        return Model.build("residuals", arrays, facts | {"distortion_power": self.power}, version)


def _not_empty(arrays: dict[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: array for name, array in arrays.items() if array.size}


def _parse(model: Model) -> Codebook:
    height, width = model.array("block", np.uint8, 2).tolist()
    if not 0 < min(height, width) <= max(height, width) <= MAX_BLOCK_SIDE:
        raise FormatError("damaged model: its block is out of range")
    if model.kind == "residuals" and model.version >= CLASSES_VERSION:
        return _parse_classes(model, (height, width))
    return _parse_plain(model, (height, width))


def _parse_classes(model: Model, block: Block) -> ClassCodebook:
    def networks(names: tuple[str, str], causal: bool) -> tuple[Network, ...]:
        alone, in_series = names
        found = [Network.read(model, alone, block, 1, causal)]
        if f"{in_series}.taps" in model.arrays:
            found.append(Network.read(model, in_series, block, PLANES, causal))
        return tuple(found)

    classes = Classes.read(model, block[0] * block[1])
    statistics = read_statistics(model.array, len(classes.trees))
    predictors, filters = networks(_PREDICTORS, True), networks(_FILTERS, False)
    power = model.facts.get("distortion_power")
    power = power if isinstance(power, float) and 1 <= power <= MOST_POWER else 2.0
    return ClassCodebook.build(block, classes, predictors, filters, statistics, power)


def _parse_plain(model: Model, block: Block) -> PlainCodebook:
    tree = read_plain_tree(model.array, block[0] * block[1])
    curve = model.array("curve", np.float64, None, 3)
    if not (0 <= curve.min() <= curve.max() <= 1 << 34 and curve[:, 0].max() <= len(tree.splits)):
        raise FormatError("damaged model: its tree is not valid")
    weights = FixedWeights.none(block)
    if model.kind == "residuals":
        weights = FixedWeights.read(model, block)
    peak = model.facts.get("peak")
    peak = peak if isinstance(peak, int) and 0 <= peak < 65536 else 0
    return PlainCodebook.build(block, weights, tree, curve, peak)
