"""Encodes a group with a pixels or residuals model, by the nested subtree that meets its goal."""

import math
from functools import cache, cached_property

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook, Setting
from tsvq_codec.codecs.blocks.encode.choice import Chooser, Limit
from tsvq_codec.codecs.blocks.encode.quantize import quantize
from tsvq_codec.codecs.blocks.encode.strips import Strips
from tsvq_codec.codecs.blocks.planes import Grid, Paths
from tsvq_codec.codecs.blocks.stream import Stream
from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map

_CALIBRATIONS = 4  # of the strips against the whole group, before they are given up


class _Trials:
    """Codes one group at any setting."""

    def __init__(self, group_input: GroupInput, model: Model, paths: str, threads: int) -> None:
        self._group, self._threads = group_input, threads
        self.book, self.raw = Codebook.of(model), paths == "raw"
        self._grids = Grid.all_of(group_input.canvas, self.book.block)
        self.blocks = sum(grid.count for grid in self._grids)

    @cached_property
    def strips(self) -> Strips | None:
        return Strips.of(self._group, self.book, self.blocks)

    def code(self, setting: Setting) -> Coded:
        group_input, pixels = self._group, np.empty_like(self._group.pixels)
        sources, planes = (a.reshape(-1, *pixels.shape[2:]) for a in (group_input.pixels, pixels))

        def code_plane(index: int) -> Paths:
            grid = self._grids[index]
            levels = grid.levels(sources[index])
            paths = quantize(self.book, setting, grid, levels)
            grid.restore(levels, planes[index])
            return paths

        paths = Paths.joined(thread_map(code_plane, range(len(planes)), self._threads))
        group_input.canvas.finish(pixels)
        errors = group_input.errors(pixels)
        data = Stream(self.raw, setting.splits, setting.step, paths).write(self.book)
        return Coded(data, pixels, errors if errors.largest.any() else None)

    def estimate(self, setting: Setting) -> tuple[float, float]:
        """Mean squared error and bytes, from the strips where the group is large enough."""
        if self.strips is None:
            coded = self.code(setting)
            errors = coded.errors
            return errors.squared.sum() / errors.samples.sum() if errors else 0, len(coded.data)
        paths, error = self.strips.code(setting)
        size = Stream(self.raw, setting.splits, setting.step, paths).estimated_bytes(self.book)
        return error, size * self.blocks / len(paths.leaves)


def encode(
    group_input: GroupInput, model: Model, goal: Goal, paths: str, threads: int
) -> Coded | None:
    trials, most_bytes = _Trials(group_input, model, paths, threads), goal.max_bytes
    if goal.max_mean_squared_error is not None:
        coded = _meet(trials, Limit(goal.max_mean_squared_error, on_bytes=False))
        return coded if coded and (most_bytes is None or len(coded.data) <= most_bytes) else None
    if most_bytes is not None:
        return _meet(trials, Limit(most_bytes, on_bytes=True))
    return trials.code(trials.book.as_trained(group_input.canvas.high - group_input.canvas.low))


def size_curve(group_input: GroupInput, model: Model, paths: str) -> list[tuple[float, float]]:
    trials = _Trials(group_input, model, paths, 1)
    rates = trials.book.counted_rates
    subtrees = np.unique(np.searchsorted(rates, np.linspace(0, rates[-1], 7)))
    return [trials.estimate(trials.book.setting(int(splits))) for splits in subtrees]


def _meet(trials: _Trials, limit: Limit) -> Coded | None:
    chooser, estimate = (
        Chooser(trials.book, limit, trials.raw, trials.blocks),
        cache(trials.estimate),
    )
    best: Coded | None = None
    least_cost, bias = math.inf, np.ones(2)

    @cache
    def measure(setting: Setting) -> tuple[float, float]:
        nonlocal best, least_cost
        coded = trials.code(setting)
        result = coded.errors.worst_mean_squared if coded.errors else 0, len(coded.data)
        if limit.share(*result) <= 1 and limit.cost(*result) < least_cost:
            best, least_cost = coded, limit.cost(*result)
        return result

    def calibrated(setting: Setting) -> tuple[float, float]:
        error, size = bias * estimate(setting)
        return error, size

    previous = None
    for _ in range(_CALIBRATIONS if trials.strips else 0):
        if (setting := chooser.choose(calibrated)) is None or setting == previous:
            break
        if limit.enough <= limit.share(*measure(setting)) <= 1:
            return best
        previous, bias = setting, np.add(measure(setting), 1e-9) / np.add(estimate(setting), 1e-9)
    chooser.choose(measure)
    return best
