"""Trains a residuals model: its predictors, its classes and their trees, and its filters.

Each depends on what the others leave, since prediction is from decoded pixels. So training goes
round: code the sample, fit one part to what came out, and code the sample again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.blocks.closed_loop import STEPS
from tsvq_codec.codecs.blocks.codebook import ClassCodebook
from tsvq_codec.codecs.blocks.encode.quantize import Quantized, quantize
from tsvq_codec.codecs.blocks.encode.search import SLOPE, Search, whole_trees
from tsvq_codec.codecs.blocks.estimators import Block, Floats, Integers, Network
from tsvq_codec.codecs.blocks.forest import Classes, MirroredTree
from tsvq_codec.codecs.blocks.train import design, growing, networks, spread
from tsvq_codec.codecs.blocks.train.observer_kernel import Observer
from tsvq_codec.codecs.blocks.train.sample import Window, sample_for_classes
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.tree.lloyd import nearest_distortion
from tsvq_codec.tree.tree import Nodes, Vectors

_DEFAULT_CLASSES = 40
_LEAST_VECTORS_A_CLASS = 4000  # unless the number of classes is given
_SAMPLE_VECTORS, _SAMPLE_PIXELS = 6 << 20, 24 << 20  # the sample's bounds
_EXAMPLE_NUMBERS = 32 << 20  # that one network is fitted to, at most
_LEAST_EXAMPLES = 64  # with fewer, a network stays as it is

# For each round: the share of the sample that it uses, and its steps of gradient descent.
_ROUNDS = (0.15, 500), (0.25, 1000), (0.4, 1500), (1.0, 2500)
_FILTER_STEPS = 2000
_LLOYD_STEPS = 3
_DRIFT_SHARE = 0.25  # of the sample
_MODEL_BYTES = 285_000  # so that the file stays below 300 kB
_LEAF_PRICE = 4.0  # in bits, at least: what a leaf must save on the sample to be worth having
_MOST_GROWN_LEAVES = 4096  # of a half tree
_FIRST_DEAD_ZONE = 0.25  # the mean square, in steps, up to which the first round codes zero


@dataclass(frozen=True)
class _Pass:
    """What coding some windows gave, for all their paths together."""

    vectors: Vectors
    cells: Integers  # -1 for a refining path
    leaves: Nodes
    is_zero: NDArray[np.bool_]


def train(groups: Sequence[TrainingGroup], training: Training, block: Block) -> Model:
    rate = training.rate
    assert rate is not None, "only a pixels model can do without a rate"
    book = _first_codebook(block, any(group.shape[0] > 1 for group in groups), training)
    pixels = min(_SAMPLE_VECTORS * book.k, _SAMPLE_PIXELS)
    windows = sample_for_classes(groups, book, pixels, rate, training)
    trainer = _Trainer(book, windows, rate, training)
    work = np.cumsum([share for share, _ in _ROUNDS])
    for (share, steps), done in zip(_ROUNDS, work / (work[-1] + 0.6), strict=True):
        trainer.use(share)
        trainer.fit_networks(steps, filters=False)
        trainer.grow_trees()
        for _ in range(_LLOYD_STEPS if share == 1 else 1):
            trainer.refine_trees()
        training.progress(float(done))
    trainer.fit_networks(_FILTER_STEPS, filters=True)
    return to_model(trainer.book, trainer.facts())


def to_model(book: ClassCodebook, facts: dict[str, Any]) -> Model:
    trees = whole_trees(book)
    return book.to_model(
        facts
        | {
            "block": list(book.block),
            "bits_per_pixel": facts["rate"],
            "classes": int(book.classes.table.max()) + 1,
            "leaves": sum(len(tree.leaves) for tree in trees),
            "depth": max(int(tree.depths.max()) for tree in trees),
        }
    )


def most_path_bits(rate: float) -> float:
    """The bits that one path should take at most, in a model for so many bits a pixel."""
    return min(7 + 4 * rate, 11)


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
    def __init__(
        self, book: ClassCodebook, windows: list[Window], rate: float, training: Training
    ) -> None:
        self.book, self._rate, self._training = book, rate, training
        self._rng = np.random.default_rng(training.seed)
        self._all_windows = self._windows = [
            windows[i] for i in self._rng.permutation(len(windows))
        ]
        self._has_trees = False

    def use(self, share: float) -> None:
        """Work on this share of the sample; on more, if the sample is small."""
        blocks = np.cumsum([window.original.tile.count for window in self._all_windows])
        enough = share * _SAMPLE_PIXELS / max(self.book.k, 4)
        self._windows = self._all_windows[: int(np.searchsorted(blocks, enough)) + 1]

    def _search(self) -> Search:
        search = Search.of_classes(self.book, False)
        if self._has_trees:
            return search
        return replace(search, tolerance=_FIRST_DEAD_ZONE * self.book.k)

    def _quantize(self, search: Search, window: Window, out: Any, keep: bool) -> Quantized:
        steps = [window.step_code] * len(window.original.tile.hidden_counts)
        return quantize(self.book, search, window.original, steps, out, keep)

    def _code(self) -> _Pass:
        search = self._search()

        def code(window: Window) -> tuple[Vectors, Integers, Nodes]:
            chosen = self._quantize(search, window, None, True)
            return chosen.vectors.copy(), chosen.cells.copy(), chosen.leaves.copy()

        parts = thread_map(code, self._windows, self._training.threads)
        vectors, cells, leaves = map(np.concatenate, zip(*parts, strict=True))
        is_zero = np.zeros(len(search.bits), bool)
        is_zero[search.zero_leaves] = True
        near = np.einsum("ij,ij->i", vectors, vectors) <= search.tolerance
        return _Pass(vectors, cells, leaves, is_zero[leaves] & near)

    def fit_networks(self, steps: int, filters: bool) -> None:
        """Fit the predictors, or else the filters."""
        old: Any = self.book.filters if filters else self.book.predictors
        examples = self._observe(old, filters)
        generators = self._rng.spawn(len(old))

        def fit(number: int) -> Network:
            rows = np.concatenate(examples[number] or [np.zeros((0, 1), np.float32)])
            examples[number].clear()
            if len(rows) < _LEAST_EXAMPLES:
                return old[number]  # type: ignore[no-any-return]
            rows = rows[generators[number].permutation(len(rows))]
            return networks.fit(old[number], rows, self.book.block, steps, generators[number])

        new = tuple(fit(number) for number in range(len(old)))
        self.book = (
            replace(self.book, filters=new) if filters else replace(self.book, predictors=new)
        )

    def _observe(self, fitted: Sequence[Network], filters: bool) -> list[list[Floats]]:
        """What each of these networks sees in a random share of the blocks that are all shown."""
        blocks = np.zeros(len(fitted))
        for window in self._windows:
            tile, slices = window.original.tile, window.original.tile.shape[0]
            alone = 1 if slices == 1 or len(fitted) == 1 else 0 if filters else 1 / slices
            blocks[[0, -1]] += (
                tile.count * np.array([alone, 1 - alone]) if len(fitted) > 1 else tile.count
            )
        widths = np.array([len(each.taps) + each.hidden.shape[1] for each in fitted])
        shares = _EXAMPLE_NUMBERS * len(self._windows) / len(self._all_windows) / widths
        if filters:  # the first slice of a series is coded as a single image is
            blocks[0] = sum(w.original.tile.count / w.original.tile.shape[0] for w in self._windows)
        shares /= np.maximum(blocks, 1)
        search, generators = self._search(), self._rng.spawn(len(self._windows))

        def observe(number: int) -> list[tuple[int, Floats]]:
            window, found = self._windows[number], []
            tile, closed_loop = (
                window.original.tile,
                self._quantize(search, window, None, False).closed_loop,
            )
            for plane, counts in enumerate(tile.hidden_counts):
                views = [
                    closed_loop.filter_of(plane) if filters else closed_loop.predictor_of(plane)
                ]
                if filters and plane < tile.shape[1] and views[0][0] is not fitted[0]:
                    views.append((fitted[0], [closed_loop.planes[plane]]))
                for network, planes in views:
                    kind = 0 if network is fitted[0] else 1
                    chosen = (counts == 0) & (
                        generators[number].random(counts.shape) < shares[kind]
                    )
                    original = window.original.skewed(plane)
                    observer = Observer(tile.layout, counts, network, planes, not filters)
                    found.append(
                        (kind, observer.observe(original, chosen, STEPS[window.step_code]))
                    )
            return found

        examples: list[list[Floats]] = [[] for _ in fitted]
        for found in thread_map(observe, range(len(self._windows)), self._training.threads):
            for kind, rows in found:
                examples[kind].append(rows)
        return examples

    def grow_trees(self) -> None:
        book, training, coded = self.book, self._training, self._code()
        first = coded.cells >= 0
        vectors, cells, is_zero = coded.vectors[first], coded.cells[first], coded.is_zero[first]
        del coded
        count = training.classes or min(_DEFAULT_CLASSES, len(cells) // _LEAST_VECTORS_A_CLASS + 1)
        cell_counts = np.bincount(cells, minlength=math.prod(spread.TABLE_SHAPE))
        table = growing.class_table(cell_counts, book.block, count)
        owners = table.ravel()[cells]
        order = np.argsort(owners, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(owners, minlength=table.max() + 1))[:-1])
        gain = growing.refining_gain(book.k)
        max_leaves = min(_MOST_GROWN_LEAVES, max((training.max_leaves or 1 << 15) - 1, 2) // 2)

        def grow(own: Vectors, zeros: NDArray[np.bool_], slope: float) -> growing.GrownTree:
            options = book.power, max_leaves, training.prune, training.seed
            return growing.grow_tree(own, zeros, slope, *options)

        def grow_class(chosen: NDArray[np.intp]) -> tuple[growing.GrownTree, int, Vectors]:
            own, zeros, refinements = vectors[chosen], is_zero[chosen], 0
            if count > 1 and len(own):  # a lone class is the papers' codec, with one path a block
                bits = growing.ideal_bits(own[:: len(own) // 20_000 + 1])
                refinements = growing.refinements_for(bits, most_path_bits(self._rate))
            if not refinements:
                return grow(own, zeros, SLOPE), 0, own[:0]
            scale = gain**refinements
            zeros = np.square(own).mean(axis=1) < _FIRST_DEAD_ZONE / 2 * scale**2
            grown = grow(own, zeros, SLOPE * scale**2)
            return grown, refinements, _leftovers(grown, own[~zeros]) * np.float32(gain / scale)

        trees, refinements, leftovers = map(
            list, zip(*thread_map(grow_class, members, training.threads), strict=True)
        )
        if any(refinements):
            own = np.concatenate(leftovers)
            trees.append(grow(own, np.square(own).mean(axis=1) < _FIRST_DEAD_ZONE / 4, SLOPE))
            refinements.append(0)
        trees = self._within_size(trees)
        classes = Classes(
            tuple(tree.mirrored() for tree in trees),
            table,
            np.array(refinements, np.int32),
            growing.refining_gains(book.k, np.array(refinements)),
        )
        statistics = np.array([(tree.slope, 1, 1) for tree in trees], np.float32)
        self.book = book.with_classes(classes, statistics)
        self._has_trees = True

    def _within_size(self, trees: list[growing.GrownTree]) -> list[growing.GrownTree]:
        """Prune at a price for each leaf that rises until the model is small enough."""
        bare = replace(
            self.book, classes=_first_codebook(self.book.block, False, self._training).classes
        )
        room = (_MODEL_BYTES - len(bare.to_model({}).data)) // (2 * self.book.k + 4)
        room = min(max(room, 4 * len(trees)), 30_000)
        price = _LEAF_PRICE
        if self._training.prune:
            trees = [tree.pruned(price) for tree in trees]
        while (excess := sum(len(tree.half.leaves) for tree in trees) / room) > 1:
            price *= min(max(excess**2, 1.1), 2)
            trees = [tree.pruned(price) for tree in trees]
        return trees

    def refine_trees(self) -> None:
        """One Lloyd step, on the leaves that the encoder chooses in the closed loop."""
        book, coded = self.book, self._code()
        forest = book.forest
        misses = coded.vectors - forest.codewords[coded.leaves]
        errors = np.einsum("ij,ij->i", misses, misses)
        nodes = len(forest.children)
        counts = np.bincount(coded.leaves, minlength=nodes).astype(np.float64)
        sums = np.column_stack(
            [np.bincount(coded.leaves, part, nodes) for part in coded.vectors.T]
        ).astype(np.float64)
        squared = np.bincount(coded.leaves, errors, nodes)
        trees: list[MirroredTree] = []
        statistics = book.statistics.copy()
        for number, tree in enumerate(book.classes.trees):
            own = slice(forest.roots[number], forest.roots[number + 1])
            trees.append(
                growing.lloyd_step(tree, counts[own], sums[own] if book.power == 2 else None)
            )
            vectors = max(counts[own].sum(), 1)
            statistics[number, 1:] = vectors, np.clip(squared[own].sum() / vectors, 1e-6, 1e9)
        self.book = book.with_classes(replace(book.classes, trees=tuple(trees)), statistics)

    def facts(self) -> dict[str, Any]:
        """With each tree's distortion by nearest codeword, from which drift is measured."""
        self.use(_DRIFT_SHARE)
        coded, forest = self._code(), self.book.forest
        owners = forest.tree_of(coded.leaves)
        distortions = [
            round(nearest_distortion(tree.codewords[tree.leaves], own[:: len(own) // 8192 + 1]), 4)
            if len(own := coded.vectors[owners == number])
            else None
            for number, tree in enumerate(whole_trees(self.book))
        ]
        return {
            "nearest_distortion": distortions,
            "psnr": None,
            "rate": self._rate,
            "training_vectors": sum(window.original.tile.count for window in self._all_windows),
            "pruned": self._training.prune,
            "seed": self._training.seed,
        }


def _leftovers(grown: growing.GrownTree, vectors: Vectors) -> Vectors:
    """What a tree leaves of these vectors, up to sign."""
    half = grown.half
    folded = vectors * np.where(vectors @ half.codewords[0] < 0, -1, 1).astype(np.float32)[:, None]
    return np.asarray(folded - half.codewords[half.search(folded)])
