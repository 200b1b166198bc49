"""The tree, with what it measured on its training vectors."""

import io
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsvq_codec.errors import FormatError, InputError, LimitError, UsageError
from tsvq_codec.limits import MAX_TREE_DEPTH
from tsvq_codec.trees.hull import Hull, lower_hull
from tsvq_codec.trees.search_kernel import add_upwards, descend, path_distortions

Vectors = NDArray[np.float32]  # n x k
Nodes = NDArray[np.int32]
Reals = NDArray[np.float64]
RateKind = Literal["depth", "entropy"]


# Sums of squares keep their precision in float32 while the vectors' width lies between these, and
# their distance from zero is no more than so many widths.
_LEAST_WIDTH, _MOST_WIDTH, _MOST_OFFSET = 2.0**-8, 2.0**32, 1 << 8
_SAVED = "splits", "planes", "codewords", "counts", "distortions", "forks"


def real_vectors(vectors: ArrayLike) -> NDArray[Any]:
    """A caller's vectors as an n x k array of finite numbers. A flat array is n scalars."""
    try:
        array = np.asarray(vectors)
    except ValueError:
        raise InputError("the vectors must all have one length") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        raise InputError(f"vectors must be n x k real numbers, not {array.dtype} {array.shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError("the vectors must be finite, and some are NaN or infinite")
    return array[:, None] if array.ndim == 1 else array


def check_rate_kind(by: str) -> None:
    if by not in ("depth", "entropy"):
        raise UsageError(f"by must be 'depth' or 'entropy', not {by!r}")


def check_splits(splits: Nodes) -> None:
    """Refuse splits that are not those of a tree, or make too deep a one."""
    is_in_order = ((splits >= 0) & (splits <= 2 * np.arange(len(splits)))).all()
    if not is_in_order or np.bincount(splits, minlength=1).max() > 1:
        raise FormatError("damaged model: a tree is not valid")
    nodes = splits
    for _ in range(MAX_TREE_DEPTH):
        nodes = splits[(nodes[nodes > 0] - 1) >> 1]
        if not len(nodes):
            return
    raise LimitError(f"a tree may have depth {MAX_TREE_DEPTH}")


def as_vectors(vectors: ArrayLike) -> Vectors:
    """Contiguous n x k float32; a flat array is n scalars."""
    array = np.ascontiguousarray(vectors, np.float32)
    return array[:, None] if array.ndim == 1 else array


def bisectors(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float32]:
    """The planes that send a vector to the nearer codeword of each pair."""
    normals = right.astype(np.float64) - left
    thresholds = (normals * (left + normals / 2)).sum(axis=1)
    return np.column_stack([normals, thresholds]).astype(np.float32)


class Scaling(NamedTuple):
    """Brings vectors that are huge, tiny or far from zero to where float32 can tell them apart."""

    origin: Reals
    unit: float

    @classmethod
    def that_suits(cls, components: NDArray[Any]) -> "Scaling | None":
        """None for ordinary vectors. `components` is k x n."""
        lows, highs = (ends.astype(np.float64) for ends in (components.min(1), components.max(1)))
        width, offset = (highs - lows).max(), np.maximum(lows, -highs).max()
        if components.dtype == np.float32 and offset <= _MOST_WIDTH:  # then no digit is lost
            width, offset = width or 1, 0
        if _LEAST_WIDTH <= width <= _MOST_WIDTH and offset <= _MOST_OFFSET * width:
            return None
        return cls(np.median(components, axis=1).astype(np.float64), float(width) / 1024 or 1.0)

    def applied(self, vectors: NDArray[Any]) -> Reals:
        return np.asarray((vectors - self.origin) / self.unit)


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A tree-structured vector quantizer. A leaf is known by its number as a node.

    Node 0 is the root, and split i divides node ``splits[i]`` into nodes 2i + 1 and 2i + 2.

    So the first splits of a tree, however many, are one of its subtrees.
    """

    splits: Nodes
    planes: NDArray[np.float32]  # a split's normal, then threshold; above it lies the second child
    codewords: Vectors  # of each node
    counts: Reals  # the training vectors that reach each node
    distortions: Reals  # their total distortion, if that node is a leaf
    forks: int = 0  # so many of the first splits have no plane: a search tries both children
    scaling: Scaling | None = None  # of the vectors, before they meet the planes

    def __repr__(self) -> str:
        size = f"{len(self.leaves)} leaves of {self.codewords.shape[1]} components"
        return f"<Tree: {size}, rate {self.rate:.4g}, distortion {self.distortion:.4g}>"

    @cached_property
    def children(self) -> Nodes:
        """Each node's first child, which the second follows; 0 for a leaf."""
        children = np.zeros(len(self.codewords), np.int32)
        children[self.splits] = 2 * np.arange(len(self.splits)) + 1
        return children

    @cached_property
    def leaves(self) -> Nodes:
        return np.flatnonzero(self.children == 0).astype(np.int32)

    @cached_property
    def depths(self) -> Nodes:
        depths = [0]
        for node in self.splits.tolist():
            depths += [depths[node] + 1] * 2
        return np.array(depths, np.int32)

    @property
    def rate(self) -> float:
        """The expected depth of a leaf, in bits a vector."""
        return float(self.split_rates("depth").sum())

    @property
    def entropy(self) -> float:
        """Of the leaves, in bits a vector."""
        return float(self.split_rates("entropy").sum())

    @property
    def distortion(self) -> float:
        """The mean for a vector."""
        return float(self.distortions[self.leaves].sum() / self.counts[0])

    def split_rates(self, by: RateKind) -> Reals:
        """What each split adds to the rate."""
        if by == "depth":
            return np.asarray(self.counts[self.splits] / self.counts[0])
        return self._split_drops(self.counts * np.log2(np.maximum(self.counts, 1e-300)))

    def split_gains(self) -> Reals:
        """What each split takes off the distortion."""
        return self._split_drops(self.distortions)

    def _split_drops(self, totals: Reals) -> Reals:
        return np.asarray((totals[self.splits] - totals[1::2] - totals[2::2]) / self.counts[0])

    def hull(self, by: RateKind) -> Hull:
        check_rate_kind(by)
        return lower_hull(self.splits, self.split_gains(), self.split_rates(by), self.distortion)

    def curve(self, by: RateKind = "depth") -> tuple[Reals, Reals]:
        """The rates and the distortions of the optimal subtrees, from the root alone upwards."""
        hull = self.hull(by)
        return hull.rates, hull.distortions

    def encode(self, vectors: ArrayLike) -> Nodes:
        """The leaf to which each of n x k vectors descends."""
        return self.search(real_vectors(vectors))

    def search(self, vectors: NDArray[Any]) -> Nodes:
        """`encode`, for vectors that are known to be finite numbers."""
        length, given = self.codewords.shape[1], (*vectors.shape, 1)[1]
        if given != length:
            raise InputError(f"this tree takes vectors of {length} components, not {given}")
        moved = as_vectors(self.scaling.applied(vectors) if self.scaling else vectors)
        starts = self.first(self.forks).leaves if self.forks else [0]
        found: list[Nodes] = [descend(self.children, self.planes, moved, node) for node in starts]
        if not self.forks:
            return found[0]
        errors = [np.square(moved - self.codewords[leaves]).sum(axis=1) for leaves in found]
        return np.asarray(np.choose(np.argmin(errors, axis=0), found))

    def decode(self, leaves: ArrayLike) -> Vectors:
        """The codewords of these leaves, or of any nodes, as n x k."""
        return self.codewords.take(self._nodes(leaves), axis=0)

    def path(self, leaf: int | np.integer[Any]) -> str:
        """The steps from the root to a leaf, or to any node: "0" to a first child, else "1"."""
        node, steps = self._nodes(leaf).item(), ""
        while node:
            split, side = divmod(node - 1, 2)
            node, steps = int(self.splits[split]), str(side) + steps
        return steps

    def pack(self, leaves: ArrayLike) -> bytes:
        """The leaves' paths as bits: the first step of every path, then the second, and so on."""
        from tsvq_codec.entropy.raw_kernel import write_paths

        nodes = self._nodes(leaves).ravel()
        if self.children[nodes].any():
            raise InputError("only leaves can be packed, and some of these nodes have children")
        return bytes(write_paths(self.splits, nodes))

    def unpack(self, data: bytes, count: int, *, partial: bool = False) -> Nodes:
        """The `count` leaves that `pack` was given.

        With `partial`, the data may be cut short, and each path gives the node that it has reached.
        """
        from tsvq_codec.entropy.raw_kernel import read_paths

        most = 8 * len(data) if len(self.splits) and not partial else (1 << 31) - 1
        if 0 <= count <= most:
            nodes, fitted = read_paths(self.children, data, count)
            if fitted or partial:
                return np.asarray(nodes)
        raise FormatError(f"these bytes are not {count} paths of this tree")

    def _nodes(self, numbers: ArrayLike) -> Nodes:
        nodes, end = np.asarray(numbers), len(self.codewords)
        if nodes.size and not (nodes.dtype.kind in "iu" and nodes.min() >= 0 and nodes.max() < end):
            raise InputError(f"this tree's nodes are the whole numbers from 0 to {end - 1}")
        return nodes.astype(np.int32, copy=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tree as a NumPy .npz file, in place of any file of that name."""
        from tsvq_codec.storage.locate import locate

        arrays = {name: getattr(self, name) for name in _SAVED}
        file = io.BytesIO()
        np.savez(file, **arrays, **(self.scaling._asdict() if self.scaling else {}))
        locate(path).write_bytes(file.getvalue(), force=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Tree":
        """Read a file that `save` wrote."""
        from zipfile import BadZipFile

        from tsvq_codec.storage.locate import locate

        location = locate(path)
        try:
            with location.open() as file:
                saved: dict[str, Any] = dict(np.lib.npyio.NpzFile(file))
            scaling = Scaling(saved["origin"], float(saved["unit"])) if "unit" in saved else None
            saved["forks"] = int(saved["forks"])
            tree = cls(**{name: saved[name] for name in _SAVED}, scaling=scaling)
            tree._check()
        except (ValueError, TypeError, KeyError, EOFError, BadZipFile):
            raise FormatError(f"{location} is damaged, or is not a saved tree") from None
        return tree

    def _check(self) -> None:
        """The kernels check no bounds."""
        (splits,), (nodes, k) = self.splits.shape, self.codewords.shape
        if not (
            self.splits.dtype == np.int32
            and self.planes.dtype == np.float32
            and self.planes.shape == (splits, k + 1)
            and self.counts.shape == self.distortions.shape == (nodes,) == (2 * splits + 1,)
            and 0 <= self.forks <= min(splits, 2)
            and (self.scaling is None or self.scaling.origin.shape == (k,))
        ):
            raise FormatError("a tree's arrays do not fit each other")
        check_splits(self.splits)

    def scaled_back(self, scaling: Scaling, power: float) -> "Tree":
        """A tree that was grown on scaled vectors, for those from before. Codewords are float64."""
        codewords: Any = scaling.origin + scaling.unit * self.codewords.astype(np.float64)
        distortions = self.distortions * np.float64(scaling.unit) ** power
        return replace(self, codewords=codewords, distortions=distortions, scaling=scaling)

    def subtree(self, chosen: NDArray[np.integer[Any]]) -> "Tree":
        """The tree of these splits, in this order; each must come after the one above it."""
        nodes = np.concatenate([[0], (2 * chosen[:, None] + [1, 2]).ravel()])
        numbers = np.zeros(len(self.codewords), np.int32)
        numbers[nodes] = np.arange(len(nodes))
        return Tree(
            numbers[self.splits[chosen]],
            self.planes[chosen],
            self.codewords[nodes],
            self.counts[nodes],
            self.distortions[nodes],
            int(np.count_nonzero(chosen < self.forks)),
            self.scaling,
        )

    def first(self, splits: int) -> "Tree":
        """The subtree of the first so many splits. Nodes keep their numbers."""
        return self.subtree(np.arange(splits))

    def totals(self, values: NDArray[Any]) -> Reals:
        """Each node's value (or row of values) plus those of all the nodes below it."""
        totals = values.astype(np.float64, order="C")
        add_upwards(self.splits, totals.reshape(len(totals), -1))
        return totals

    def measured(self, vectors: ArrayLike, power: float = 2.0) -> "Tree":
        """The same tree, with the counts and distortions of these vectors."""
        vectors = as_vectors(vectors)
        leaves = self.search(vectors)
        counts = self.totals(np.bincount(leaves, minlength=len(self.codewords)))
        distortions = path_distortions(self.splits, self.codewords, vectors, leaves, power)
        return replace(self, counts=counts, distortions=distortions)
