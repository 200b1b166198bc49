"""The tables by which the encoder finds the leaves with the least distortion + slope * rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.codebook import WIDEST_ESCAPE, Codebook, code_lengths
from tsvq_codec.codecs.transform.encode.trellis_kernel import MOST_COST
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model

SLOPE = 0.34  # the Lagrange multiplier: the squared error, in steps, that one bit is worth
SEARCHED_RANKS = 12  # they reach past 16 steps, where the tables end
_CELLS = (np.arange(256, dtype=np.float32) + 0.5) / 16
_COST_UNIT = 128  # costs are whole numbers, with so many to a squared step
_FLAT_LEVEL = 38  # from this level on, all the searched ranks are taken to cost the same


@dataclass(frozen=True, eq=False)
class SearchTables:
    codebook: Codebook
    leaves: NDArray[np.float32]  # class x 5 x leaf: 256 (cost - |x|²) as an affine function of x
    reaches: NDArray[np.float32]  # class x (|x|² below which zero wins, the escape's cost)
    direct: NDArray[np.int32]  # each scalar table's highest rank that is a leaf
    costs: NDArray[np.int16]  # of the best leaf of each subset, by class and cell of magnitude
    ranks: NDArray[np.uint8]  # that leaf
    picks: NDArray[np.uint16]  # its symbol for either sign; 0 where the writer must work it out

    @classmethod
    def of(cls, model: Model) -> "SearchTables":
        codebook = model.parsed(Codebook.of)
        leaves, reaches = _vector_search(codebook)
        direct = _direct_ranks(codebook)
        costs, ranks = _scalar_search(codebook, direct)
        return cls(codebook, leaves, reaches, direct, costs, ranks, _picks(codebook, direct, ranks))


def _vector_search(codebook: Codebook) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    offsets, rates = codebook.vectors.offsets, SLOPE * code_lengths(codebook.vectors)
    counts = np.diff(offsets) - 1
    if counts.min() < 1 or codebook.codewords[offsets[:-1]].any():
        raise FormatError("damaged model: a table of vectors does not begin with zero")
    leaves = np.zeros((len(counts), 5, -(-counts.max() // 8) * 8), np.float32)
    leaves[:, 0] = 1 << 21
    reaches = np.empty((len(counts), 2), np.float32)
    for table, (first, count) in enumerate(zip(offsets, counts, strict=False)):
        words, bits = codebook.codewords[first : first + count], rates[first : first + count]
        norms = np.square(words).sum(axis=1)
        leaves[table, :, :count] = 256 * np.vstack([norms + bits, -2 * words.T])
        radii = (norms + bits - bits[0])[1:] / (2 * np.sqrt(norms[1:]) + 1e-6)
        escape = rates[first + count]
        reaches[table] = min(radii.min(initial=4) ** 2, escape + 1), escape
    return leaves, reaches


def _direct_ranks(codebook: Codebook) -> NDArray[np.int32]:
    tables, widths = codebook.scalars, codebook.widths.astype(np.int32)
    starts, sizes = tables.offsets[:-1], np.diff(tables.offsets)
    direct = (np.add.reduceat(widths == 0, starts) // 2).astype(np.int32)
    owners = np.repeat(np.arange(tables.count), sizes)
    places = np.arange(len(owners)) - (starts + direct)[owners]
    expected = np.where(widths, np.roll(codebook.ranks + (1 << widths), 1), abs(places))
    if (
        (codebook.ranks != expected).any()
        or ((widths > 0) != (places > direct[owners])).any()
        or (widths[starts + sizes - 1] != WIDEST_ESCAPE).any()
        or widths[starts].any()
    ):
        raise FormatError("damaged model: a scalar table's ranks do not follow one another")

    return direct


def _scalar_search(
    codebook: Codebook, direct: NDArray[np.int32]
) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    tables, widths = codebook.scalars, codebook.widths.astype(np.int32)
    owners = np.repeat(np.arange(tables.count), np.diff(tables.offsets))
    negative = np.arange(len(owners)) < (tables.offsets[:-1] + direct)[owners]
    keys = np.where(negative, 0, codebook.ranks + 1) + (owners << 17)
    ranks = np.arange(SEARCHED_RANKS)
    wanted = (np.arange(tables.count)[:, None] << 17) + ranks + 1
    symbols = np.searchsorted(keys, wanted, side="right") - 1
    values = codebook.values[symbols] + 2 * (ranks - codebook.ranks[symbols])
    bits = (code_lengths(tables) + widths + (widths > 0))[symbols]
    # At high levels most values lie past the tables, and these ranks' rates differ only by chance.
    bits[2 * _FLAT_LEVEL : -2] = 0
    # Within a subset the cost is |x|² plus the lowest of a few straight lines in |x|.
    lines = [
        part.reshape(-1, 2, SEARCHED_RANKS // 2, 2).transpose(2, 3, 1, 0).astype(np.float32)
        for part in (_COST_UNIT * (values**2 + SLOPE * bits), -2 * _COST_UNIT * values)
    ]
    costs = np.full((2, 2, tables.count // 2, len(_CELLS)), np.inf, np.float32)
    pairs = np.zeros(costs.shape, np.uint8)
    for pair, (offset, slope) in enumerate(zip(*lines, strict=True)):
        cost = offset[..., None] + slope[..., None] * _CELLS
        pairs[cost < costs] = 2 * pair
        np.minimum(costs, cost, out=costs)
    pairs[1] += 1
    costs = np.minimum(costs - costs.min(axis=(0, 1)) + 0.5, MOST_COST)
    free = np.zeros((1, 4), np.int16)  # for lanes that a pass leaves empty
    by_cell = np.vstack([costs.astype(np.int16).reshape(4, -1).T, free])
    return np.ascontiguousarray(by_cell), np.ascontiguousarray(pairs.reshape(4, -1).T)


def _picks(
    codebook: Codebook, direct: NDArray[np.int32], ranks: NDArray[np.uint8]
) -> NDArray[np.uint16]:
    by_class = ranks.reshape(-1, len(_CELLS), 4)
    zeros, limits = (
        np.tile(part.reshape(-1, 1, 2), 2).astype(np.uint16)
        for part in (codebook.scalars.offsets[:-1] + direct, direct)
    )
    plain = (by_class <= limits) & (_CELLS < 12)[:, None]
    return np.stack([(zeros + by_class) * plain, (zeros - by_class) * plain], axis=-1).reshape(
        -1, 8
    )
