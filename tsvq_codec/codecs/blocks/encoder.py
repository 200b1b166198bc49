"""Encodes a group with a pixels or residuals model, by the nested subtree that meets its goal."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook, Setting
from tsvq_codec.codecs.blocks.ladder import climb
from tsvq_codec.codecs.blocks.planes import Grid, Paths, quantize
from tsvq_codec.codecs.blocks.stream import Stream
from tsvq_codec.codecs.blocks.strips import Strips
from tsvq_codec.codecs.scene import Coded, Scene
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map

_ENOUGH_BYTES = 0.975  # of a limit
_ENOUGH_ERROR = 0.96  # 0.18 dB
_SCALE_OCTAVES = np.arange(0, 18, 1 / 256)


class _Trials:
    """Codes one scene at any setting."""

    def __init__(self, scene: Scene, book: Codebook, raw: bool, threads: int) -> None:
        self._scene, self._book, self._raw, self._threads = scene, book, raw, threads
        self._grids = Grid.all_of(scene.canvas, book.block)
        self.blocks = sum(grid.count for grid in self._grids)
        self.strips = Strips.of(scene, book, self.blocks)

    def code(self, setting: Setting) -> Coded:
        scene, pixels = self._scene, np.empty_like(self._scene.pixels)
        sources, planes = (a.reshape(-1, *pixels.shape[2:]) for a in (scene.pixels, pixels))

        def code_plane(index: int) -> Paths:
            grid = self._grids[index]
            levels = grid.levels(sources[index])
            paths = quantize(self._book, setting, grid, levels)
            grid.restore(levels, planes[index])
            return paths

        paths = Paths.joined(thread_map(code_plane, range(len(planes)), self._threads))
        scene.canvas.finish(pixels)
        errors = scene.errors(pixels)
        return Coded(self._write(setting, paths), pixels, errors if errors.largest.any() else None)

    def estimate(self, setting: Setting) -> tuple[float, float]:
        """Mean squared error and bytes, from the strips where the scene is large enough."""
        if self.strips is None:
            coded = self.code(setting)
            errors = coded.errors
            return errors.squared.sum() / errors.samples.sum() if errors else 0, len(coded.data)
        paths, error = self.strips.code(setting)
        return error, len(self._write(setting, paths)) * self.blocks / len(paths.leaves)

    def _write(self, setting: Setting, paths: Paths) -> bytes:
        return Stream(self._raw, setting.splits, setting.step, paths).write(self._book)


def encode(scene: Scene, model: Model, goal: Goal, paths: str, threads: int) -> Coded | None:
    book = Codebook.of(model)
    trials = _Trials(scene, book, paths == "raw", threads)
    most_bytes, most_error = goal.max_bytes, goal.max_mean_squared_error
    if most_error is not None:
        coded = _meet(trials, book, lambda error, size: error / max(most_error, 1e-9), False)
        return coded if coded and (most_bytes is None or len(coded.data) <= most_bytes) else None
    if most_bytes is not None:
        return _meet(trials, book, lambda error, size: size / max(most_bytes, 1e-9), True)
    return trials.code(book.setting(len(book.tree.splits)))


def size_curve(scene: Scene, model: Model, paths: str) -> list[tuple[float, float]]:
    book = Codebook.of(model)
    trials = _Trials(scene, book, paths == "raw", 1)
    rates = book.counted_rates
    subtrees = np.unique(np.searchsorted(rates, np.linspace(0, rates[-1], 7)))
    return [trials.estimate(book.setting(int(splits))) for splits in subtrees]


def _meet(
    trials: _Trials, book: Codebook, load: Callable[[float, float], float], limits_bytes: bool
) -> Coded | None:
    """`load` gives the share of the limit that an error and a size use."""
    enough = _ENOUGH_BYTES if limits_bytes else _ENOUGH_ERROR
    best: Coded | None = None
    best_cost = math.inf

    @cache
    def try_setting(setting: Setting) -> float:
        nonlocal best, best_cost
        coded = trials.code(setting)
        error, size = coded.errors.worst_mean_squared if coded.errors else 0, len(coded.data)
        share, cost = load(error, size), error if limits_bytes else size
        if share <= 1 and cost < best_cost:
            best, best_cost = coded, cost
        return share

    # Rungs go up towards the limit: to larger subtrees for bytes, to smaller ones for an error.
    last = len(book.tree.splits)
    depths, errors = book.expected(np.arange(last + 1, dtype=np.int32))
    heights = np.log(depths + 0.1) if limits_bytes else np.log(errors[::-1] + 1e-3)
    heights = np.maximum.accumulate(heights)

    def setting_at(rung: int) -> Setting:
        splits = rung if limits_bytes else last - rung
        return Setting.for_error(splits, errors[splits])

    guess = load(math.exp(heights[0]), math.exp(heights[0]) * trials.blocks / 8)
    start = min(int(np.searchsorted(heights, heights[0] - math.log(guess + 1e-12))), last)
    slope = 1.0
    if trials.strips:
        found, slope = climb(
            heights, lambda rung: load(*trials.estimate(setting_at(rung))), start, slope, enough
        )
        start = found or 0
    found, _ = climb(heights, lambda rung: try_setting(setting_at(rung)), start, slope, enough)
    if found is None and not limits_bytes:
        return None
    if found is not None and (found == last or try_setting(setting_at(found)) >= enough):
        return best

    # One split is too large a change, or even the root needs too many escapes: move their scale.
    # Either way that is for the smaller of the two subtrees around the limit.
    setting = setting_at((found or 0) + (not limits_bytes))
    octaves = _SCALE_OCTAVES - 1
    octaves = -octaves[::-1] if limits_bytes else octaves
    sign = -1 if limits_bytes else 1
    start = int(np.searchsorted(octaves, sign * math.log2(max(setting.escape_scale, 0.5)) + 0.1))
    climb(
        octaves,
        lambda rung: try_setting(Setting(setting.splits, 2 ** (sign * octaves[rung]))),
        min(start, len(octaves) - 1),
        0.3,
        enough,
    )
    return best
