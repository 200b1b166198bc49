"""Which taps and features the networks get, for a block of any shape. A model records them."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from tsvq_codec.codecs.tree.diagonals_kernel import REACH, lag_of
from tsvq_codec.codecs.tree.estimators import COORDINATES, PLANES, Block, Network

Place = tuple[int, int]  # row and column, from a block's first pixel
Tap = tuple[int, int, int]  # a source, then a place
Probe = tuple[Tap | None, ...]  # up to four taps; None stands for the block's own level


class _Reach(NamedTuple):
    """How far taps reach in each plane, as a squared distance from the block.

    Zero gives only the block's own pixels.
    """

    gated: tuple[int, int, int]  # for the weights that the gates change
    fixed: tuple[int, int, int]  # for all weights


_PREDICTOR_REACH, _FILTER_REACH = _Reach((5, 1, -1), (5, 1, 0)), _Reach((1, 0, 0), (2, 0, 0))
# Blocks of one or two pixels are for fine rates, at which more taps gain 1.5%.
_WIDE_PREDICTOR_REACH = _Reach((10, 2, 0), (13, 2, 0))
_WIDE_FILTER_REACH = _Reach((5, 0, 0), (8, 1, 1))
_PREDICTOR_GATES, _FILTER_GATES = 5, 2  # for blocks of four pixels; larger ones get fewer
_PREDICTOR_UNITS, _FILTER_UNITS = 16, 8
_MOST_SMALL_PIXELS = 16
_PROBES = 4  # of a feature
_ACROSS, _DOWN = (0, 1), (1, 0)
_DIRECTIONS = _ACROSS, _DOWN, (1, 1), (1, -1)


def predictor(block: Block, in_series: bool) -> Network:
    """With zero weights, so that it predicts the pixel above the block."""
    planes, anchor = PLANES if in_series else 1, (-1, 0)
    reaches = _WIDE_PREDICTOR_REACH if _is_short(block) else _PREDICTOR_REACH
    near = _around(block, _PREDICTOR_REACH.gated[0], decoded_only=True)
    averaged = _texture(0, near, block)
    averaged.append(_sizes(0, [(0, -1), (-1, 0)]))
    plain = [_sizes(0, [(0, -1)]), _sizes(0, [(-1, -1), (-1, 1)]), _sizes(0, [(0, -2), (-2, 0)])]
    plain.append([(None,)])
    if in_series:
        border, inside = _around(block, 2, decoded_only=True), _around(block, 1)
        averaged.append(_changes(0, 1, border, block))
        plain += [_differences(1, inside, [direction], block) for direction in _DIRECTIONS]
        plain += [_sizes(1, [(0, 0)]), _sizes(1, [(0, 1), (1, 0)]), _sizes(1, [(0, -1), (-1, 0)])]
        plain.append(_changes(1, 2, [*_around(block, 0), anchor], block))
    gated, others = (
        [
            (plane, *place)
            for plane in range(planes)
            for place in _around(block, reach[plane], plane == 0)
        ]
        for reach in reaches
    )
    sizes = _gates(_PREDICTOR_GATES, block), _PREDICTOR_UNITS, COORDINATES
    return _network(block, anchor, gated, others, averaged, plain, *sizes)


def post_filter(block: Block, in_series: bool) -> Network:
    """With zero weights, so that it leaves every pixel as it is."""
    planes, near = PLANES if in_series else 1, _around(block, 2)
    features = [_differences(0, near, [direction], block) for direction in (_ACROSS, _DOWN)]
    features += [_sizes(0, [(0, 0)]), _sizes(0, [(0, -1), (-1, 0)]), _sizes(0, [(0, 1), (1, 0)])]
    features.append([(None,)])
    if in_series:
        features += [_changes(0, plane, _around(block, 1), block) for plane in (1, 2)]
    gated, others = (
        [(plane, *place) for plane in range(planes) for place in _around(block, reach[plane])]
        for reach in (_WIDE_FILTER_REACH if _is_short(block) else _FILTER_REACH)
    )
    sizes = _gates(_FILTER_GATES, block), _FILTER_UNITS, 0
    return _network(block, (0, 0), gated, others, [], features, *sizes)


def is_large(block: Block) -> bool:
    """Whether so many weights would fill a model that it gets fewer taps, and no series filter."""
    return block[0] * block[1] > _MOST_SMALL_PIXELS


def _is_short(block: Block) -> bool:
    return block[0] * block[1] <= 2


def _gates(for_four_pixels: int, block: Block) -> int:
    return max(1, min(for_four_pixels, 4 * for_four_pixels // (block[0] * block[1])))


def _around(block: Block, reach: int, decoded_only: bool = False) -> list[Place]:
    """The places within a squared distance of a block. Large blocks get fewer rings."""
    height, width = block
    reach = min(reach, 2) if is_large(block) else reach
    places = []
    for y, x in product(range(-REACH, height + REACH), range(-REACH, width + REACH)):
        down, across = max(-y, y - height + 1, 0), max(-x, x - width + 1, 0)
        decoded = y < height and x // width + lag_of(width) * (y // height) < 0
        if down**2 + across**2 <= reach and (decoded or not decoded_only):
            places.append((y, x))
    return places


def _lines(places: list[Place], direction: Place, length: int, block: Block) -> list[list[Place]]:
    """The few runs of so many places in a direction that lie nearest the block's centre."""
    runs = [
        [(y + n * direction[0], x + n * direction[1]) for n in range(length)] for y, x in places
    ]
    runs = [run for run in runs if set(run) <= set(places)]
    centre = (np.array(block) - 1) / 2
    return sorted(runs, key=lambda run: np.square(np.mean(run, axis=0) - centre).sum())[:_PROBES]


