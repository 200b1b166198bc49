"""Sorts the residuals of a sample into classes, and gives each class its trees."""

import math
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.training_set import Training
from tsvq_codec.codecs.tree.codebook import ClassCodebook
from tsvq_codec.codecs.tree.encode.search import Search
from tsvq_codec.codecs.tree.estimators import Block, Integers
from tsvq_codec.codecs.tree.forest import Classes
from tsvq_codec.codecs.tree.train import growing, spread
from tsvq_codec.codecs.tree.train.growing import GrownTree
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.lloyd import lloyd, nearest
from tsvq_codec.trees.tree import Nodes, Vectors

_DEFAULT_CLASSES = 40
_LEAST_VECTORS_A_CLASS = 4000  # unless the number of classes is given
_CLUSTERED_CELLS = 20_000  # drawn from the class table, by their use
_USE_POWER = 0.75  # below 1, so that rare cells, whose blocks take many bits, get more classes
_QUIET_RESOLUTION = 0.25  # classes tell variances apart down to this share of the floor

_MODEL_BYTES = 290_000  # so that the file, with its facts, stays below 300 kB
_LEAST_TREE_BYTES = 50_000  # however large the networks are
_MOST_LEAVES = 30_000  # of all the half trees
_MOST_GROWN_LEAVES = 6000  # of one whole tree
_LEAF_PRICE = 4.0  # in bits, at least: what a leaf must save on the sample to be worth having
# A new tree codes as zero the vectors whose mean square is below this many times its slope.
_DEAD_ZONE, _TRELLIS_DEAD_ZONE = 1.1, 0.4
# Outliers are left to escapes. These are mean squared errors, over the slope of their tree.
_REFINING_REACH, _LLOYD_REACH = 12, 30

_LEAST_TRELLIS_LEAVES = 5  # of a tree: zero, and two on each branch
_SETTLING_VECTORS, _SETTLING_VECTORS_A_LEAF = 3000, 40  # of a class
_OVERSHOOT = 1.8  # of a Lloyd step while trees settle, which halves the steps that they need
_ROUND = 96  # the blocks of a usual diagonal
_LEAST_ERROR = 0.01  # keeps a vector that lies on its codeword from having all the weight


class Paths(NamedTuple):
    """What coding a sample gave, for each path."""

    vectors: Vectors
    leaves: Nodes
    cells: Integers  # of the class table; -1 for a refining path


