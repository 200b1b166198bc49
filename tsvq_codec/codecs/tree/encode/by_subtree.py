"""Encodes a group with a plain codebook, by the nested subtree that meets its goal."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.tree.codebook import Codebook, PlainCodebook
from tsvq_codec.codecs.tree.encode.quantize import Original, Quantized
from tsvq_codec.codecs.tree.encode.search import leaf_bits
from tsvq_codec.codecs.tree.encode.subtrees import Chooser, Limit, Setting, Subtrees
from tsvq_codec.codecs.tree.stream import Escapes, PlainStream
from tsvq_codec.codecs.tree.tiles import regions
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.tree import Nodes
from tsvq_codec.vectors.background import Mask
from tsvq_codec.wire import Writer

_STRIP_ROWS = 4  # of blocks in a strip; the first only gives the others decoded neighbours
_LEAST_BLOCKS = 20_000  # in a group that is worth sampling
_SAMPLED_BLOCKS = 45  # times the root of the group's blocks
_GOLDEN_RATIO = 0.618034  # its multiples spread evenly over the heights of a plane

_CALIBRATIONS = 4  # of the strips against the whole group, before they are given up
_CURVE_POINTS = 7
_FAR_BELOW = 0.9  # of a budget


@dataclass(frozen=True)
class Strips:
    """Strips from all over a group, stacked into one plane, on which to try subtrees cheaply."""

    original: Original
    counted_blocks: Mask
    counted_lines: Mask  # of pixels

    @classmethod
    def of(cls, group: GroupInput, book: Codebook, blocks: int) -> "Strips | None":
        """None if the group, which has so many coded blocks, is too small to be worth sampling."""
        canvas, height = group.canvas, _STRIP_ROWS * book.block[0]
        slices, channels, rows, columns = canvas.shape
        if blocks < _LEAST_BLOCKS or rows < 8 * height:
            return None
        count = max(1, round(slices * channels * rows / height * _SAMPLED_BLOCKS / blocks**0.5))
        planes, tops = np.divmod((np.arange(count) + 0.5) * slices * channels / count, 1)
        if count < 4 * slices * channels:  # or else the strips may all lie at one height
            tops = (np.arange(count) * _GOLDEN_RATIO + 0.5) % 1
        tops = planes.astype(int) * rows + (tops * (rows - height)).astype(int)
        lines = (tops[:, None] + np.arange(height)).ravel()
        pixels, hidden = group.pixels.reshape(1, 1, -1, columns)[:, :, lines], canvas.hidden
        if hidden is not None:
            hidden = hidden.reshape(1, 1, -1, columns)[:, :, lines]
        original = Original.of(pixels, (canvas.low, canvas.high), hidden, book, False)
        counted = np.arange(count * _STRIP_ROWS) % _STRIP_ROWS > 0
        counted_blocks = original.tile.coded & counted[:, None]
        if not counted_blocks.any():
            return None
        return cls(original, counted_blocks, counted.repeat(book.block[0]))


class SubtreeEncoder:
    """Codes one group at one setting after another."""

    def __init__(self, group: GroupInput, book: PlainCodebook, raw: bool, threads: int) -> None:
        self._group, self._book, self._raw, self._threads = group, book, raw, threads
        self._subtrees, self._regions = Subtrees.of(book), regions(group.canvas.shape, book)
        self._originals = [Original.cut(group, region, book, False) for region in self._regions]
        self._starts = np.cumsum([0] + [original.tile.count for original in self._originals])
        self._blocks = int(self._starts[-1])

    def within_bytes(self, budget: int) -> Coded | None:
        return self._meet(Limit(budget, on_bytes=True))

    def within_error(self, limit: float) -> Coded | None:
        return self._meet(Limit(limit, on_bytes=False))

    def as_trained(self) -> Coded:
        canvas = self._group.canvas
        return self._code(self._subtrees.as_trained(canvas.high - canvas.low))

    def size_curve(self) -> list[tuple[float, float]]:
        subtrees = self._subtrees.spread(_CURVE_POINTS)
        return [self._estimate(self._subtrees.setting(splits)) for splits in subtrees]

    def _code(self, setting: Setting) -> Coded:
        pixels = np.empty_like(self._group.pixels)

        def code_plane(number: int) -> tuple[Nodes, Escapes]:
            original = self._originals[number]
            chosen = setting.quantize(self._book, original, pixels[self._regions[number]])
            return _by_rows(chosen, original)[original.tile.coded], chosen.escapes

        leaves, parts = zip(
            *thread_map(code_plane, range(len(self._regions)), self._threads), strict=True
        )
        blocks = [part.blocks + start for part, start in zip(parts, self._starts, strict=False)]
        corrections = np.concatenate([part.corrections for part in parts])
        escapes = Escapes(np.concatenate(blocks), corrections, parts[0].unit)
        stream = PlainStream(self._raw, setting.splits, np.concatenate(leaves), escapes)
        self._group.canvas.finish(pixels)
        errors = self._group.errors(pixels)
        return Coded(stream.write(self._book), pixels, errors if errors.largest.any() else None)

    @cached_property
    def _strips(self) -> Strips | None:
        return Strips.of(self._group, self._book, self._blocks)

    def _estimate(self, setting: Setting) -> tuple[float, float]:
        """Mean squared error and bytes, from the strips if there are any."""
        if (strips := self._strips) is None:
            coded = self._code(setting)
            errors = coded.errors
            return errors.squared.sum() / errors.samples.sum() if errors else 0, len(coded.data)
        original, counted = strips.original, strips.counted_blocks
        decoded = np.empty_like(original.pixels)
        chosen = setting.quantize(self._book, original, decoded)
        leaves = _by_rows(chosen, original)[counted]
        kept = counted.ravel()[chosen.escaped]
        blocks = np.searchsorted(np.flatnonzero(counted), chosen.escaped[kept])
        escapes = Writer()
        Escapes(blocks, chosen.escapes.corrections[kept], chosen.escapes.unit).write(escapes)
        size = leaf_bits(self._book.tree, self._raw).take(leaves).sum() / 8 + len(escapes.data)
        squared, count = original.squared_error(decoded, strips.counted_lines)
        return squared / count, size * self._blocks / len(leaves)

    def _with_shortfall(self, whole_tree: Coded, budget: float) -> Coded:
        """Tell the user if even the whole tree leaves much of the budget unused."""
        if not whole_tree.errors or len(whole_tree.data) >= _FAR_BELOW * budget:
            return whole_tree
        rate = 8 * len(whole_tree.data) / self._group.pixels[:, 0].size
        remark = f"the model reaches only {rate:.2g} bpp here, which is less than the target"
        return replace(whole_tree, remark=remark)

    def _meet(self, limit: Limit) -> Coded | None:
        chooser = Chooser(self._subtrees, limit, self._raw, self._blocks)
        estimate = cache(self._estimate)
        best: Coded | None = None
        least_cost, bias = math.inf, np.ones(2)

        @cache
        def measure(setting: Setting) -> tuple[float, float]:
            nonlocal best, least_cost
            coded = self._code(setting)
            if setting.splits == len(self._book.tree.splits) and limit.on_bytes:
                coded = self._with_shortfall(coded, limit.most)
            result = coded.errors.worst_mean_squared if coded.errors else 0, len(coded.data)
            if limit.share(*result) <= 1 and limit.cost(*result) < least_cost:
                best, least_cost = coded, limit.cost(*result)
            return result

        def calibrated(setting: Setting) -> tuple[float, float]:
            error, size = bias * estimate(setting)
            return error, size

        previous = None
        for _ in range(_CALIBRATIONS if self._strips else 0):
            if (setting := chooser.choose(calibrated)) is None or setting == previous:
                break
            if limit.enough <= limit.share(*measure(setting)) <= 1:
                return best
            previous = setting
            bias = np.add(measure(setting), 1e-9) / np.add(estimate(setting), 1e-9)
        chooser.choose(measure)
        return best


def _by_rows(chosen: Quantized, original: Original) -> Nodes:
    """The leaves, as planes x rows x columns of blocks."""
    leaves = np.zeros(original.tile.coded.shape, np.int32)
    leaves.put(chosen.blocks, chosen.leaves)
    return leaves
