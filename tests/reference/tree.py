"""Pixels and residuals vectors, as docs/format/tree.md describes them."""

import math
from itertools import accumulate, pairwise, product

import numpy as np

from tests.reference.rans import Fields, Stream, table

REAL = np.float32
COLOURS = REAL([[591, 591, 591], [724, 0, -724], [-418, 836, -418]]) / REAL(1024)
NEXT_STATES = [0, 5, 1, 4, 2, 7, 3, 6], [2, 7, 3, 6, 0, 5, 1, 4]


def decode(data, canvas, arrays):
    return (decode_classes if "classes" in arrays else decode_plain)(data, canvas, arrays)


def decode_plain(data, canvas, arrays):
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
    places = [
        *product((y - 2, y - 1), range(x - 2, x + width + 2)),
        *product(range(y, y + height), (x - 2, x - 1)),
    ]
    return np.array([decoded_level(plane, y, x, v, u) for v, u in places])


def decoded_level(plane, y, x, v, u):
    """The level at (v, u), as the block at (y, x) sees it while the plane is being decoded."""
    if min(v, u) >= 0:
        return plane[v, min(u, plane.shape[1] - 1)]
    return plane[y, x - 1] if x else plane[y - 1, 0] if y else plane.dtype.type(0)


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
    for block, correction in read_escapes(fields, vectors.shape[1]).items():
        vectors[block] += correction
    assert not fields.rest()
    return vectors


def read_escapes(fields, k):
    """The corrections, by their blocks' numbers among the coded blocks."""
    found, block = {}, -1
    if escapes := fields.unsigned():
        unit, gaps, corrections = fields.unsigned(), Numbers(fields), Numbers(fields)
        for _ in range(escapes):
            block += gaps.read() + 1
            found[block] = np.array([unit * corrections.signed() for _ in range(k)])
    return found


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

    def signed(self):
        folded = self.read()
        return -(folded + 1) // 2 if folded % 2 else folded // 2


