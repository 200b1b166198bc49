"""Fits every class's codebook.

A tree is grown and pruned only to give the first codewords, and is not kept. Lloyd steps then
refine them under the encoder's own search.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.training_set import Training
from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.codebook import SCALAR_CLASSES, TABLE_BITS, Arrays
from tsvq_codec.codecs.transform.coder_kernel import LEVEL_COUNT, LEVELS_A_VECTOR_CLASS
from tsvq_codec.codecs.transform.encode import writer_kernel
from tsvq_codec.codecs.transform.encode.search_tables import SLOPE, SearchTables
from tsvq_codec.codecs.transform.train import scalar_classes, vector_classes
from tsvq_codec.codecs.transform.train.scalar_classes import ScalarClass
from tsvq_codec.codecs.transform.train.vector_classes import VectorClass
from tsvq_codec.entropy.frequencies import quantize_counts
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.pruning import prune
from tsvq_codec.trees.tree import Tree

Levels = NDArray[np.uint8]

VECTOR_CLASSES = 6
_PRIOR_VECTORS = 400  # of each level
_STRETCH_COUNTS = np.array([90, 8])
# Trees are grown on values within so many steps. Further out, scalar codewords are a step apart.
_VECTOR_REACH, _SCALAR_REACH = 4, 3.5
_MOST_GROWN_ON = 60_000


def fit_codebooks(
    vectors: Floats, levels: Levels, flag_counts: NDArray[Any], rounds: int, training: Training
) -> Arrays:
    """A model's tables, from n x 4 coefficients in steps and their levels."""
    rng = np.random.default_rng(training.seed % 2**64)
    prior, prior_levels = _prior(rng)
    order = rng.permutation(len(vectors) + len(prior))
    vectors, levels = np.vstack([vectors, prior])[order], np.vstack([levels, prior_levels])[order]
    vectors *= rng.choice(np.array([-1, 1], np.float32), vectors.shape)  # signs carry no pattern
    classes = np.minimum(levels.sum(axis=1) // LEVELS_A_VECTOR_CLASS, VECTOR_CLASSES)
    quiet = _members(classes, VECTOR_CLASSES)
    magnitudes = abs(vectors).ravel()

    def grown(samples: Floats, slope: float, most_leaves: int) -> Tree:
        most_leaves = min(most_leaves, training.max_leaves or most_leaves)
        tree = grow(
            samples[:_MOST_GROWN_ON],
            slope=slope,
            max_leaves=most_leaves,
            min_cell=8,
            seed=training.seed,
        )
        return prune(tree, slope=slope, by="entropy") if training.prune else tree

    def vector_class(members: NDArray[Any]) -> VectorClass:
        samples = np.clip(vectors[members], -_VECTOR_REACH, _VECTOR_REACH)
        return VectorClass.of(grown(samples, SLOPE, vector_classes.MOST_LEAVES))

    def scalar_class(samples: Floats) -> ScalarClass:
        near = np.append(samples[samples < _SCALAR_REACH], np.float32(0))
        tree = grown(near, scalar_classes.TREE_SLOPE, scalar_classes.MOST_LEAVES)
        return ScalarClass.of(tree, samples)

    starts = [magnitudes[members] for members in _members(levels.ravel(), LEVEL_COUNT)]
    scalars = thread_map(scalar_class, [*starts, starts[LEVEL_COUNT // 2]], training.threads)
    quiets = thread_map(vector_class, quiet, training.threads)
    flags = np.array(
        [quantize_counts(pair + 1, TABLE_BITS) for pair in [*flag_counts, _STRETCH_COUNTS]], "<u2"
    )

    def tables() -> dict[str, NDArray[Any]]:
        scalar = _joined(each.table(odd) for each in scalars for odd in (0, 1))
        return {"flag frequencies": flags, **scalar, **_joined(each.table() for each in quiets)}

    for _ in range(rounds):
        search = SearchTables.of(Model.build("transform", tables(), {}))
        book = search.codebook
        codewords, symbols = _quantize(search, vectors, levels, training.threads)
        for number, members in enumerate(quiet):
            escape = len(quiets[number].counts) - 1
            first = symbols[4 * members]
            chosen = np.where(first < 0, ~first - book.vectors.offsets[number], escape)
            quiets[number] = quiets[number].refined(vectors[members], chosen)
        busy = np.flatnonzero(symbols >= 0)
        symbols, codewords = symbols.take(busy), codewords.take(busy)
        owners = np.repeat(np.arange(book.scalars.count), np.diff(book.scalars.offsets))[symbols]
        extras = np.rint((abs(codewords) - abs(book.values[symbols])) / 2)
        ranks = book.ranks[symbols] + extras.astype(int)
        by_class = _members(owners // 2, SCALAR_CLASSES)
        for number, own in enumerate(by_class):
            scalars[number] = scalars[number].refined(
                magnitudes[busy[own]], ranks[own], owners[own] % 2
            )
    return tables()


def _prior(rng: np.random.Generator) -> tuple[Floats, Levels]:
    """Laplacian vectors of every level, so that a class that training never met still works."""
    levels = np.repeat(np.arange(LEVEL_COUNT, dtype=np.uint8), 4 * _PRIOR_VECTORS).reshape(-1, 4)
    scales = np.geomspace(0.1, 2000, 200)
    levels_of_scales = 3 * np.log2((1.2 + scales) * np.exp(-1.2 / scales)) + 27
    return rng.laplace(0, np.interp(levels, levels_of_scales, scales)).astype(np.float32), levels


def _members(classes: NDArray[Any], count: int) -> list[NDArray[np.intp]]:
    order = np.argsort(classes.astype(np.uint8), kind="stable")
    return np.split(order, np.cumsum(np.bincount(classes.astype(np.intp), None, count)))[:count]


def _joined(tables: Iterable[Arrays]) -> dict[str, NDArray[Any]]:
    parts = list(tables)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _quantize(
    search: SearchTables, vectors: Floats, levels: Levels, threads: int
) -> tuple[Floats, NDArray[np.int32]]:
    def run(start: int) -> tuple[Floats, NDArray[np.int32]]:
        values = vectors[start : start + 4096].ravel()
        writer = writer_kernel.Writer(search, len(values), (None, None, None), len(values))
        result: tuple[Floats, NDArray[np.int32]] = writer.quantize(
            values, levels[start : start + 4096].flatten()
        )
        return result

    codewords, symbols = zip(*thread_map(run, range(0, len(vectors), 4096), threads), strict=True)
    return np.concatenate(codewords), np.concatenate(symbols)
