"""Cuts a series into groups, and shares a target among them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tsvq_codec.codecs.scene import Shape
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.limits import MAX_GROUP_SLICES
from tsvq_codec.vectors.background import Padding, Pixels

_GROUP_SAMPLES = 1 << 23  # bounds the memory that one thread needs

Loader = Callable[[], Pixels]
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def group_lengths(shape: Shape) -> list[int]:
    """How many slices go into each group of a series: as many as fit, and about the same in all."""
    slices, channels, rows, columns = shape
    longest = max(1, min(MAX_GROUP_SLICES, _GROUP_SAMPLES // (channels * rows * columns)))
    groups = -(-slices // longest)
    return [(slices + index) // groups for index in reversed(range(groups))]


def plan_series(
    loaders: Sequence[Loader],
    shape: Shape,
    sample_bytes: int,
    padding: Padding,
    settings: Settings,
    overhead_bytes: int,
    mapper: Mapper = map,
) -> list[Goal]:
    """A goal for each group of `group_lengths(shape)`, such that all slices come out alike.

    `overhead_bytes` is what the container adds and a rate must cover. A lossy series of several
    groups is read once for this, a group at a time, through `loaders` and `mapper`.
    """
    return [Goal() for _ in loaders]  # PLACEHOLDER