def with_new_trees(
    book: ClassCodebook, paths: Paths, training: Training, settling_steps: int
) -> ClassCodebook:
    """New classes for a sample's residuals, and new trees, which take so many steps to settle."""
    vectors, cells = paths.vectors[paths.cells >= 0], paths.cells[paths.cells >= 0]
    count = training.classes or min(_DEFAULT_CLASSES, len(cells) // _LEAST_VECTORS_A_CLASS + 1)
    table = _class_table(cells, book.block, count)
    owners = table.ravel()[cells]
    ends = np.cumsum(np.bincount(owners, minlength=table.max() + 1))
    members = np.split(vectors[np.argsort(owners, kind="stable")], ends[:-1])
    # A lone class is the papers' codec, with one tree and one path a block.
    has_room = (training.max_leaves or _MOST_GROWN_LEAVES) >= _LEAST_TRELLIS_LEAVES
    has_trellis = count > 1 and book.k > 1 and has_room
    trees, refinements = _grow_trees(members, training, has_trellis, may_refine=count > 1)
    each = 2 if has_trellis else 1
    trees = _within_size(trees, book, training.prune, each * each)
    pairs = (tree.pair() if has_trellis else [tree.mirrored()] for tree in trees)
    counts = np.repeat(refinements, each).astype(np.int32)
    gains = growing.refining_gains(book.k, counts)
    classes = Classes(tuple(chain(*pairs)), table * np.uint8(each), counts, gains, has_trellis)
    statistics = [(growing.squared_slope(count, book.k), 1, 1) for count in counts.tolist()]
    book = book.with_classes(classes, np.array(statistics, np.float32))
    if has_trellis:
        return _settled(book, vectors, 2 * owners.astype(np.int32), settling_steps)
    return book


def _grow_trees(
    members: list[Vectors], training: Training, for_trellis: bool, may_refine: bool
) -> tuple[list[GrownTree], list[int]]:
    """A tree for each class's vectors, then any refining tree; and each one's refining paths."""
    k = members[0].shape[1]
    coarsening = growing.coarsening(k) if for_trellis else 1
    dead_zone = _TRELLIS_DEAD_ZONE if for_trellis else _DEAD_ZONE
    # A whole tree has the zero codeword and two halves, each of which a trellis doubles.
    most_leaves = min(training.max_leaves or _MOST_GROWN_LEAVES, _MOST_GROWN_LEAVES)
    most_leaves = (most_leaves - 1) // (4 if for_trellis else 2)

    def grow_tree(vectors: Vectors, refinements: int, dead_zone: float) -> GrownTree:
        slope = growing.squared_slope(refinements, k)
        is_zero = _is_quiet(vectors, dead_zone * slope)
        return growing.grow_tree(vectors, is_zero, slope * coarsening, most_leaves, training)

    def grow_class(vectors: Vectors) -> tuple[GrownTree, int, Vectors]:
        """Its tree, its refining paths, and the vectors that the first of those would get."""
        refinements = 0
        if may_refine and len(vectors):
            refinements = growing.refinements_for(growing.ideal_bits(vectors), training.rate or 1)
        tree = grow_tree(vectors, refinements, dead_zone)
        if not refinements:
            return tree, 0, vectors[:0]
        gain = growing.refining_gain(k) ** (refinements - 1) * math.sqrt(coarsening)
        return tree, refinements, tree.leftovers(vectors) / np.float32(gain)

    trees, refinements, leftovers = zip(
        *thread_map(grow_class, members, training.threads), strict=True
    )
    if not any(refinements):
        return [*trees], [*refinements]
    vectors = np.concatenate(leftovers)
    # The few that lie far outside their first tree would take most of this one's leaves.
    vectors = vectors[_is_quiet(vectors, _REFINING_REACH * growing.squared_slope(1, k))]
    return [*trees, grow_tree(vectors, 0, _TRELLIS_DEAD_ZONE)], [*refinements, 0]


def _settled(book: ClassCodebook, vectors: Vectors, trees: Integers, steps: int) -> ClassCodebook:
    """After Lloyd steps in which each class's two trees come to interleave.

    They are taken outside the closed loop, and on only some of the vectors, which makes them quick.
    """
    sizes = np.array([len(tree.half_codewords) for tree in book.classes.trees])
    wanted = _SETTLING_VECTORS + _SETTLING_VECTORS_A_LEAF * sizes
    shares = wanted / np.maximum(np.bincount(trees, minlength=len(sizes)), 1)
    kept = np.random.default_rng(0).random(len(trees)) < shares[trees]
    vectors, trees = vectors[kept], trees[kept]
    for _ in range(steps):
        book = with_refined_trees(book, *_open_loop(book, vectors, trees), _OVERSHOOT)
    return book


def _open_loop(book: ClassCodebook, vectors: Vectors, trees: Integers) -> tuple[Vectors, Nodes]:
    """The vector and the leaf of every path that these residuals take, refining ones included."""
    forest, search = book.forest, Search.of_classes(book, False).leaf_search(book.k, _ROUND)
    all_vectors, all_leaves = [vectors], [search.search(vectors, trees)]
    to_come, gains = forest.refinements[trees], np.ones((len(trees), 1), np.float32)
    while (going_on := to_come > 0).any():
        left = ((all_vectors[-1] - forest.codewords[all_leaves[-1]]) * gains)[going_on]
        to_come = to_come[going_on] - 1
        gains, trees = forest.gains[to_come, None], np.full_like(to_come, forest.refining_tree)
        all_vectors.append(left / gains)
        all_leaves.append(search.search(all_vectors[-1], trees))
    return np.concatenate(all_vectors), np.concatenate(all_leaves)


def with_refined_trees(
    book: ClassCodebook, vectors: Vectors, leaves: Nodes, overshoot: float = 1
) -> ClassCodebook:
    """One Lloyd step, on the leaves that the encoder chose for these vectors."""
    forest, nodes = book.forest, len(book.forest.children)

    def totals(values: NDArray[np.float32] | None) -> NDArray[np.float64]:
        return np.bincount(leaves, values, nodes).astype(np.float64)

    misses = vectors - forest.codewords.take(leaves, axis=0)
    errors = np.einsum("ij,ij->i", misses, misses)
    slopes = np.array([growing.squared_slope(count, book.k) for count in forest.refinements])
    # An outlier counts for its leaf's frequency, and does not move its codeword.
    outliers = errors > (_LLOYD_REACH * book.k * slopes)[forest.tree_of(leaves)]
    misses[outliers], errors[outliers] = 0, 0
    counts, squared = totals(None), totals(errors)
    sums = counts[:, None] * forest.codewords
    if book.power == 2:
        sums += np.column_stack([totals(component) for component in misses.T])
    else:
        # A step towards the centroid of this power, by a reweighted mean, damped above power 2.
        weights = (errors + _LEAST_ERROR) ** (book.power / 2 - 1)
        moves = np.column_stack([totals(weights * component) for component in misses.T])
        sums += moves * (counts / (totals(weights) + 1e-30) / max(book.power - 1, 1))[:, None]
    trees, statistics = [], book.statistics.copy()
    for number, tree in enumerate(book.classes.trees):
        own = slice(forest.roots[number], forest.roots[number + 1])
        trees.append(growing.lloyd_step(tree, counts[own], sums[own], overshoot))
        total = max(counts[own].sum(), 1)
        statistics[number, 1:] = total, np.clip(squared[own].sum() / total, 1e-6, 1e9)
    return book.with_classes(replace(book.classes, trees=tuple(trees)), statistics)


def _is_quiet(vectors: Vectors, mean_square: float) -> NDArray[np.bool_]:
    return np.asarray(np.square(vectors).mean(axis=1) < mean_square)


def _class_table(cells: Integers, block: Block, classes: int) -> NDArray[np.uint8]:
    """Cluster the cells by the spread that they stand for. Classes go from quiet to busy."""
    points = np.log2(spread.cell_variances(block) + _QUIET_RESOLUTION * spread.FLOOR)
    uses = np.bincount(cells, minlength=math.prod(spread.TABLE_SHAPE)) ** _USE_POWER
    sample = points.repeat(np.ceil(uses / uses.sum() * _CLUSTERED_CELLS).astype(int), axis=0)
    # With a slope, however small, the grower takes the largest gain first.
    tree = grow(sample, max_leaves=classes, slope=1e-6)
    centres, _ = lloyd(tree.codewords[tree.leaves], sample)
    table = nearest(centres[np.argsort(centres.sum(axis=1), kind="stable")], points)
    return table.astype(np.uint8).reshape(spread.TABLE_SHAPE)


def _within_size(
    trees: list[GrownTree], book: ClassCodebook, prune: bool, copies: int
) -> list[GrownTree]:
    """Prune at a price for each leaf, which rises until the model is small enough.

    The model will hold so many `copies` of each leaf.
    """
    taken = len(book.to_model({}).data) - sum(a.nbytes for a in book.classes.arrays().values())
    room = max(_MODEL_BYTES - taken - book.classes.table.nbytes, _LEAST_TREE_BYTES)
    most = max(min(room // (2 * book.k + 4), _MOST_LEAVES) // copies, 2 * len(trees))
    price = _LEAF_PRICE * copies
    if prune:
        trees = [tree.pruned(price) for tree in trees]
    while (excess := sum(len(tree.half.leaves) for tree in trees) / most) > 1:
        price *= min(max(excess**2, 1.15), 4)
        trees = [tree.pruned(price) for tree in trees]
    return trees
