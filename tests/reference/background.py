"""The canvas, as docs/format/background.md describes it. Slow and plain on purpose."""

import zlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tests.reference.rans import Stream


@dataclass
class Canvas:
    shape: tuple
    dtype: np.dtype
    low: int
    high: int
    padding: tuple | None
    ranges: list  # each slice's lowest and highest value
    hidden: np.ndarray | None = None
    values: np.ndarray | None = None  # one for each hidden pixel

    def finish(self, array):
        array = np.asarray(array, np.int64).reshape(self.shape)
        array = np.array(
            [np.clip(each, *ends) for each, ends in zip(array, self.ranges, strict=True)]
        )
        if self.padding:
            first, last = self.padding
            moved = np.where(2 * array <= first + last, first - 1, last + 1)
            array = np.where((first <= array) & (array <= last), moved, array)
        if self.hidden is not None:
            array[self.hidden] = self.values
        return array.astype(self.dtype)


def read_canvas(fields, shape, dtype):
    dtype = np.dtype(dtype)
    low, high = fields.signed(), fields.signed()
    flags = fields.unsigned()
    form, padded, ranged = flags & 3, flags & 4, flags & 8
    padding = (fields.signed(), fields.signed()) if padded else None
    ranges = [
        (low + fields.unsigned(), high - fields.unsigned()) if ranged else (low, high)
        for _ in range(shape[0])
    ]
    canvas = Canvas(tuple(shape), dtype, low, high, padding, ranges)
    if form == 0:
        return canvas
    masks = read_masks(fields, shape[0] * shape[1], *shape[2:])
    canvas.hidden = masks.reshape(shape)
    if form == 1:
        canvas.values = np.full(masks.sum(), fields.signed())
    elif form == 2:
        canvas.values = np.concatenate([np.full(mask.sum(), fields.signed()) for mask in masks])
    else:
        parts = np.array(list(zlib.decompress(fields.counted()))).reshape(dtype.itemsize, -1)
        canvas.values = sum(part << 8 * index for index, part in enumerate(parts)).astype(dtype)
    return canvas


def read_masks(fields, planes, rows, columns):
    kinds = []
    while len(kinds) < planes:
        kinds += reversed(divmod(fields.unsigned(), 8))
    bits = AdaptiveBits(Stream(fields.counted()))
    masks = [np.zeros((rows, columns), bool)]
    for kind in kinds[:planes]:
        mask = masks[-1].copy() if kind == 1 else np.zeros((rows, columns), bool)
        if kind >= 2:
            height = (rows + 1) // 2 if kind in (3, 5) else rows
            width = (columns + 1) // 2 if kind in (4, 5) else columns
            mask[:height, :width] = read_plane(bits, masks[-1].tolist(), height, width)
            mask[:, width:] = mask[:, : columns - width][:, ::-1]
            mask[height:] = mask[: rows - height][::-1]
        masks.append(mask)
    bits.stream.finish()
    return np.array(masks[1:])


class AdaptiveBits:
    def __init__(self, stream):
        self.stream, self.counters = stream, defaultdict(lambda: (32768, 0))

    def read(self, *name):
        chance = self.counters[name][0]
        bit = self.stream.slot() < chance
        self.stream.advance(*((0, chance) if bit else (chance, 65536 - chance)))
        self.update(name, bit)
        return bit

    def update(self, name, bit):
        chance, uses = self.counters[name]
        if bit:
            chance += 2 * (65536 - chance) // (2 * uses + 3)
        else:
            chance -= 2 * chance // (2 * uses + 3)
        self.counters[name] = chance, min(uses + 1, 255)


def read_plane(bits, previous, height, width):
    mask = []

    def at(plane, y, x):
        return y >= 0 and plane[min(y, height - 1)][min(max(x, 0), width - 1)]

    def surroundings(y, x):
        above, higher = (tuple(at(mask, y - up, x + dx) for dx in range(-2, 3)) for up in (1, 2))
        return above, higher, at(previous, y, x), (at(previous, y, x + 1), at(previous, y + 1, x))

    for y in range(height):
        around = [surroundings(y, x) for x in range(width)]
        row = [at(mask, y - 1, 0)] * 2
        while (x := len(row) - 2) < width:
            left, (above, higher, behind, _) = tuple(row[-2:]), around[x]
            if len({*left, *above, *higher}) > 1:
                row.append(read_pixel(bits, ("fine", left, around[x]), (left, above, behind)))
                continue
            length = 1
            while length < min(32767, width - x) and around[x + length] == around[x]:
                length += 1
            row += read_stretch(bits, length, behind, left[0])
        mask.append(row[2:])
    return mask


def read_pixel(bits, fine, coarse):
    uses = bits.counters[fine][1]
    if uses == 0:
        bits.counters[fine] = bits.counters[coarse][0], min(bits.counters[coarse][1], 4)
    bit = bits.read(*fine)
    if uses < 32:
        bits.update(coarse, bit)
    return bit


def read_stretch(bits, length, behind, bit):
    most = length.bit_length() - 1
    if not bits.read("broken", most, behind, bit):
        return [bit] * length
    width = 0
    while width < most and bits.read("distance", width, min(most - width - 1, 3)):
        width += 1
    distance = min(2**width + bits.stream.bits(width), length)
    return [bit] * (length - distance) + [not bit]
