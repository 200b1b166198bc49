"""Sorts the residuals of a sample into classes, and gives each class its trees."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.training_set import Training
from tsvq_codec.codecs.tree.codebook import ClassCodebook
from tsvq_codec.codecs.tree.encode.search import Search
from tsvq_codec.codecs.tree.estimators import Block, Integers
from tsvq_codec.codecs.tree.forest import Classes
from tsvq_codec.codecs.tree.train import growing, spread
from tsvq_codec.codecs.tree.train.growing import GrownTree
from tsvq_codec.limits import MAX_TREE_LEAVES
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
_DEAD_ZONE = 0.4
# Outliers are left to escapes. These are mean squared errors, over the slope of their tree.
_REFINING_REACH, _LLOYD_REACH = 12, 30

_LEAST_TRELLIS_LEAVES = 5  # of a tree: zero, and two on each branch
_SETTLING_VECTORS, _SETTLING_VECTORS_A_LEAF = 3000, 40  # of a class
_OVERSHOOT = 1.8  # of a Lloyd step while trees settle, which halves the steps that they need
_ROUND = 96  # the blocks of a usual diagonal
_LEAST_ERROR = 0.01  # keeps a vector that lies on its codeword from having all the weight


@dataclass(frozen=True)
class Paths:
    """What coding a sample gave, for each path."""

    vectors: Vectors
    cells: Integers  # of the class table; -1 for a refining path
    leaves: Nodes
    is_zero: NDArray[np.bool_]  # whether it was coded as zero, without an escape


def with_new_trees(
    book: ClassCodebook, paths: Paths, training: Training, settling_steps: int
) -> ClassCodebook:
    first = np.flatnonzero(paths.cells >= 0)
    count = training.classes or min(_DEFAULT_CLASSES, len(first) // _LEAST_VECTORS_A_CLASS + 1)
    table = _class_table(paths.cells[first], book.block, count)
    owners = table.ravel()[paths.cells[first]]
    ends = np.cumsum(np.bincount(owners, minlength=table.max() + 1))
    members = np.split(first[np.argsort(owners, kind="stable")], ends[:-1])
    # A lone class is the papers' codec, with one tree and one path a block.
    most_leaves = training.max_leaves or MAX_TREE_LEAVES
    has_trellis = count > 1 and book.k > 1 and most_leaves >= _LEAST_TRELLIS_LEAVES
    each, coarsening = (2, growing.coarsening(book.k)) if has_trellis else (1, 1)
    # A whole tree has both halves' leaves, and the zero codeword.
    max_leaves = min((most_leaves - 1) // (2 * each), _MOST_GROWN_LEAVES)

    def grow_tree(vectors: Vectors, is_zero: NDArray[np.bool_], refinements: int) -> GrownTree:
        slope = growing.squared_slope(refinements, book.k) * coarsening
        return growing.grow_tree(vectors, is_zero, slope, max_leaves, training)

    def grow_class(chosen: NDArray[np.intp]) -> tuple[GrownTree, int, Vectors]:
        """Its tree, its refining paths, and the vectors that the first of those would get."""
        vectors, refinements = paths.vectors[chosen], 0
        if count > 1 and len(vectors):
            refinements = growing.refinements_for(growing.ideal_bits(vectors), training.rate or 1)
        is_zero = _is_quiet(vectors, _DEAD_ZONE * growing.squared_slope(refinements, book.k))
        if not (refinements or has_trellis):
            is_zero = paths.is_zero[chosen]
        tree = grow_tree(vectors, is_zero, refinements)
        if not refinements:
            return tree, 0, vectors[:0]
        gain = growing.refining_gain(book.k) ** (refinements - 1) * math.sqrt(coarsening)
        return tree, refinements, tree.leftovers(vectors[~is_zero]) / np.float32(gain)

    grown = thread_map(grow_class, members, training.threads)
    trees, refinements = [each[0] for each in grown], [each[1] for each in grown]
    if any(refinements):
        vectors = np.concatenate([each[2] for each in grown])
        # The few that lie far outside their first tree would take most of this one's leaves.
        vectors = vectors[_is_quiet(vectors, _REFINING_REACH * growing.squared_slope(1, book.k))]
        is_zero = _is_quiet(vectors, _DEAD_ZONE * growing.squared_slope(0, book.k))
        trees.append(grow_tree(vectors, is_zero, 0))
        refinements.append(0)
    trees = _within_size(trees, book, training.prune, each * each)
    if has_trellis:
        mirrored = tuple(tree for grown in trees for tree in grown.pair())
    else:
        mirrored = tuple(tree.mirrored() for tree in trees)
    counts = np.repeat(refinements, each).astype(np.int32)
    gains = growing.refining_gains(book.k, counts)
    statistics = [(growing.squared_slope(count, book.k), 1, 1) for count in counts.tolist()]
    classes = Classes(mirrored, table * np.uint8(each), counts, gains, has_trellis)
    book = book.with_classes(classes, np.array(statistics, np.float32))
    if has_trellis:
        book = _settled(book, paths.vectors[first], paths.cells[first], settling_steps)
    return book


def _settled(book: ClassCodebook, vectors: Vectors, cells: Integers, steps: int) -> ClassCodebook:
    """After many Lloyd steps on some of the vectors, in which a class's trees come to interleave.

    The steps are outside the closed loop, which makes them quick.
    """
    trees = book.classes.table.ravel()[cells].astype(np.int32)
    sizes = np.array([len(tree.half_codewords) for tree in book.classes.trees])
    shares = (_SETTLING_VECTORS + _SETTLING_VECTORS_A_LEAF * sizes) / np.maximum(
        np.bincount(trees, minlength=len(sizes)), 1
    )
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
    """Prune at a price for each leaf, which rises until the model is small enough."""
    taken = len(book.to_model({}).data) - sum(a.nbytes for a in book.classes.arrays().values())
    room = max(_MODEL_BYTES - taken - book.classes.table.nbytes, _LEAST_TREE_BYTES)
    most = max(min(room // (2 * book.k + 4), _MOST_LEAVES) // copies, 2 * len(trees))
    price = _LEAF_PRICE
    if prune:
        trees = [tree.pruned(price) for tree in trees]
    while (excess := sum(len(tree.half.leaves) for tree in trees) / most) > 1:
        price *= min(max(excess**2, 1.05), 2)
        trees = [tree.pruned(price) for tree in trees]
    return trees
