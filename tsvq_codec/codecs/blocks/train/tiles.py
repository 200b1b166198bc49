"""Draws a bounded sample of tiles from any number of training images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.blocks.planes import Grid, Levels
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.threads import thread_map

_TILE = 128, 256
_GROUPS = 128  # each is read whole; more are taken only where these are too small
_MOST_READERS = 8  # at once, which bounds their memory


@dataclass(frozen=True)
class Tile:
    grid: Grid
    levels: Levels
    peak: int  # of its group


def sample_tiles(
    groups: Sequence[TrainingGroup], block: tuple[int, int], pixels: int, seed: int, threads: int
) -> list[Tile]:
    """About so many pixels, each as likely as any other. A smaller set gives its planes whole."""
    order = np.random.default_rng(seed).permutation(len(groups))
    sizes = np.cumsum([math.prod(groups[index].shape) for index in order])
    chosen = np.sort(order[: max(_GROUPS, int(np.searchsorted(sizes, pixels)))])
    share = pixels / max(1, sum(math.prod(groups[index].shape) for index in chosen))

    def read(index: int) -> list[Tile]:
        group = groups[index]
        group_input = GroupInput.of(group.load(), group.padding)
        return cut_tiles(group_input, block, share, np.random.default_rng([seed, index]))

    parts = thread_map(read, chosen.tolist(), min(threads, _MOST_READERS))
    return [tile for part in parts for tile in part]


def cut_tiles(
    group_input: GroupInput, block: tuple[int, int], share: float, rng: np.random.Generator
) -> list[Tile]:
    """This share of a group's tiles, but for those that are all hidden."""
    canvas = group_input.canvas
    slices, channels, rows, columns = canvas.shape
    height, width = (rows, columns) if share >= 1 else _TILE
    counts = slices, channels, -(-rows // height), -(-columns // width)
    low, high = group_input.value_range or (0, 0)
    tiles = []
    for number in rng.permutation(math.prod(counts))[: math.ceil(share * math.prod(counts))]:
        image, channel, y, x = np.unravel_index(number, counts)
        where = np.s_[image, channel, y * height : (y + 1) * height, x * width : (x + 1) * width]
        part, hidden = (
            group_input.pixels[where],
            None if canvas.hidden is None else canvas.hidden[where],
        )
        grid = Grid.of(part.shape, (canvas.low, canvas.high), hidden, block)
        if grid.count:
            tiles.append(Tile(grid, grid.levels(part), high - low))
    return tiles
