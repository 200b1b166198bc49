"""Chooses a group's transforms from estimates, and takes its pixels through them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.transform.basis import Basis, Floats, read_bases
from tsvq_codec.codecs.transform.encode.analysis import analyze, filled_planes
from tsvq_codec.codecs.transform.encode.estimate import Curve, curve_of
from tsvq_codec.codecs.transform.encode.estimate_kernel import gather_vectors, spread
from tsvq_codec.codecs.transform.layout import MOST_STRIPES, BandGrid, CoefficientLayout, code_of
from tsvq_codec.codecs.transform.planes import mix
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors import lapped_kernel
from tsvq_codec.vectors.background import Pixels

# Takes the curve of a sample, and the share of the group that it is; gives the step for a target.
Aim = Callable[[Curve, float], float]

LARGE_PLANE = 1 << 19  # smaller pictures are too detailed for blocks of 32
_FEWEST_STRIPS, _MOST_STRIPS = 3, 8  # in the trial of block sizes
_RUN_LENGTHS = (1, 2, 3, 4, 8, 16)  # of slices that may be transformed together
_MIXING_SAMPLE = 1 << 18  # the most coefficients in the trial of those
_GOLDEN = 0.6180339887  # its multiples, less their whole parts, spread evenly and have no period
_STRIPE_SAMPLES = 1 << 20
_STRIPE_PIXELS = 1 << 18  # of one plane, so that its contexts stay in the cache
_ONE_STRIPE_SAMPLES = 1 << 19


@dataclass(frozen=True, eq=False)
class Plan:
    layout: CoefficientLayout  # with the steps that the estimate suggests
    coefficients: Floats
    curve: Curve


def plan(
    group_input: GroupInput, model: Model, aim: Aim, threads: int, size: int | None = None
) -> Plan:
    threads = threads if group_input.pixels.size > _ONE_STRIPE_SAMPLES else 1
    planes, shape, low = (
        filled_planes(group_input, threads),
        group_input.canvas.shape,
        group_input.canvas.low,
    )
    size = size or _choose_size(planes, low, model, aim, threads)
    grid = BandGrid(shape, size)
    coefficients = analyze(planes, low, grid, model.parsed(read_bases)[size], threads)
    layout = CoefficientLayout(grid, False, stripe_count(grid), (0,) * shape[0])
    if grid.planes > 1:
        layout = _choose_mixing(coefficients, layout, model, aim, threads)
        mix(coefficients, layout, model, False, threads)
    curve = curve_of(coefficients, size, grid.blocks, model, threads)
    codes = (code_of(aim(curve, 1)),) * len(layout.step_codes)
    return Plan(replace(layout, step_codes=codes), coefficients, curve)


def transform_again(
    group_input: GroupInput, layout: CoefficientLayout, model: Model, threads: int
) -> Floats:
    """The coefficients of a plan, once coding has overwritten them."""
    planes, basis = filled_planes(group_input, threads), model.parsed(read_bases)[layout.grid.size]
    coefficients = analyze(planes, group_input.canvas.low, layout.grid, basis, threads)
    mix(coefficients, layout, model, False, threads)
    return coefficients


def _choose_size(planes: Pixels, low: int, model: Model, aim: Aim, threads: int) -> int:
    """Choose the block size by transforming a few strips from all over the group at each size."""
    smallest, *others = model.parsed(read_bases).values()
    bases = [smallest, *(b for b in others if b.size < 32 or planes[0].size >= LARGE_PLANE)]
    if len(bases) == 1:
        return bases[0].size
    (count, rows, columns), height = planes.shape, bases[-1].size
    down = max(rows // height, 1)
    strips = min(max(round(planes.size**0.5 / 128), _FEWEST_STRIPS), _MOST_STRIPS, count * down)
    places = [(count * k // strips, int((k * _GOLDEN + 0.5) % 1 * down)) for k in range(strips)]

    def trial(basis: Basis) -> tuple[Floats, BandGrid]:
        high = min(height // basis.size, -(-rows // basis.size))
        grid = BandGrid((1, 1, strips * high * basis.size, columns), basis.size)
        sample = grid.allocate()
        for k, (plane, row) in enumerate(places):
            part = row * high, (row + 1) * high, k * high * grid.across
            lapped_kernel.analyze(planes[plane], low, basis.analysis, sample[0], *part)
        return sample, grid

    trials = thread_map(trial, bases[::-1], threads)  # the slowest first
    sample, grid = trials[0]
    step = aim(curve_of(sample, grid.size, grid.blocks, model), math.prod(grid.shape) / planes.size)
    return min(trials, key=lambda each: spread(each[0], each[1].blocks, step))[1].size


def _choose_mixing(
    coefficients: Floats, layout: CoefficientLayout, model: Model, aim: Aim, threads: int
) -> CoefficientLayout:
    """Whether the channels are transformed together, and in how many runs the slices are."""
    grid, (slices, channels) = layout.grid, layout.grid.shape[:2]
    runs = max(1, min(grid.blocks // 128, _MIXING_SAMPLE // (16 * grid.planes * grid.size**2)))
    starts = (np.arange(1, 4 * runs + 1) * _GOLDEN % 1 * (grid.blocks - 4)).astype(np.intp)
    sample, count = gather_vectors(coefficients, starts), 16 * runs
    step = aim(curve_of(sample, grid.size, count, model), count / grid.blocks)

    def cost(choice: CoefficientLayout) -> int:
        mixed = sample.copy()
        mix(mixed, choice, model, False, 1)
        return int(spread(mixed, count, step))

    def best(choices: list[CoefficientLayout]) -> CoefficientLayout:
        return choices[int(np.argmin(thread_map(cost, choices, threads)))]

    if channels > 1:
        layout = best([layout, replace(layout, mixes_channels=True)])
    if slices > 1:
        counts = sorted({-(-slices // length) for length in _RUN_LENGTHS})
        layout = best([replace(layout, step_codes=(0,) * each) for each in counts])
    return layout


def stripe_count(grid: BandGrid) -> int:
    """How many streams to code. Several come in an even number, which two threads share equally."""
    pixels = grid.blocks * grid.size**2
    if grid.planes * pixels <= _ONE_STRIPE_SAMPLES:
        return 1
    pairs = max(
        round(pixels / _STRIPE_PIXELS / 2), round(grid.planes * pixels / _STRIPE_SAMPLES / 2), 1
    )
    return min(2 * pairs, grid.blocks // 4, MOST_STRIPES)
