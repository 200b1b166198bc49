"""Chooses which frames to code together where a series shows each place several times.

A frame is predicted from the one before it in its group. In fMRI, diffusion, perfusion and cardiac
series that may best be the next slice, the same slice a moment earlier, or the same slice in the
most similar volume. A trial on small patches of a few frames decides. Frames are known here only
by their numbers.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.group_header import is_wide
from tsvq_codec.vectors.background import Pixels

Stacks = list[list[int]]  # each holds the numbers of frames that are to follow one another
Patch = NDArray[np.float32]

_PATCH_ROWS, _PATCH_COLUMNS = 40, 96  # from the middle of a frame
_SMALLEST_SIDE = 8
_MOST_PROBES = 8  # frames whose size is estimated under each order
_FRAMES_PER_PROBE = 16
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_GROUP_BITS = 1600  # about what a record and its predictor's weights cost
_LEAST_GAIN = 0.01  # below this share, a gain may be the trial's own error
# Frames are sorted by likeness if, among the first few, a frame's nearest is clearly nearer than
# the one before it. Sorting compares all pairs, so their number is limited.
_FIRST_FEW = 12
_CLEARLY_NEARER = 0.85
_MOST_SORTED = 2048
_LONGEST_PERIOD = 128  # frames; looked for only where no header gives it


def across(tracks: Stacks) -> Stacks:
    """A stack for each moment, from the frames of each place in the order of time."""
    return [[n for n in moment if n is not None] for moment in zip_longest(*tracks)]


class OrderTrial:
    """`read` gives a frame as channels x rows x columns, and is called for few of them."""

    def __init__(self, read: Callable[[int], Pixels], frame_samples: int) -> None:
        self._patch = cache(lambda number: _middle(read(number)))
        self._frame_samples = frame_samples

    def candidates(self, tracks: Stacks) -> list[Stacks]:
        """The orders worth a trial. A track has the frames of one place, in the order of time."""
        found = [across(tracks), tracks]
        longest = max(map(len, tracks))
        complete = [track for track in tracks if len(track) == longest]
        if order := self._by_likeness(complete[len(complete) // 2]):
            found.append(
                [[track[n] for n in order] if len(track) == longest else track for track in tracks]
            )
        return found

    def best(self, groupings: Sequence[Stacks]) -> int:
        """The index of the way to group all frames that takes the fewest bits; 0 in doubt."""
        frames = sum(map(len, groupings[0]))
        count = min(_MOST_PROBES, 2 + frames // _FRAMES_PER_PROBE)
        # Steps of an irrational share spread evenly, where regular ones could all hit one slice.
        probes = sorted({int(frames * (n * _GOLDEN_RATIO % 1)) for n in range(1, count + 1)})
        if min(self._patch(probes[0]).shape) < _SMALLEST_SIDE:
            return 0
        bits = cache(self._bits)
        sizes = []
        for groups in groupings:
            before = _neighbours(groups, probes)
            alone = np.mean([bits(probe, None) for probe in probes])
            following = np.mean([bits(probe, before[probe]) for probe in probes])
            first = alone + _GROUP_BITS / self._frame_samples
            sizes.append(len(groups) * first + (frames - len(groups)) * following)
        sizes[0] *= 1 - _LEAST_GAIN
        return int(np.argmin(sizes))

    def period(self, frames: int) -> int:
        """After how many frames the picture in the middle of the series comes again; 1 if never."""
        lags = range(1, min(frames // 2, _LONGEST_PERIOD) + 1)
        start = (frames - len(lags)) // 2
        distances = self._distances([start + lag for lag in (0, *lags)])[0, 1:]
        # Multiples of the period come about as near, so the first of the near ones is taken.
        near = np.flatnonzero(_CLEARLY_NEARER * distances <= distances.min(initial=np.inf))
        return lags[near[0]] if len(near) else 1

    def _by_likeness(self, track: list[int]) -> list[int] | None:
        """An order of the track in which each frame is like the last, unless it has one."""
        if not 4 <= len(track) <= _MOST_SORTED:
            return None
        distances = self._distances(track[:_FIRST_FEW])
        if distances[1:].min(axis=1).sum() >= _CLEARLY_NEARER * distances.diagonal(1).sum():
            return None
        distances, order = self._distances(track), [0]
        while len(order) < len(track):
            distances[:, order[-1]] = np.inf
            order.append(int(distances[order[-1]].argmin()))
        return order

    def _distances(self, numbers: list[int]) -> NDArray[np.float64]:
        """Between the patches of each pair of frames; infinite from a frame to itself."""
        patches = np.array([self._patch(number).ravel() for number in numbers], np.float64)
        products = patches @ patches.T  # exact, since all are whole numbers below 2**53
        squares = products.diagonal()
        distances: NDArray[np.float64] = np.sqrt(squares[:, None] + squares - 2 * products)
        np.fill_diagonal(distances, np.inf)
        return distances

    def _bits(self, number: int, before: int | None) -> float:
        """About the bits a pixel that a least-squares predictor leaves of a frame's patch."""
        patch = self._patch(number)
        taps = [_shifted(patch, *step) for step in ((0, -1), (-1, 0), (-1, -1), (-1, 1))]
        if before is not None:
            steps = ((0, 0), (0, -1), (-1, 0), (0, 1), (1, 0), (-1, -1), (-1, 1))
            taps += [_shifted(self._patch(before), *step) for step in steps]
        target = _shifted(patch, 0, 0)
        known = np.array([*taps, np.ones_like(target)])
        weights = np.linalg.solve(known @ known.T + np.eye(len(known)), known @ target)
        return float(np.log2(1 + 4 * np.abs(target - weights @ known)).mean())


def _middle(frame: Pixels) -> Patch:
    channels, rows, columns = frame.shape
    top, left = max(0, rows - _PATCH_ROWS) // 2, max(0, columns - _PATCH_COLUMNS) // 2
    patch = frame[channels // 2, top : top + _PATCH_ROWS, left : left + _PATCH_COLUMNS]
    if is_wide(patch.dtype):  # the trial needs whole numbers of moderate size
        patch = np.rint(np.where(np.isfinite(patch), patch, 0).astype(float).clip(-1e5, 1e5))
    return np.array(patch, np.float32)


def _shifted(patch: Patch, down: int, right: int) -> NDArray[np.float64]:
    """For each pixel that is not at the patch's edge, its neighbour in this direction."""
    rows, columns = patch.shape
    neighbours = patch[1 + down : rows - 1 + down, 1 + right : columns - 1 + right]
    return neighbours.astype(np.float64).ravel()


def _neighbours(groups: Stacks, probes: Iterable[int]) -> dict[int, int | None]:
    """The frame before each probe in its group, or else the one after it, if there is one."""
    found: dict[int, int | None] = dict.fromkeys(probes)
    for group in groups:
        if len(group) > 1:
            for probe in found.keys() & group:
                found[probe] = group[abs(group.index(probe) - 1)]
    return found
