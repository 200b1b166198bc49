"""Trains a pixels or residuals model, and prunes one to a lower rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook, Integers, Setting, nearer_child_planes
from tsvq_codec.codecs.blocks.encode.ladder import climb
from tsvq_codec.codecs.blocks.encode.quantize import quantize
from tsvq_codec.codecs.blocks.planes import Levels
from tsvq_codec.codecs.blocks.train.predictor import fit_predictor
from tsvq_codec.codecs.blocks.train.tiles import Tile, sample_tiles
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.errors import InputError
from tsvq_codec.limits import MAX_TREE_LEAVES
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.tree.grow import grow
from tsvq_codec.tree.lloyd import nearest_distortion
from tsvq_codec.tree.prune import nest
from tsvq_codec.tree.tree import Tree, Vectors

DEFAULT_BLOCK = 2, 2
_SAMPLE_VECTORS, _SAMPLE_PIXELS = 1 << 21, 1 << 24  # the sample's bounds
_ROUNDS = 4  # of growing on the residuals that the previous tree left
_OVERGROWTH = 1.3  # of the budget, before pruning
_MAX_DEPTH = 32
_CURVE_POINTS = 12


@dataclass(frozen=True)
class Pass:
    """What coding the sample gave."""

    vectors: Vectors
    decoded: list[Levels]
    depth: float
    mean_squared_error: float


def train(groups: Sequence[TrainingGroup], training: Training) -> Model:
    block = training.block or DEFAULT_BLOCK
    k = block[0] * block[1]
    pixels = min(_SAMPLE_VECTORS * k, _SAMPLE_PIXELS)
    tiles = sample_tiles(groups, block, pixels, training.seed, training.threads)
    if not tiles:
        raise InputError("nothing to train on: the images hold only padding, or one constant value")
    budget = (training.rate or math.inf) * k
    rounds = _ROUNDS if training.vectors == "residuals" else 1

    def fit(decoded: list[Levels]) -> Integers:
        return fit_predictor(tiles, decoded, block) if rounds > 1 else np.zeros((0, k), np.int32)

    book = _lossless_codebook(block, fit([tile.levels for tile in tiles]))
    setting = Setting(0, 0)
    coded = code_tiles(book, setting, tiles, training.threads)
    for done in range(rounds):
        if 0 < done < rounds - 1:  # the last round leaves the weights that its vectors came from
            book = replace(book, weights=fit(coded.decoded))
            coded = code_tiles(book, setting, tiles, training.threads)
        tree = _grow(coded.vectors, budget, training, done / (rounds + 1), 1 / (rounds + 1))
        book = replace(book, tree=tree)
        setting, coded = _fit_budget(book, budget, coded.vectors, tiles, training)

    tree = tree.first(setting.splits)
    tree = (tree if training.prune else nest(tree).tree).measured(coded.vectors)
    leaf_counts = np.where(tree.children == 0, np.maximum(tree.counts, 1), 0)
    book = replace(book, tree=replace(tree, counts=tree.totals(leaf_counts)))
    facts = {
        "rate": training.rate,
        "training_vectors": len(coded.vectors),
        "nearest_distortion": nearest_distortion(tree.codewords[tree.leaves], coded.vectors),
        "distortion_power": training.distortion_power,
        "pruned": training.prune,
        "seed": training.seed,
    }
    curve = _curve(book, coded, tiles, training.threads)
    return replace(book, curve=curve, peak=_usual_peak(tiles)).to_model(facts)


def prune_model(model: Model, rate: float) -> Model:
    """The largest nested subtree within `rate` bits a pixel, as expected depth."""
    book = Codebook.of(model)
    depths, errors = book.expected(np.arange(len(book.tree.splits) + 1, dtype=np.int32))
    if depths[-1] <= rate * book.k:
        return model
    splits = int(np.flatnonzero(depths <= rate * book.k).max(initial=0))
    point = splits, depths[splits], errors[splits]
    curve = np.vstack([book.curve[book.curve[:, 0] < splits], point])
    book = replace(book, tree=book.tree.first(splits), curve=curve)
    return book.to_model(model.facts | {"rate": rate, "pruned": True, "nearest_distortion": None})


def _usual_peak(tiles: Sequence[Tile]) -> int:
    """A root mean square, since the widest images have most of the error."""
    squares = [tile.peak**2 for tile in tiles]
    return round(math.sqrt(np.average(squares, weights=[tile.grid.count for tile in tiles])))


def _lossless_codebook(block: tuple[int, int], weights: Integers) -> Codebook:
    """A lone root. With every block escaped, it gives open-loop vectors."""
    return Codebook(block, weights, grow(np.zeros((1, block[0] * block[1]))), np.zeros((1, 3)))


def code_tiles(book: Codebook, setting: Setting, tiles: Sequence[Tile], threads: int) -> Pass:
    depths = book.tree.depths

    def code(tile: Tile) -> tuple[Vectors, Levels, int, int, int]:
        decoded, shown = tile.levels.copy(), tile.grid.hidden == 0
        vectors = np.empty((*tile.grid.coded.shape, book.k), np.float32)
        leaves = quantize(book, setting, tile.grid, decoded, vectors).leaves
        errors = decoded[shown].astype(np.int64) - tile.levels[shown]
        vectors = vectors.reshape(-1, book.k).compress(tile.grid.coded.ravel(), axis=0)
        return vectors, decoded, depths.take(leaves).sum(), errors @ errors, len(errors)

    parts, decoded, bits, squared, samples = zip(*thread_map(code, tiles, threads), strict=True)
    vectors = np.concatenate(parts)
    return Pass(vectors, list(decoded), sum(bits) / len(vectors), sum(squared) / sum(samples))


def _grow(vectors: Vectors, budget: float, training: Training, done: float, share: float) -> Tree:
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
        progress=lambda grown: training.progress(done + share * grown),
    )
    if training.prune:
        tree = nest(tree).tree
        tree = tree.first(min(len(tree.splits), leaves - 1))
    return replace(tree, planes=nearer_child_planes(tree.codewords))


def _subtree_errors(tree: Tree) -> np.ndarray:
    """The mean squared error of each subtree, for a tree that was measured by squared error."""
    above = np.append(np.cumsum(tree.split_gains()[::-1])[::-1], 0)
    return np.asarray(np.maximum(tree.distortion + above, 0) / tree.codewords.shape[1])


def _fit_budget(
    book: Codebook, budget: float, vectors: Vectors, tiles: Sequence[Tile], training: Training
) -> tuple[Setting, Pass]:
    """The largest subtree that keeps to the budget when the loop is closed."""
    tree = book.tree if training.distortion_power == 2 else book.tree.measured(vectors)
    rates, errors = book.counted_rates, _subtree_errors(tree)
    best: list[tuple[Setting, Pass]] = []

    def load(splits: int) -> float:
        setting = Setting.for_error(splits, errors[splits])
        coded = code_tiles(book, setting, tiles, training.threads)
        if coded.depth <= budget:
            best[:] = [(setting, coded)]
        return coded.depth / budget

    start = int(np.searchsorted(rates, budget, "right")) - 1
    climb(np.log(rates + 0.1), load, start, 1.0, 0.99)
    return best[0]


def _curve(book: Codebook, full: Pass, tiles: Sequence[Tile], threads: int) -> np.ndarray:
    rates, errors = book.counted_rates, _subtree_errors(book.tree)
    subtrees = np.unique(np.searchsorted(rates, np.linspace(0, rates[-1], _CURVE_POINTS)))
    points = []
    for splits in subtrees[:-1].tolist():
        coded = code_tiles(book, Setting.for_error(splits, errors[splits]), tiles, threads)
        points.append((splits, coded.depth, coded.mean_squared_error))
    return np.array([*points, (len(rates) - 1, full.depth, full.mean_squared_error)], np.float64)