def decode_classes(data, canvas, arrays):
    fields, (slices, channels, rows, columns) = Fields(data), canvas.shape
    flags, span = fields.unsigned(), canvas.high - canvas.low
    raw, mixed = flags & 1, flags & 2
    hidden = np.zeros(canvas.shape, bool) if canvas.hidden is None else canvas.hidden
    hidden = hidden.reshape(canvas.shape)
    if mixed:
        hidden = np.broadcast_to(hidden.all(axis=1, keepdims=True), canvas.shape)
    ends = (-span, 2 * span) if mixed else (0, span)
    levels, trees = np.zeros(canvas.shape, REAL), read_trees(arrays)
    for down, across in product(runs(rows, -(-rows // 1024)), runs(columns, -(-columns // 2560))):
        tile = np.s_[:, :, down.start : down.stop, across.start : across.stop]
        decoder = TileDecoder(fields, arrays, trees, hidden[tile], raw, ends)
        levels[tile] = decoder.filtered()[..., : len(down), : len(across)]
    assert not fields.rest()
    if mixed:
        luma, first, second = levels[:, 0], levels[:, 1], levels[:, 2]
        levels = np.stack([(a * luma + b * first) + c * second for a, b, c in COLOURS.T], axis=1)
    pixels = np.clip(np.rint(levels), 0, span).astype(int) + canvas.low
    return canvas.finish(pixels.reshape(slices * channels, rows, columns))


def runs(total, parts):
    return [range(total * part // parts, total * (part + 1) // parts) for part in range(parts)]


def read_trees(arrays):
    """For each tree: its nodes' first children, its leaves' codewords, and their rANS table."""
    splits = iter(arrays.get("splits", np.zeros(0)).tolist())
    leaves = zip(arrays["codewords"], arrays["frequencies"].tolist(), strict=True)
    trees = []
    for size in arrays["sizes"].tolist():
        first_child, twins = {0: 1, 2: 3}, [(3, 4)]
        for i in range(size - 1):
            positive, negative = twins[next(splits)]
            first_child[positive], first_child[negative] = 4 * i + 5, 4 * i + 7
            twins += [(4 * i + 5, 4 * i + 7), (4 * i + 6, 4 * i + 8)]
        codewords, frequencies = {1: np.zeros(arrays["codewords"].shape[1], REAL)}, {}
        for positive, negative in (pair for pair in twins if pair[0] not in first_child):
            codeword, frequencies[positive] = next(leaves)
            codewords[positive] = codeword.astype(REAL) / REAL(64)
            codewords[negative], frequencies[negative] = -codewords[positive], frequencies[positive]
        frequencies[1] = 65536 - sum(frequencies.values())
        second_branch = {negative for _, negative in twins} if "trellis" in arrays else set()
        order = sorted(codewords, key=lambda node: (node in second_branch, node))
        starts = table([frequencies[n] for n in order])
        trees.append((first_child, codewords, order, starts, second_branch))
    return trees


def in_order(matrix, values):
    """A matrix times a vector, with each sum taken from its first term to its last."""
    return np.cumsum(matrix * REAL(values[: matrix.shape[-1]]), axis=-1, dtype=REAL)[..., -1]


class TileDecoder:
    def __init__(self, fields, arrays, trees, hidden, raw, ends):
        self.arrays, self.trees, self.ends = arrays, trees, REAL(ends)
        self.height, self.width = height, width = arrays["block"].tolist()
        self.slices, self.channels, rows, columns = hidden.shape
        hidden = np.pad(
            hidden,
            [(0, 0), (0, 0), (0, -rows % height), (0, -columns % width)],
            constant_values=True,
        )
        blocks = hidden.reshape(
            self.slices, self.channels, -1, height, hidden.shape[3] // width, width
        )
        self.coded = ~blocks.all(axis=(3, 5))
        self.levels, self.sizes = np.zeros(hidden.shape, REAL), np.zeros(self.coded.shape, REAL)
        down, across = self.coded.shape[2:]
        lag = 3 if width == 1 else 2
        self.diagonals = [
            [(row, number - lag * row) for row in range(down) if 0 <= number - lag * row < across]
            for number in range(across + lag * (down - 1))
        ]
        self.read_steps(fields)
        paths = fields.counted()
        self.bits, self.stream = (bits_of(paths), None) if raw else (None, Stream(paths))
        places = np.argwhere(self.coded).tolist()
        escapes = read_escapes(fields, height * width)
        self.escapes = {tuple(places[block]): REAL(vector) for block, vector in escapes.items()}
        for plane in product(range(self.slices), range(self.channels)):
            self.decode_plane(*plane)
        if self.stream:
            self.stream.finish()

    def read_steps(self, fields):
        """The step of each plane's every diagonal."""
        segments, codes = fields.unsigned(), [fields.unsigned()]
        if (count := self.slices * self.channels * segments) > 1:
            changes = Numbers(fields)
            codes = list(accumulate(codes + [changes.signed() for _ in range(count - 1)]))
        steps = REAL([(64 + code % 64) * 2.0 ** (code // 64 - 8) for code in codes])
        lengths = [len(run) for run in runs(len(self.diagonals), segments)]
        self.steps = steps.reshape(self.slices, self.channels, segments).repeat(lengths, axis=2)

    def pixels_of(self, row, column):
        return np.s_[
            row * self.height : (row + 1) * self.height,
            column * self.width : (column + 1) * self.width,
        ]

    def codeword(self, tree):
        """Of the next path, which also moves the trellis on. Without one, the state stays 0."""
        first_child, codewords, order, starts, second_branch = self.trees[tree + self.state % 2]
        node = order[self.stream.symbol(starts)] if self.stream else 0
        while node in first_child:
            node = first_child[node] + next(self.bits)
        self.state = NEXT_STATES[node in second_branch][self.state]
        return codewords[node]

    def decode_plane(self, index, channel):
        arrays, plane, averages = self.arrays, self.levels[index, channel], {}
        name, sources = "predictor", [index]
        if index and "series_predictor.taps" in arrays:
            name, sources = "series_predictor", [index, index - 1, max(index - 2, 0)]
        for step, diagonal in zip(self.steps[index, channel], self.diagonals, strict=True):
            blocks = [block for block in diagonal if self.coded[index, channel, *block]]
            predictions, vectors, to_come, self.state = {}, {}, {}, 0
            for block in blocks:
                predictions[block], coordinates = self.estimate(
                    name, sources, channel, block, step, averages
                )
                ends = np.array(arrays["classes"].shape) - 1
                tree = arrays["classes"][*np.clip(coordinates, 0, ends).astype(int)].item()
                vectors[block], to_come[block] = (
                    self.codeword(tree),
                    int(arrays["refinements"][tree]),
                )
            while blocks := [block for block in blocks if to_come[block]]:
                self.state = 0
                for block in blocks:
                    to_come[block] -= 1
                    vectors[block] = vectors[block] + arrays["gains"][
                        to_come[block]
                    ] * self.codeword(-2 if "trellis" in arrays else -1)
            for block in diagonal:
                if block in vectors:
                    changes = step * (
                        vectors[block] + self.escapes.get((index, channel, *block), REAL(0))
                    )
                    levels = np.clip(predictions[block] + changes, *self.ends)
                    plane[self.pixels_of(*block)] = levels.reshape(self.height, self.width)
                    self.sizes[index, channel, *block] = np.cumsum(np.abs(changes), dtype=REAL)[-1]
                else:
                    y, x = block[0] * self.height, block[1] * self.width
                    left, above = (
                        decoded_level(plane, y, x, *at) for at in ((y, x - 1), (y - 1, x))
                    )
                    plane[self.pixels_of(*block)] = REAL(0.5) * (left + above)

    def filtered(self):
        result = self.levels.copy()
        for index, channel in product(range(self.slices), range(self.channels)):
            name, sources, averages = "filter", [index], {}
            if self.slices > 1 and "series_filter.taps" in self.arrays:
                before = index - 1 if index else 1
                after = index + 1 if index + 1 < self.slices else before
                name, sources = "series_filter", [index, before, after]
            for step, diagonal in zip(self.steps[index, channel], self.diagonals, strict=True):
                for block in (block for block in diagonal if self.coded[index, channel, *block]):
                    levels, _ = self.estimate(name, sources, channel, block, step, averages)
                    result[index, channel][self.pixels_of(*block)] = levels.reshape(
                        self.height, self.width
                    )
        return result

    def estimate(self, name, sources, channel, block, step, averages):
        """A block's levels by this network, and its outputs after the gates."""
        taps, probes, weights, gated, hidden, outputs = (
            self.arrays[f"{name}.{part}"]
            for part in ("taps", "probes", "weights", "gated", "hidden", "outputs")
        )
        (row, column), taps, scale = block, taps.tolist(), REAL(1) / step
        y, x = row * self.height, column * self.width

        def level(source, down, across):
            plane = self.levels[sources[source], channel]
            if source == 0 and "predictor" in name:
                return decoded_level(plane, y, x, y + down, x + across)
            return plane[
                min(max(y + down, 0), len(plane) - 1), min(max(x + across, 0), plane.shape[1] - 1)
            ]

        def tap(source, down, across):
            if source < 3:
                return level(source, down, across) - level(source, *taps[0][1:])
            sizes, v, u = self.sizes[sources[source - 3], channel], row + down, column + across
            return sizes[v, u] if 0 <= v < sizes.shape[0] and 0 <= u < sizes.shape[1] else 0

        anchor = level(*taps[0])
        values = REAL([*(tap(*each) for each in taps), anchor]) * scale
        features = np.full(probes[-1, 0] + 1, 0.125, REAL)
        for feature, a, b, c, d in probes.tolist():
            features[feature] += abs((values[a] - values[b]) - (values[c] - values[d]))
        own = features[: hidden.shape[1] - 1 - len(features)]
        left, up, up_right = (
            averages.get(place, np.zeros_like(own))
            for place in ((row, column - 1), (row - 1, column), (row - 1, column + 1))
        )
        averages[block] = REAL(5 / 32) * own + REAL(9 / 32) * (left + up + up_right)
        bits = np.concatenate([features, averages[block]]).view(np.int32)
        logarithms = REAL(bits - (127 << 23)) * REAL(2**-23)
        units = np.maximum(in_order(hidden, [*logarithms, 1]), 0)
        signals = in_order(outputs, [*units, 1])
        sums = in_order(weights, values[1:])
        for gate, product_ in zip(
            np.clip(signals, -2, 2), in_order(gated, values[1:]), strict=False
        ):
            sums = sums + gate * product_
        if "filter" in name:
            own_levels = self.levels[sources[0], channel][self.pixels_of(*block)].ravel()
            return own_levels + step * np.clip(sums, -0.5, 0.5), None
        return anchor + step * sums, signals[len(gated) :]
