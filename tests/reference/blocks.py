"""Pixels and residuals vectors, as docs/format/blocks.md describes them."""

import math
from itertools import accumulate, pairwise, product

import numpy as np

from tests.reference.rans import Fields, Stream, table


def decode(data, canvas, arrays):
    height, width = arrays["block"].tolist()
    slices, channels, rows, columns = canvas.shape
    planes = np.zeros((slices * channels, rows + -rows % height, columns + -columns % width), int)
    shown = np.zeros(planes.shape, bool)
    shown[:, :rows, :columns] = (
        True if canvas.hidden is None else ~canvas.hidden.reshape(-1, rows, columns)
    )
    blocks = list(product(range(len(planes)), range(0, rows, height), range(0, columns, width)))
    coded = [(p, y, x) for p, y, x in blocks if shown[p, y : y + height, x : x + width].any()]
    vectors = dict(zip(coded, read_vectors(Fields(data), arrays, len(coded)), strict=True))

    span = canvas.high - canvas.low
    for p, y, x in blocks:
        prediction = np.full(height * width, -canvas.low)
        if "weights" in arrays:
            prediction = (taps(planes[p], y, x, height, width) @ arrays["weights"] + 512) >> 10
        levels = np.clip(prediction + vectors.get((p, y, x), 0), 0, span)
        planes[p, y : y + height, x : x + width] = levels.reshape(height, width)
    return canvas.finish(planes[:, :rows, :columns] + canvas.low)


def taps(plane, y, x, height, width):
    anchor = plane[y, x - 1] if x else plane[y - 1, 0] if y else 0
    places = [
        *product((y - 2, y - 1), range(x - 2, x + width + 2)),
        *product(range(y, y + height), (x - 2, x - 1)),
    ]
    last = plane.shape[1] - 1
    return np.array([plane[v, min(u, last)] if min(v, u) >= 0 else anchor for v, u in places])


def read_vectors(fields, arrays, count):
    raw, splits = fields.unsigned(), fields.unsigned()
    first_child = {int(arrays["splits"][i]): 2 * i + 1 for i in range(splits)}
    if raw:
        leaves = read_raw_paths(fields.counted(), first_child, count)
    else:
        counts = {
            n: int(arrays["counts"][n]) for n in range(2 * splits + 1) if n not in first_child
        }
        leaves = read_coded_paths(Stream(fields.counted()), counts, count)
    vectors = [[math.floor(float(v) + 0.5) for v in arrays["codewords"][leaf]] for leaf in leaves]
    vectors = np.array(vectors, int).reshape(count, arrays["codewords"].shape[1])
    if escapes := fields.unsigned():
        step, gaps, corrections = fields.unsigned(), Numbers(fields), Numbers(fields)
        block = -1
        for _ in range(escapes):
            block += gaps.read() + 1
            for j in range(vectors.shape[1]):
                folded = corrections.read()
                vectors[block, j] += step * (-(folded + 1) // 2 if folded % 2 else folded // 2)
    assert not fields.rest()
    return vectors


def bits_of(data):
    return (byte >> place & 1 for byte in data for place in range(7, -1, -1))


def read_raw_paths(data, first_child, count):
    bits, nodes = bits_of(data), [0] * count
    while any(node in first_child for node in nodes):
        nodes = [first_child[node] + next(bits) if node in first_child else node for node in nodes]
    return nodes


def read_coded_paths(stream, counts, count):
    total = sum(counts.values())
    common = [leaf for leaf in counts if counts[leaf] * 4096 >= total]
    rare = [leaf for leaf in counts if counts[leaf] * 4096 < total]
    rare_counts = [counts[leaf] for leaf in rare]
    first = table_of([counts[leaf] for leaf in common] + [sum(rare_counts)] * bool(rare))
    second = table_of(rare_counts) if rare else None
    symbols = [stream.symbol(first) for _ in range(count)]
    leaves = [common[s] if s < len(common) else rare[stream.symbol(second)] for s in symbols]
    stream.finish()
    return leaves


def table_of(counts):
    total, spare = sum(counts), 65536 - len(counts)
    ends = [running * spare // total for running in accumulate(counts, initial=0)]
    return table([end - start + 1 for start, end in pairwise(ends)])


class Numbers:
    def __init__(self, fields):
        data = fields.counted()
        self.order, self.bits = data[0], bits_of(data[1:])

    def read(self):
        excess = 0
        while not next(self.bits):
            excess += 1
        number = min(excess, 1)
        for _ in range(self.order + max(excess - 1, 0)):
            number = 2 * number + next(self.bits)
        return number
