"""A pixels or residuals model, checked and unpacked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.blocks.loop_kernel import tap_offsets
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_BLOCK_SIDE, MAX_TREE_DEPTH, MAX_TREE_LEAVES
from tsvq_codec.models.model import Model
from tsvq_codec.tree.tree import Nodes, Reals, Tree, bisectors

Integers = NDArray[np.int32]

MAX_WEIGHT_SUM = 32767  # of one pixel's absolute weights, so that a prediction fits 32 bits
MAX_CODEWORD = 1 << 22  # the size of a prediction, with room to spare
_NARROW = 3  # times less range than in training


@dataclass(frozen=True)
class Setting:
    """The encoder's choices: a subtree, and how large an error must be to be corrected."""

    splits: int
    escape_scale: float  # the corrections' step, before it is rounded

    @classmethod
    def for_error(cls, splits: int, mean_squared_error: float) -> "Setting":
        """With the step of a uniform quantizer that has this error."""
        return cls(splits, (12 * mean_squared_error) ** 0.5)

    @property
    def step(self) -> int:
        return max(1, round(min(self.escape_scale, 65535)))


@dataclass(frozen=True, eq=False)
class Codebook:
    """The tree's splits are in pruning order, so a number of splits names a nested subtree."""

    block: tuple[int, int]
    weights: Integers  # taps x k; no taps for pixel vectors
    tree: Tree
    # Splits, then the expected depth and mean squared error that they gave, for some subtrees.
    # Below the full tree, closed-loop residuals are larger than those that the nodes counted.
    curve: Reals
    peak: int = 0  # the usual range of the training images

    @classmethod
    def of(cls, model: Model) -> "Codebook":
        return model.parsed(_parse)

    def to_model(self, facts: dict[str, Any]) -> Model:
        tree, (depth, error) = self.tree, self.curve[-1, 1:]
        arrays: dict[str, NDArray[Any]] = {
            "block": np.array(self.block, np.uint8),
            "weights": self.weights.astype(np.int16),
            "splits": tree.splits.astype(np.uint16),
            "codewords": tree.codewords,
            "counts": tree.counts.astype(np.uint32),
            "distortions": tree.distortions.astype(np.float32),
            "curve": self.curve,
        }
        facts = facts | {
            "peak": self.peak,
            "block": list(self.block),
            "leaves": len(tree.leaves),
            "depth": int(tree.depths.max()),
            "bits_per_pixel": depth / self.k,
            "entropy_bpp": tree.entropy / self.k,
            "psnr": 10 * np.log10(max(self.peak, 1) ** 2 / error) if error else None,
        }
        kind = "residuals" if len(self.weights) else "pixels"
        return Model.build(kind, {name: a for name, a in arrays.items() if a.size}, facts)

    @property
    def k(self) -> int:
        return self.block[0] * self.block[1]

    @cached_property
    def codewords(self) -> Integers:
        """Rounded, as the decoder uses them; then a row of zeros, for blocks without a path."""
        rounded = np.floor(self.tree.codewords.astype(np.float64) + 0.5).astype(np.int32)
        return np.pad(rounded, ((0, 1), (0, 0)))

    @cached_property
    def counted_rates(self) -> Reals:
        """The expected depth of each subtree, by the nodes' counts."""
        return np.concatenate([[0], np.cumsum(self.tree.split_rates("depth"))])

    def expected(self, splits: int | Nodes) -> tuple[Any, Any]:
        """The expected depth and mean squared error of subtrees, on the training images."""
        known, depths, errors = self.curve.T
        at, known = self.counted_rates[splits], self.counted_rates[known.astype(int)]
        return np.interp(at, known, depths), np.expm1(np.interp(at, known, np.log1p(errors)))

    def setting(self, splits: int) -> Setting:
        """A subtree, with escapes to suit its usual error."""
        return Setting.for_error(splits, self.expected(splits)[1])

    def as_trained(self, span: int) -> Setting:
        """The whole tree. The usual error would swamp a far narrower image, so that gets less."""
        whole, narrowing = self.setting(len(self.tree.splits)), _NARROW * span / max(self.peak, 1)
        return Setting(whole.splits, whole.escape_scale * min(narrowing, 1))

    def children(self, splits: int) -> Nodes:
        """`Tree.children` of a subtree."""
        children = self.tree.children[: 2 * splits + 1]
        return np.where(children < 2 * splits, children, 0)

    def path_bits(self, raw: bool) -> Reals:
        """What each node costs as a leaf: exactly if raw, and else very nearly."""
        tree = self.tree
        return np.asarray(tree.depths if raw else np.log2(tree.counts[0] / tree.counts), np.float64)

    def spine(self, splits: int) -> Nodes:
        """The likeliest path of a subtree, below the root."""
        path, children, counts = [0], self.tree.children, self.tree.counts
        while 0 < (child := children[path[-1]]) < 2 * splits:
            path.append(child + (counts[child + 1] > counts[child]))
        return np.array(path[1:], np.int32)


def nearer_child_planes(codewords: NDArray[np.float32]) -> NDArray[np.float32]:
    return bisectors(codewords[1::2], codewords[2::2])


def _parse(model: Model) -> Codebook:
    height, width = model.array("block", np.uint8, 2).tolist()
    if not 0 < min(height, width) <= max(height, width) <= MAX_BLOCK_SIDE:
        raise FormatError("damaged model: its block is out of range")
    codewords = model.array("codewords", np.float32, None, height * width)
    counts = model.array("counts", np.uint32, len(codewords)).astype(np.float64)
    distortions = model.array("distortions", np.float32, len(codewords)).astype(np.float64)
    curve = model.array("curve", np.float64, None, 3)
    weights, splits = np.zeros((0, height * width), np.int32), np.zeros(0, np.int32)
    if model.kind == "residuals":
        shape = len(tap_offsets(height, width)), height * width
        weights = model.array("weights", np.int16, *shape).astype(np.int32)
    if len(codewords) > 1:
        splits = model.array("splits", np.uint16, len(codewords) // 2).astype(np.int32)
    if not (
        len(codewords) % 2
        and (splits <= 2 * np.arange(len(splits))).all()
        and np.bincount(splits, minlength=1).max() <= 1
        and counts.min() > 0
        and np.abs(codewords).max() <= MAX_CODEWORD
        and np.abs(weights).sum(axis=0).max() <= MAX_WEIGHT_SUM
        and 0 <= curve.min() <= curve.max() <= 1 << 34
        and curve[:, 0].max() <= len(splits)
    ):
        raise FormatError("damaged model: its tree or its weights are not valid")
    tree = Tree(splits, nearer_child_planes(codewords), codewords, counts, distortions)
    if len(splits) >= MAX_TREE_LEAVES or tree.depths.max() > MAX_TREE_DEPTH:
        raise LimitError(f"a tree may have {MAX_TREE_LEAVES} leaves and depth {MAX_TREE_DEPTH}")
    peak = model.facts.get("peak")
    peak = peak if isinstance(peak, int) and 0 <= peak < 65536 else 0
    return Codebook((height, width), weights, tree, curve, peak)