def _differences(
    plane: int, places: list[Place], directions: Iterable[Place], block: Block
) -> list[Probe]:
    runs = [run for direction in directions for run in _lines(places, direction, 2, block)]
    return [((plane, *a), (plane, *b)) for a, b in runs]


def _texture(plane: int, places: list[Place], block: Block) -> list[list[Probe]]:
    """First differences in four directions, and second differences in two."""
    features = [_differences(plane, places, [direction], block) for direction in _DIRECTIONS]
    for direction in (_ACROSS, _DOWN):
        runs = _lines(places, direction, 3, block)
        features.append([tuple((plane, *place) for place in (a, b, b, c)) for a, b, c in runs])
    return features


def _changes(plane: int, other: int, places: list[Place], block: Block) -> list[Probe]:
    """How much two planes' first differences differ."""
    runs = [run for way in (_ACROSS, _DOWN) for run in _lines(places, way, 2, block)[:2]]
    return [((plane, *a), (plane, *b), (other, *a), (other, *b)) for a, b in runs]


def _sizes(plane: int, blocks: list[Place]) -> list[Probe]:
    """The sizes of the vectors that were coded for these neighbouring blocks."""
    return [((PLANES + plane, *place),) for place in blocks]


def _network(
    block: Block,
    anchor: Place,
    gated: list[Tap],
    others: list[Tap],
    averaged: list[list[Probe]],
    plain: list[list[Probe]],
    gates: int,
    units: int,
    coordinates: int,
) -> Network:
    # Levels are taken relative to that at the anchor, so a tap there is zero in every plane.
    def is_zero(tap: Tap) -> bool:
        return tap[0] < PLANES and tap[1:] == anchor

    gated = [tap for tap in gated if not is_zero(tap)]
    weighted = list(dict.fromkeys(tap for tap in gated + others if not is_zero(tap)))
    averaged = [feature for feature in averaged if feature]
    features = averaged + [feature for feature in plain if feature]
    probed = [tap for feature in features for probe in feature for tap in probe]
    taps = [(0, *anchor), *dict.fromkeys(weighted + [t for t in probed if t and not is_zero(t)])]

    def number(tap: Tap | None) -> int:
        if tap is None:
            return len(taps)
        return 0 if is_zero(tap) else taps.index(tap)

    probes = [
        [feature, *map(number, probe), *[0] * (4 - len(probe))]
        for feature, feature_probes in enumerate(features)
        for probe in feature_probes
    ]
    k = block[0] * block[1]
    return Network(
        np.array(taps, np.int32),
        np.array(probes, np.int16),
        np.zeros((k, len(weighted)), np.float32),
        np.zeros((gates, k, len(gated)), np.float32),
        np.zeros((units, len(features) + len(averaged) + 1), np.float32),
        np.zeros((gates + coordinates, units + 1), np.float32),
    )
