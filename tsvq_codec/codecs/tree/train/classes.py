"""Sorts the residuals of a sample into classes, and gives each class its tree."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.training_set import Training
from tsvq_codec.codecs.tree.codebook import ClassCodebook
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
_MOST_GROWN_LEAVES = 4096  # of one half tree
_LEAF_PRICE = 4.0  # in bits, at least: what a leaf must save on the sample to be worth having
# A tree that the closed loop has not used yet codes as zero the vectors whose mean square is below
# this many times its slope.
_DEAD_ZONE, _REFINING_DEAD_ZONE = 1.1, 0.55
# Outliers are left to escapes. These are mean squared errors, over the slope of their tree.
_REFINING_REACH, _LLOYD_REACH = 12, 30
_LEAST_ERROR = 0.01  # keeps a vector that lies on its codeword from having all the weight


@dataclass(frozen=True)
class Paths:
    """What coding a sample gave, for each path."""

    vectors: Vectors
    cells: Integers  # of the class table; -1 for a refining path
    leaves: Nodes
    is_zero: NDArray[np.bool_]  # whether it was coded as zero, without an escape


def with_new_trees(book: ClassCodebook, paths: Paths, training: Training) -> ClassCodebook:
    first = np.flatnonzero(paths.cells >= 0)
    count = training.classes or min(_DEFAULT_CLASSES, len(first) // _LEAST_VECTORS_A_CLASS + 1)
    table = _class_table(paths.cells[first], book.block, count)
    owners = table.ravel()[paths.cells[first]]
    ends = np.cumsum(np.bincount(owners, minlength=table.max() + 1))
    members = np.split(first[np.argsort(owners, kind="stable")], ends[:-1])
    # A whole tree has both halves' leaves, and the zero codeword.
    max_leaves = (training.max_leaves - 1) // 2 if training.max_leaves else _MOST_GROWN_LEAVES

    def grow_tree(vectors: Vectors, is_zero: NDArray[np.bool_], refinements: int) -> GrownTree:
        slope = growing.squared_slope(refinements, book.k)
        return growing.grow_tree(vectors, is_zero, slope, max_leaves, training)

    def grow_class(chosen: NDArray[np.intp]) -> tuple[GrownTree, int, Vectors]:
        """Its tree, its refining paths, and the vectors that the first of those would get."""
        vectors, refinements = paths.vectors[chosen], 0
        if count > 1 and len(vectors):  # a lone class is the papers' codec, with one path a block
            refinements = growing.refinements_for(growing.ideal_bits(vectors), training.rate or 1)
        if not refinements:
            return grow_tree(vectors, paths.is_zero[chosen], 0), 0, vectors[:0]
        is_zero = _is_quiet(vectors, _DEAD_ZONE * growing.squared_slope(refinements, book.k))
        tree = grow_tree(vectors, is_zero, refinements)
        gain = np.float32(growing.refining_gain(book.k) ** (refinements - 1))
        return tree, refinements, tree.leftovers(vectors[~is_zero]) / gain

    grown = thread_map(grow_class, members, training.threads)
    trees, refinements = [each[0] for each in grown], [each[1] for each in grown]
    if any(refinements):
        vectors = np.concatenate([each[2] for each in grown])
        # The few that lie far outside their first tree would take most of this one's leaves.
        vectors = vectors[_is_quiet(vectors, _REFINING_REACH * growing.squared_slope(1, book.k))]
        is_zero = _is_quiet(vectors, _REFINING_DEAD_ZONE * growing.squared_slope(0, book.k))
        trees.append(grow_tree(vectors, is_zero, 0))
        refinements.append(0)
    trees, counts = _within_size(trees, book, training.prune), np.array(refinements, np.int32)
    mirrored = tuple(tree.mirrored() for tree in trees)
    classes = Classes(mirrored, table, counts, growing.refining_gains(book.k, counts))
    return book.with_classes(classes, np.array([(tree.slope, 1, 1) for tree in trees], np.float32))


def with_refined_trees(book: ClassCodebook, paths: Paths) -> ClassCodebook:
    """One Lloyd step, on the leaves that the encoder chose for these paths in the closed loop."""
    forest, nodes = book.forest, len(book.forest.children)

    def totals(values: NDArray[np.float32] | None) -> NDArray[np.float64]:
        return np.bincount(paths.leaves, values, nodes).astype(np.float64)

    misses = paths.vectors - forest.codewords[paths.leaves]
    errors = np.einsum("ij,ij->i", misses, misses)
    slopes = np.array([growing.squared_slope(count, book.k) for count in forest.refinements])
    # An outlier counts for its leaf's frequency, and does not move its codeword.
    outliers = errors > (_LLOYD_REACH * book.k * slopes)[forest.tree_of(paths.leaves)]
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
        trees.append(growing.lloyd_step(tree, counts[own], sums[own]))
        vectors = max(counts[own].sum(), 1)
        statistics[number, 1:] = vectors, np.clip(squared[own].sum() / vectors, 1e-6, 1e9)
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


def _within_size(trees: list[GrownTree], book: ClassCodebook, prune: bool) -> list[GrownTree]:
    """Prune at a price for each leaf, which rises until the model is small enough."""
    taken = len(book.to_model({}).data) - sum(a.nbytes for a in book.classes.arrays().values())
    room = max(_MODEL_BYTES - taken - book.classes.table.nbytes, _LEAST_TREE_BYTES)
    most = max(min(room // (2 * book.k + 4), _MOST_LEAVES), 2 * len(trees))
    price = _LEAF_PRICE
    if prune:
        trees = [tree.pruned(price) for tree in trees]
    while (excess := sum(len(tree.half.leaves) for tree in trees) / most) > 1:
        price *= min(max(excess**2, 1.05), 2)
        trees = [tree.pruned(price) for tree in trees]
    return trees
