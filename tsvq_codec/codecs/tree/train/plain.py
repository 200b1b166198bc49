"""Trains a pixels model, which is one tree in stored units, and prunes any plain codebook."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.tree.codebook import PlainCodebook
from tsvq_codec.codecs.tree.encode.quantize import Original
from tsvq_codec.codecs.tree.encode.subtrees import Setting, Subtrees
from tsvq_codec.codecs.tree.estimators import Block, FixedWeights
from tsvq_codec.codecs.tree.train.sample import Window, sample_for_one_tree
from tsvq_codec.limits import MAX_TREE_LEAVES
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.lloyd import nearest_distortion
from tsvq_codec.trees.pruning import nest
from tsvq_codec.trees.tree import Tree, Vectors, bisectors

_SAMPLE_VECTORS, _SAMPLE_PIXELS = 1 << 21, 1 << 24  # the sample's bounds
_OVERGROWTH = 1.3  # of the budget, before pruning
_MAX_DEPTH = 32
_CURVE_POINTS = 12


@dataclass(frozen=True)
class _Pass:
    """What coding the sample gave."""

    vectors: Vectors
    depth: float
    mean_squared_error: float


def train(groups: Sequence[TrainingGroup], training: Training, block: Block) -> Model:
    k = block[0] * block[1]
    book = _with_tree(block, grow(np.zeros((1, k), np.float32)))
    windows = sample_for_one_tree(groups, book, min(_SAMPLE_VECTORS * k, _SAMPLE_PIXELS), training)
    originals = [window.original for window in windows]
    vectors = _code(book, Setting(0, math.inf), originals, training.threads).vectors
    budget = (training.rate or math.inf) * k

    tree = _grow(vectors, budget, training)
    counted = tree.measured(vectors)  # by squared error, whatever the power
    rates = np.cumsum(counted.split_rates("depth"))
    tree = counted.first(int(np.searchsorted(rates, budget, "right")))
    tree = tree if training.prune else nest(tree).tree
    leaf_counts = np.where(tree.children == 0, np.maximum(tree.counts, 1), 0)
    book = _with_tree(block, replace(tree, counts=tree.totals(leaf_counts)))

    # Escapes lower the error, so that of each subtree is measured by coding the sample.
    errors, curve = _subtree_errors(book.tree), []
    for splits in sorted({*Subtrees(book).spread(_CURVE_POINTS), len(tree.splits)}):
        coded = _code(book, Setting.for_error(splits, errors[splits]), originals, training.threads)
        curve.append((splits, coded.depth, coded.mean_squared_error))
    facts = {
        "rate": training.rate,
        "training_vectors": len(vectors),
        "nearest_distortion": nearest_distortion(tree.codewords[tree.leaves], vectors),
        "distortion_power": training.distortion_power,
        "pruned": training.prune,
        "seed": training.seed,
    }
    return _to_model(replace(book, curve=np.array(curve), peak=_usual_peak(windows)), facts)


def prune(model: Model, book: PlainCodebook, rate: float) -> Model:
    """The largest nested subtree within `rate` bits a pixel, as expected depth."""
    depths, errors = Subtrees(book).expected(np.arange(len(book.tree.splits) + 1, dtype=np.int32))
    if depths[-1] <= rate * book.k:
        return model
    splits = int(np.flatnonzero(depths <= rate * book.k).max(initial=0))
    point = splits, depths[splits], errors[splits]
    curve = np.vstack([book.curve[book.curve[:, 0] < splits], point])
    book = PlainCodebook.build(book.block, book.weights, book.tree.first(splits), curve, book.peak)
    return _to_model(book, model.facts | {"rate": rate, "pruned": True, "nearest_distortion": None})


def _with_tree(block: Block, tree: Tree) -> PlainCodebook:
    return PlainCodebook.build(block, FixedWeights.none(block), tree, np.zeros((1, 3)))


def _to_model(book: PlainCodebook, facts: dict[str, Any]) -> Model:
    tree, (depth, error) = book.tree, book.curve[-1, 1:]
    measured = {
        "block": list(book.block),
        "leaves": len(tree.leaves),
        "depth": int(tree.depths.max()),
        "bits_per_pixel": depth / book.k,
        "entropy_bpp": tree.entropy / book.k,
        "psnr": 10 * np.log10(max(book.peak, 1) ** 2 / error) if error else None,
    }
    return book.to_model(facts | measured)


def _usual_peak(windows: Sequence[Window]) -> int:
    """A root mean square, since the widest images have most of the error."""
    squares = [window.peak**2 for window in windows]
    weights = [window.original.tile.count for window in windows]
    return round(math.sqrt(np.average(squares, weights=weights)))


def _code(book: PlainCodebook, setting: Setting, originals: list[Original], threads: int) -> _Pass:
    def code(original: Original) -> tuple[Vectors, int, int, int]:
        decoded = np.empty_like(original.pixels)
        chosen = setting.quantize(book, original, decoded, keep_vectors=True)
        bits = int(book.tree.depths.take(chosen.leaves).sum())
        return chosen.vectors, bits, *original.squared_error(decoded)

    parts, bits, squared, samples = zip(*thread_map(code, originals, threads), strict=True)
    vectors = np.concatenate(parts)
    return _Pass(vectors, sum(bits) / len(vectors), sum(squared) / sum(samples))


def _grow(vectors: Vectors, budget: float, training: Training) -> Tree:
    """With its splits in the order in which a smaller budget keeps them."""
    leaves = training.max_leaves or MAX_TREE_LEAVES
    tree = grow(
        vectors,
        rate=budget * _OVERGROWTH + 1 if training.prune else budget,
        max_leaves=min(4 * leaves, MAX_TREE_LEAVES) if training.prune else leaves,
        power=training.distortion_power,
        max_depth=_MAX_DEPTH,
        # Long tails would take all the leaves for almost no rate, and learn the sample by heart.
        min_cell=max(min(4, len(vectors) // 1024), len(vectors) // MAX_TREE_LEAVES),
        seed=training.seed,
        threads=training.threads,
        progress=lambda grown: training.progress(grown / 2),
    )
    if training.prune:
        tree = nest(tree).tree
        tree = tree.first(min(len(tree.splits), leaves - 1))
    return replace(tree, planes=bisectors(tree.codewords[1::2], tree.codewords[2::2]))


def _subtree_errors(tree: Tree) -> np.ndarray:
    """The mean squared error of each subtree, for a tree that was measured by squared error."""
    above = np.append(np.cumsum(tree.split_gains()[::-1])[::-1], 0)
    return np.asarray(np.maximum(tree.distortion + above, 0) / tree.codewords.shape[1])
