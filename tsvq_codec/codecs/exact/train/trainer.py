"""Trains the exact model: the networks first, then the tables for the cells that they choose."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.exact.coding import REACH, Coding
from tsvq_codec.codecs.exact.context_kernel import FEATURE_COUNT, GRID
from tsvq_codec.codecs.exact.encode.encoder import TileSource
from tsvq_codec.codecs.exact.encode.planning import plan
from tsvq_codec.codecs.exact.scheme import Scheme
from tsvq_codec.codecs.exact.tile_kernel import TileCoder
from tsvq_codec.codecs.exact.train.classes import SYMBOLS, grow_classes
from tsvq_codec.codecs.exact.train.network import Floats, train_network
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.errors import InputError
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Padding, Pixels

_GROUPS = 96
_SLICES = 4
_SIDE = 384
_ROWS_A_PLANE = 6000  # that the networks learn from


@dataclass(frozen=True)
class _Outcomes:
    """What the coder saw at each shown pixel of a plane."""

    scheme: Scheme
    network: tuple[int, int]  # which one it used
    rows: Floats  # as `TileCoder` records them

    @property
    def points(self) -> Floats:
        return self.rows[:, 4]

    def edges(self) -> Floats:
        """Where each lattice point's share begins and ends, in steps from the prediction."""
        points = self.points
        middles = points + (self.rows[:, 3] - self.rows[:, 5]) / self.scheme.step
        return np.column_stack([np.where(points > 0, middles - 0.5, -1e9), middles + 0.5])

    def counts(self) -> NDArray[np.int64]:
        cells, shifts, centres = self.rows[:, :3].T.astype(np.int32)
        buckets = self.points.astype(np.int32) + (1 << shifts) - 1 >> shifts
        symbols = cells * SYMBOLS + np.clip(buckets - centres + REACH + 1, 0, SYMBOLS - 1)
        if self.scheme.clipped:  # a pile at point 0 is for the merged interval, not for the tables
            symbols = symbols[cells % GRID[-1] == GRID[-1] - 1]
        return np.bincount(symbols, minlength=math.prod(GRID) * SYMBOLS).reshape(-1, SYMBOLS)


def train(groups: Sequence[TrainingGroup], training: Training) -> Model:
    """Only the seed and the progress of `training` matter: one model serves every bound."""
    rng = np.random.default_rng(training.seed)
    chosen = [groups[index] for index in rng.permutation(len(groups))[:_GROUPS]]
    examples = [each for group in chosen for each in _examples(group, rng)]
    counts = np.zeros((math.prod(GRID), SYMBOLS))
    arrays = {"networks": np.zeros((2, 2, 2), np.int16), **_PLAIN_TABLES}

    samples: dict[tuple[int, int], list[tuple[Floats, Floats]]] = {}
    for seen in _outcomes(examples, Model.build("exact", arrays, {})):
        rows = seen.rows[rng.integers(len(seen.rows), size=min(len(seen.rows), _ROWS_A_PLANE))]
        edges = _Outcomes(seen.scheme, seen.network, rows).edges()
        samples.setdefault(seen.network, []).append((rows[:, -FEATURE_COUNT:], edges))
    if len(samples) < 4:
        raise InputError("the lossless model needs a series of slices that are not constant")
    networks = []
    for _, pairs in sorted(samples.items()):
        features, edges = map(np.concatenate, zip(*pairs, strict=True))
        order = rng.permutation(len(edges))
        networks.append(train_network(features[order], edges[order], rng))
        training.progress(len(networks) / 6)
    arrays["networks"] = np.reshape(networks, (2, 2, -1))

    for seen in _outcomes(examples, Model.build("exact", arrays, {})):
        counts += seen.counts()
    arrays |= grow_classes(counts, training.seed)
    training.progress(1)
    facts = {"tables": len(arrays["reaches"]), "training_pixels": int(counts.sum())}
    return Model.build("exact", arrays, facts)


_PLAIN_TABLES = {
    "classes": np.zeros(GRID, np.uint8),
    "reaches": np.zeros(1, np.uint8),
    "frequencies": np.ones(2, np.uint16),
}


def _examples(
    group: TrainingGroup, rng: np.random.Generator
) -> Iterator[tuple[Pixels, Padding, int]]:
    """A part of the group under several bounds, and changed into kinds that a corpus may lack."""
    sizes = _SLICES, group.shape[1], _SIDE, _SIDE
    starts = rng.integers(np.maximum(np.subtract(group.shape, sizes), 0) + 1)
    part = group.load()[tuple(map(slice, starts, starts + sizes))].copy()
    yield part, group.padding, 0
    yield part, group.padding, int(rng.choice([1, 2, 2, 3, 6]))
    small = part[:2, :, ::2, ::2] if rng.random() < 0.3 else part[:2, :, :160, -160:]
    values = small - float(small.min())
    kind = rng.integers(4)
    if kind == 0:  # deeper samples
        values = (values + rng.random(small.shape)) * (65535 / (values.max() + 1))
    elif kind == 1:  # shallower ones
        values *= rng.uniform(30, 255) / (values.max() + 1)
    elif kind == 2:  # a frame that repeats, except where it is bright
        values[1:] = np.where(values[0] > np.quantile(values[0], 0.9), values[1:], values[0])
    else:
        return
    for bound in (0, 2):
        yield values.astype(np.uint16), None, bound


def _outcomes(examples: list[tuple[Pixels, Padding, int]], model: Model) -> Iterator[_Outcomes]:
    coding = Coding.of(model)
    for pixels, padding, bound in examples:
        group_input = GroupInput.of(pixels, padding, "bounded" if bound else "lossless")
        if group_input.canvas.low == group_input.canvas.high:
            continue
        scheme, ranks = plan(group_input, bound, 1)
        source = TileSource.of(group_input, scheme, ranks, (slice(None), slice(None)))
        coder = TileCoder(source.planes.shape, source.channels, scheme, coding, None)
        record = np.empty((source.planes[0].size, 6 + FEATURE_COUNT), np.float32)
        for number, arguments in enumerate(source.arguments()):
            if len(rows := record[: coder.code(*arguments, record=record)]):
                yield _Outcomes(scheme, (scheme.bound > 0, number > 0), rows)
