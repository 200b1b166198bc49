"""Chooses a group's transforms from estimates, and takes its pixels through them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tsvq_codec.codecs.scene import Shape
from tsvq_codec.codecs.transform.basis import Floats, read_bases
from tsvq_codec.codecs.transform.estimate import Curve, curve_of
from tsvq_codec.codecs.transform.layout import MOST_STRIPES, Grid, Layout, code_of
from tsvq_codec.codecs.transform.planes import analyze, mix
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Pixels

# The step that meets a target, from the curve of this share of the group's samples.
Aim = Callable[[Curve, float], float]

_SAMPLE = 1 << 17
_STRIP_ROWS = 64
_GOLDEN = 0.6180339887  # its multiples spread evenly, and fall in with no row's length
_STRIPE_PIXELS = 1 << 17  # of one plane, so that its contexts stay in the cache
_ONE_STRIPE_SAMPLES = 1 << 19


@dataclass(frozen=True, eq=False)
class Plan:
    layout: Layout  # with the steps that the estimate suggests
    coefficients: Floats
    curve: Curve


def plan(
    planes: Pixels, shape: Shape, model: Model, aim: Aim, threads: int, size: int | None = None
) -> Plan:
    """`planes` are the group's, with their holes filled."""
    coefficients = None
    if size is None:
        size, coefficients = _choose_size(planes, model, aim, threads)
    grid = Grid(shape, size)
    if coefficients is None:
        coefficients = analyze(planes, grid, model.parsed(read_bases)[size], threads)
    layout = Layout(grid, False, _stripe_count(grid), (0,) * shape[0])
    if grid.planes > 1:
        layout = _choose_mixing(coefficients, layout, model, aim)
        mix(coefficients, layout, model, False, threads)
    curve = curve_of(coefficients, size, grid.blocks, model)
    codes = (code_of(aim(curve, 1)),) * len(layout.step_codes)
    return Plan(replace(layout, step_codes=codes), coefficients, curve)


def _cheapest(curves: list[Curve], aim: Aim, share: float) -> int:
    step = aim(curves[0], share)
    return int(np.argmin([curve.cost(step) for curve in curves]))


def _choose_size(planes: Pixels, model: Model, aim: Aim, threads: int) -> tuple[int, Floats | None]:
    """The block size, and the coefficients too if the trial took in all the pixels."""
    bases = list(model.parsed(read_bases).values())
    if len(bases) == 1:
        return bases[0].size, None
    sample = planes
    if planes.size > _SAMPLE:
        count, rows, columns = planes.shape
        height, width = min(rows, _STRIP_ROWS), min(columns, _SAMPLE // (4 * _STRIP_ROWS))
        places = (np.arange(4) + 0.5) / 4
        corners = zip(
            places * count,
            places * (rows - height),
            places[[1, 3, 0, 2]] * (columns - width),
            strict=True,
        )
        sample = np.array(
            [planes[int(p), int(y) :, int(x) :][:height, :width] for p, y, x in corners]
        )
    grids = [
        Grid((len(sample), 1, sample.shape[1], sample.shape[2]), basis.size) for basis in bases
    ]
    trials = [analyze(sample, grid, basis, 1) for grid, basis in zip(grids, bases, strict=True)]
    curves = [
        curve_of(t, grid.size, grid.blocks, model) for t, grid in zip(trials, grids, strict=True)
    ]
    best = _cheapest(curves, aim, sample.size / planes.size)
    return bases[best].size, trials[best] if sample is planes else None


def _choose_mixing(coefficients: Floats, layout: Layout, model: Model, aim: Aim) -> Layout:
    """Whether the channels are transformed together, and in how many runs the slices are."""
    grid, (slices, channels) = layout.grid, layout.grid.shape[:2]
    runs = max(1, min(grid.blocks // 64, _SAMPLE // (16 * grid.planes * grid.size**2)))
    starts = (np.arange(1, runs + 1) * _GOLDEN % 1 * max(grid.blocks - 16, 0)).astype(np.intp)
    sample, count = coefficients.take((starts[:, None] + np.arange(16)).ravel(), axis=2), 16 * runs

    def best(choices: list[Layout]) -> Layout:
        curves = []
        for choice in choices:
            mixed = sample.copy()
            mix(mixed, choice, model, False, 1)
            curves.append(curve_of(mixed, grid.size, count, model))
        return choices[_cheapest(curves, aim, count / max(grid.blocks, 16))]

    if channels > 1:
        layout = best([layout, replace(layout, mixes_channels=True)])
    if slices > 1:
        runs = sorted({-(-slices // length) for length in (1, 2, 4, 8, 16)})
        layout = best([replace(layout, step_codes=(0,) * each) for each in runs])
    return layout


def _stripe_count(grid: Grid) -> int:
    """Even, so that two threads share the work equally."""
    pixels = grid.blocks * grid.size**2
    if grid.planes * pixels <= _ONE_STRIPE_SAMPLES:
        return 1
    return min(2 * max(1, round(pixels / (4 * _STRIPE_PIXELS))), grid.blocks // 4, MOST_STRIPES)
