"""Trains a lossless model: the networks first, then the tables for the cells that they choose."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.lossless_trainer.classes import SYMBOLS, grow_classes
from tools.lossless_trainer.kinds import of_another_kind
from tools.lossless_trainer.network import Examples, Floats, train_network
from tsvq_codec.codecs.group_input import GroupInput, Mode
from tsvq_codec.codecs.lossless.coding import REACH, Coding, network_size
from tsvq_codec.codecs.lossless.context_kernel import GRID
from tsvq_codec.codecs.lossless.encode.encoder import TileSource
from tsvq_codec.codecs.lossless.encode.scheme_choice import plan
from tsvq_codec.codecs.lossless.scheme import Scheme
from tsvq_codec.codecs.lossless.stages import ALL_STAGES, STAGES_OF_EFFORT
from tsvq_codec.codecs.lossless.tile_kernel import RECORD_FIELDS
from tsvq_codec.codecs.sampling import random_window, sample_groups
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.errors import InputError
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Padding, Pixels

_WINDOWS = 96
_WINDOW_SHAPE = 4, 4, 384, 384  # slices, channels, rows, columns


@dataclass(frozen=True)
class Recipe:
    """How large an effort's model is, and how long it is trained."""

    units: tuple[int, ...]  # in each layer of a network
    steps: int  # of gradient descent, for each network
    pixels_a_plane: int  # that the networks learn from
    tables: int
    table_bits: int
    scale_offset: float = 0  # each 1 doubles the residuals that the tables hold without raw bits


RECIPES = {
    "fast": Recipe((2,), 2000, 2000, tables=40, table_bits=11),
    "default": Recipe((6,), 5000, 6000, tables=96, table_bits=14),
    "best": Recipe((56, 16), 80_000, 30_000, tables=255, table_bits=15, scale_offset=0.5),
}


@dataclass(frozen=True)
class _Window:
    """Pixels to train on, and the bound to code them with."""

    pixels: Pixels
    padding: Padding
    bound: int


@dataclass(frozen=True)
class _Outcomes:
    """What the coder saw at each shown pixel of a plane."""

    scheme: Scheme
    network: tuple[int, int]  # which one it used
    rows: Floats  # as `TileCoder` records them

    def field(self, name: str) -> Floats:
        return self.rows[:, RECORD_FIELDS.index(name)]

    def examples(self) -> tuple[Floats, Floats, Floats]:
        """The fields of `Examples`. Point 0 has the whole of the lower tail."""
        points = self.field("point")
        middles = points + (self.field("origin") - self.field("prediction")) / self.scheme.step
        edges = np.column_stack([np.where(points > 0, middles - 0.5, -1e9), middles + 0.5])
        return self.rows[:, len(RECORD_FIELDS) :], edges, self.field("unit")

    def symbols(self) -> NDArray[np.int32]:
        """Each pixel's cell x SYMBOLS + its symbol."""
        cells, shifts, centres, points = (
            self.field(name).astype(np.int32) for name in ("cell", "shift", "centre", "point")
        )
        buckets = (points + (1 << shifts) - 1) >> shifts
        symbols = cells * SYMBOLS + np.clip(buckets - centres + REACH + 1, 0, SYMBOLS - 1)
        if self.scheme.clipped:  # a pile at point 0 is for the merged interval, not for the tables
            symbols = symbols[cells % GRID[-1] == GRID[-1] - 1]
        return np.asarray(symbols)


def train(groups: Sequence[TrainingGroup], training: Training, effort: str = "default") -> Model:
    """A model for every bound. Of `training`, only the seed, threads and progress matter."""
    rng, recipe = np.random.default_rng(training.seed), RECIPES[effort]
    windows = sample_groups(groups, min(_WINDOWS, 2 * len(groups)), _cut, rng, training.threads)
    arrays = _untrained_arrays(effort)

    samples = defaultdict(list)
    for seen in _outcomes(windows, Model.build("exact", arrays, {})):
        chosen = rng.integers(len(seen.rows), size=min(len(seen.rows), recipe.pixels_a_plane))
        samples[seen.network].append(replace(seen, rows=seen.rows[chosen]).examples())
    if len(samples) < 4:
        raise InputError("the lossless model needs slices that are not constant")
    for done, network in enumerate(sorted(samples), 1):
        examples = Examples(*map(np.concatenate, zip(*samples.pop(network), strict=True)))
        arrays["networks"][network] = train_network(
            examples, recipe.units, recipe.steps, recipe.scale_offset, rng
        )
        training.progress(done / 6)

    counts = np.zeros(math.prod(GRID) * SYMBOLS)
    for seen in _outcomes(windows, Model.build("exact", arrays, {})):
        np.add.at(counts, seen.symbols(), 1.0)
    arrays |= grow_classes(
        counts.reshape(-1, SYMBOLS),
        recipe.tables,
        recipe.table_bits,
        recipe.scale_offset,
        training.seed,
    )
    training.progress(1)
    facts = {"tables": len(arrays["reaches"]), "training_pixels": int(counts.sum())}
    return Model.build("exact", arrays, facts)


def _untrained_arrays(effort: str) -> dict[str, NDArray[Any]]:
    """A valid model, with which the coder can record its features."""
    stages, units = STAGES_OF_EFFORT[effort], RECIPES[effort].units
    arrays: dict[str, NDArray[Any]] = {
        "stages": np.array([ALL_STAGES.index(stages)], np.uint8),
        "networks": np.zeros((2, 2, network_size(stages, units)), np.int16),
        "classes": np.zeros(GRID, np.uint8),
        "reaches": np.zeros(1, np.uint8),
        "frequencies": np.full(2, 1 << (RECIPES[effort].table_bits - 1), np.uint16),
    }
    if stages.deep_network:
        arrays["units"] = np.array(units, np.uint8)
    return arrays


def _cut(group: TrainingGroup, count: int, rng: np.random.Generator) -> Iterator[_Window]:
    """Parts of the group, turned and mirrored at random, under several bounds."""
    pixels = group.load()
    for _ in range(count):
        part = pixels[random_window(group.shape, _WINDOW_SHAPE, rng)]
        part = np.flip(part, tuple(axis for axis in (0, 2, 3) if rng.random() < 0.5))
        part = (part.swapaxes(2, 3) if rng.random() < 0.5 else part).copy()
        yield _Window(part, group.padding, 0)
        yield _Window(part, group.padding, int(rng.choice([1, 2, 2, 3, 6])))
        if part.min() < part.max():
            changed = of_another_kind(part, rng)
            yield from (_Window(changed, None, bound) for bound in (0, 2))


def _outcomes(windows: list[_Window], model: Model) -> Iterator[_Outcomes]:
    coding = Coding.of(model)
    for window in windows:
        mode: Mode = "bounded" if window.bound else "lossless"
        group_input = GroupInput.of(window.pixels, window.padding, mode)
        if group_input.canvas.low == group_input.canvas.high:
            continue
        scheme, ranks = plan(group_input, window.bound, 1, coding.stages.effort)
        whole = slice(None), slice(None)
        source = TileSource.of(group_input, scheme, ranks, whole, coding.stages)
        coder = source.coder(scheme, coding)
        for number in range(len(source.planes)):
            if len(rows := coder.record(number)):
                yield _Outcomes(scheme, (int(scheme.bound > 0), int(number > 0)), rows)
