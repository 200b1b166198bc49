"""Trains a residuals model: its predictors, its classes and their trees, and its filters.

Each depends on what the others leave, since prediction is from decoded pixels. So training goes
round: code the sample, fit one part to what came out, and code the sample again.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.tree.codebook import ClassCodebook
from tsvq_codec.codecs.tree.encode.quantize import Quantized, quantize
from tsvq_codec.codecs.tree.encode.search import SLOPE, Search, whole_trees
from tsvq_codec.codecs.tree.estimators import Block, Network
from tsvq_codec.codecs.tree.forest import Classes
from tsvq_codec.codecs.tree.train import classes, design, growing, networks, spread
from tsvq_codec.codecs.tree.train.examples import gather_examples
from tsvq_codec.codecs.tree.train.sample import Window, sample_for_classes
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.lloyd import nearest_distortion

_SAMPLE_VECTORS, _SAMPLE_PIXELS = 6 << 20, 24 << 20  # the sample's bounds
_EXAMPLE_NUMBERS = 32 << 20  # that one network is fitted to, at most
_LEAST_EXAMPLES = 64  # with fewer, a network stays as it is

# For each round: the share of a full sample that it uses, and its steps of gradient descent.
_ROUNDS = (0.1, 800), (0.2, 2500), (0.4, 6000), (1.0, 17_000)
_FILTER_STEPS = 5000
# Outside the closed loop and then inside it: in the last round, and in each of the others.
_LAST_LLOYD_STEPS, _LLOYD_STEPS = (20, 2), (2, 1)
_DRIFT_SHARE, _DRIFT_VECTORS = 0.25, 8192  # of the sample, and of each tree
_LAST_WORK = 0.3  # fitting the filters, in the rounds' shares
_FIRST_DEAD_ZONE = 0.25  # the mean square, in steps, up to which a block is zero before any tree


def train(groups: Sequence[TrainingGroup], training: Training, rate: float, block: Block) -> Model:
    book = _first_codebook(block, any(group.shape[0] > 1 for group in groups), training)
    pixels = min(_SAMPLE_VECTORS * book.k, _SAMPLE_PIXELS)
    windows = sample_for_classes(groups, book, pixels, rate, training)
    trainer = _Trainer(book, windows, pixels, training)
    work = np.cumsum([share for share, _ in _ROUNDS])
    for (share, steps), done in zip(_ROUNDS, work / (work[-1] + _LAST_WORK), strict=True):
        trainer.use(share)
        trainer.fit_predictors(steps)
        trainer.grow_trees(*(_LAST_LLOYD_STEPS if share == 1 else _LLOYD_STEPS))
        training.progress(float(done))
    trainer.fit_filters(_FILTER_STEPS)
    trainer.use(_DRIFT_SHARE)
    facts = {
        "rate": rate,
        "psnr": None,
        "training_vectors": sum(window.original.tile.count for window in windows),
        "nearest_distortion": trainer.nearest_distortions(),
        "pruned": training.prune,
        "seed": training.seed,
    }
    return to_model(trainer.book, facts)


def to_model(book: ClassCodebook, facts: dict[str, Any]) -> Model:
    trees = whole_trees(book)
    return book.to_model(
        facts
        | {
            "block": list(book.block),
            "bits_per_pixel": facts["rate"],
            "classes": int(book.classes.table.max()) // book.classes.trees_a_class + 1,
            "leaves": sum(len(tree.leaves) for tree in trees),
            "depth": max(int(tree.depths.max()) for tree in trees),
        }
    )


def _first_codebook(block: Block, in_series: bool, training: Training) -> ClassCodebook:
    """One tree whose only useful codeword is zero, so that escapes do all the coding."""
    kinds = (False, True) if in_series else (False,)
    far = np.full((1, block[0] * block[1]), 1e4)
    tree = growing.with_leaves(np.zeros(0, np.int32), far, np.zeros(1), 1)
    table = np.zeros(spread.TABLE_SHAPE, np.uint8)
    return ClassCodebook.build(
        block,
        Classes((tree,), table, np.zeros(1, np.int32), np.zeros(0, np.float32)),
        tuple(design.predictor(block, kind) for kind in kinds),
        tuple(
            design.post_filter(block, kind)
            for kind in kinds
            if not (kind and design.is_large(block))
        ),
        np.array([[SLOPE, 1, 1]], np.float32),
        training.distortion_power,
    )


class _Trainer:
    """Holds the codebook so far, and codes the sample with it."""

    def __init__(
        self, book: ClassCodebook, windows: list[Window], full_pixels: int, training: Training
    ) -> None:
        self.book, self._training, self._full_blocks = book, training, full_pixels / book.k
        self._rng = np.random.default_rng(training.seed)
        self._all_windows = [windows[index] for index in self._rng.permutation(len(windows))]
        self._windows, self._share, self._has_trees = self._all_windows, 1.0, False

    def use(self, share: float) -> None:
        """Work on this share of a full sample from now on, or on all of a smaller one."""
        blocks = np.cumsum([window.original.tile.count for window in self._all_windows])
        count = int(np.searchsorted(blocks, share * self._full_blocks)) + 1
        self._windows, self._share = self._all_windows[:count], share

    def fit_predictors(self, steps: int) -> None:
        old = [each for each in self.book.predictors if isinstance(each, Network)]
        self.book = replace(self.book, predictors=self._fitted(old, False, steps))

    def fit_filters(self, steps: int) -> None:
        self.book = replace(self.book, filters=self._fitted(self.book.filters, True, steps))

    def grow_trees(self, settling_steps: int, lloyd_steps: int) -> None:
        self.book = classes.with_new_trees(self.book, self._paths(), self._training, settling_steps)
        self._has_trees = True
        for _ in range(lloyd_steps):
            paths = self._paths()
            self.book = classes.with_refined_trees(self.book, paths.vectors, paths.leaves)

    def nearest_distortions(self) -> list[float | None]:
        """Each tree's distortion by nearest codeword, from which drift is measured."""
        paths = self._paths()
        owners = self.book.forest.tree_of(paths.leaves)
        distortions: list[float | None] = []
        for number, tree in enumerate(whole_trees(self.book)):
            vectors = paths.vectors[owners == number]
            vectors = vectors[:: len(vectors) // _DRIFT_VECTORS + 1]
            words = tree.codewords[tree.leaves]
            distortions.append(
                round(nearest_distortion(words, vectors), 4) if len(vectors) else None
            )
        return distortions

    def _search(self) -> Search:
        search = Search.of_classes(self.book, False)
        if self._has_trees:
            return search
        return replace(search, tolerance=_FIRST_DEAD_ZONE * self.book.k)

    def _quantize(self, search: Search, window: Window, keep_vectors: bool) -> Quantized:
        steps = [window.step_code] * len(window.original.tile.hidden_counts)
        return quantize(self.book, search, window.original, steps, None, keep_vectors)

    def _paths(self) -> classes.Paths:
        search = self._search()

        def code(window: Window) -> classes.Paths:
            chosen = self._quantize(search, window, True)
            # Copies free the spare room that these were cut from.
            return classes.Paths(chosen.vectors.copy(), chosen.leaves.copy(), chosen.cells.copy())

        parts = thread_map(code, self._windows, self._training.threads)
        return classes.Paths(*map(np.concatenate, zip(*parts, strict=True)))

    def _fitted(self, old: Sequence[Network], are_filters: bool, steps: int) -> tuple[Network, ...]:
        search = self._search()
        examples = gather_examples(
            old,
            are_filters,
            self._windows,
            lambda window: self._quantize(search, window, False).closed_loop,
            self._share * _EXAMPLE_NUMBERS,
            self._rng,
            self._training.threads,
        )
        return tuple(
            networks.fit(network, rows, self.book.block, steps, self._rng)
            if len(rows) >= _LEAST_EXAMPLES
            else network
            for network, rows in zip(old, examples, strict=True)
        )
