"""Cuts a plane into blocks, and runs the closed loop over it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.blocks.codebook import Codebook, Integers
from tsvq_codec.codecs.blocks.loop_kernel import Loop, count_hidden
from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.tree.tree import Nodes
from tsvq_codec.vectors.background import Mask, Pixels

Levels = NDArray[np.uint16]  # a plane of whole blocks, less the group's lowest value


@dataclass(frozen=True, eq=False)
class Grid:
    """The blocks of one plane. Pixels that fill out the last blocks count as hidden."""

    shape: tuple[int, int]
    value_range: tuple[int, int]
    hidden: NDArray[np.uint8]
    hidden_counts: NDArray[np.uint8]
    coded: Mask  # the blocks that have a path: those with a pixel that is not hidden
    count: int  # of those

    @classmethod
    def of(
        cls,
        shape: tuple[int, int],
        value_range: tuple[int, int],
        hidden: Mask | None,
        block: tuple[int, int],
    ) -> "Grid":
        whole = np.ascontiguousarray(np.zeros(shape, bool) if hidden is None else hidden).view("u1")
        if shape[0] % block[0] or shape[1] % block[1]:
            extension = [(0, -side % step) for side, step in zip(shape, block, strict=True)]
            whole = np.pad(whole, extension, constant_values=1)
        counts = count_hidden(whole, *block)
        coded = counts < block[0] * block[1]
        return cls(shape, value_range, whole, counts, coded, int(np.count_nonzero(coded)))

    @classmethod
    def all_of(cls, canvas: Canvas, block: tuple[int, int]) -> list["Grid"]:
        shape, value_range = canvas.shape[2:], (canvas.low, canvas.high)
        if canvas.hidden is None:
            return [cls.of(shape, value_range, None, block)] * (canvas.shape[0] * canvas.shape[1])
        return [
            cls.of(shape, value_range, mask, block) for mask in canvas.hidden.reshape(-1, *shape)
        ]

    def levels(self, pixels: Pixels) -> Levels:
        """Hidden pixels may wrap around; nothing reads them."""
        levels = np.zeros(self.hidden.shape, np.uint16)
        inside, low = levels[: self.shape[0], : self.shape[1]], self.value_range[0] % 65536
        np.subtract(pixels, low, out=inside, dtype=np.uint16, casting="unsafe")
        return levels

    def restore(self, levels: Levels, out: Pixels) -> None:
        inside, low = levels[: self.shape[0], : self.shape[1]], self.value_range[0] % 65536
        np.add(inside, low, out=out, casting="unsafe")


@dataclass(frozen=True)
class Paths:
    """What is stored of some blocks: a leaf for each, and corrections for a few."""

    leaves: Nodes
    escaped: NDArray[np.intp]  # indices into the leaves, ascending
    corrections: Integers  # escapes x k, in steps

    @classmethod
    def joined(cls, parts: list["Paths"]) -> "Paths":
        starts = np.cumsum([0] + [len(part.leaves) for part in parts])
        return cls(
            np.concatenate([part.leaves for part in parts]),
            np.concatenate([part.escaped + at for part, at in zip(parts, starts, strict=False)]),
            np.concatenate([part.corrections for part in parts]),
        )


def reconstruct(book: Codebook, grid: Grid, codewords: Integers, rows: Nodes) -> Levels:
    """From a row of `codewords` for each coded block. They start with the codebook's."""
    nodes = np.full(grid.coded.shape, len(book.codewords) - 1, np.int32)
    nodes[grid.coded] = rows
    levels = np.empty(grid.hidden.shape, np.uint16)
    Loop(levels, nodes, codewords, book.weights, grid.value_range).run()
    return levels
