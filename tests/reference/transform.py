"""Transform vectors, as docs/format/transform.md describes them. Slow and plain on purpose."""

import math
from itertools import accumulate, pairwise

import numpy as np

from tests.reference.rans import Fields, Stream, table

F = np.float32  # NumPy keeps this type when the other operand is a Python number

PREDICTORS = [
    *[(0, 0, 0, 0), (3, 3, 0, 0), (6, 6, -1, 1), (8, 7, -1, 2)],
    *[(10, 10, -6, 2), (14, 13, -12, 1), (13, 6, -5, 2), (7, 13, -5, 1)],
]


def lg(x):
    return F(F(x).view(np.int32) - (127 << 23)) / (1 << 23)


def octaves(x):
    return ((x.view(np.int32) >> 13) - (127 << 10)).astype(np.int16)


def decode(data, canvas, arrays):
    """The finished pixels, from the method's bytes and the model's arrays."""
    slices, channels, rows, columns = canvas.shape
    fields = Fields(data)
    choices, stripes = fields.unsigned(), fields.unsigned()
    size, count = 4 << choices % 4, choices // 8 + 1
    codes = list(accumulate([fields.unsigned(), *(fields.signed() for _ in range(count - 1))]))
    lengths = [fields.unsigned() for _ in range(stripes - 1)]
    readers = [Reader(part, arrays) for part in [*map(fields.raw, lengths), fields.rest()]]
    down, across = -(-rows // size), -(-columns // size)
    vectors = -(-down * across // 4)
    runs = [range(*ends) for ends in pairwise(slices * r // count for r in range(count + 1))]

    # Band (0, 0) holds the residuals until the other bands are read.
    bands = np.zeros((slices, channels, size, size, 4 * vectors), F)
    planes = bands.reshape(-1, size, size, 4 * vectors)
    means = [read_means(readers[0], plane[0, 0], down, across) for plane in planes]
    order = sorted((c, f, s) for c in range(channels) for run in runs for f, s in enumerate(run))
    for number, reader in enumerate(readers):
        start, end = (4 * (vectors * s // stripes) for s in (number, number + 1))
        stripe = Stripe(reader, arrays, size, min(across, end - start))
        for channel, place, index in order:
            stripe.read(bands[index, channel, ..., start:end], min(channel + place, 4) / 4)
        reader.stream.finish()
    planes[:, 0, 0, : down * across] = means

    for run in runs:
        bands[run] = unmix(bands[run], arrays) if len(run) > 1 else bands[run]
    if choices & 4:
        bands = unmix(bands.swapaxes(0, 1), arrays).swapaxes(0, 1)
    blocks = bands[..., : down * across].reshape(slices, channels, size, size, down, across)
    matrix = arrays[f"{size} synthesis"]
    tall = unlap(blocks.transpose(4, 2, 5, 3, 0, 1), matrix)[:rows]
    samples = unlap(tall.transpose(1, 2, 0, 3, 4), matrix)[:columns].transpose(2, 3, 1, 0)
    for run, code in zip(runs, codes, strict=True):
        samples[run] *= math.ldexp(256 + code % 256, code // 256 - 12)
    shifted = np.clip(samples + 0.5, 0, canvas.high - canvas.low)
    return canvas.finish(shifted.astype(int) + canvas.low)


def unmix(planes, arrays):
    n = len(planes)
    matrix = arrays["cosines"][sum(k * k for k in range(n)) :][: n * n].reshape(n, n)
    return np.array([sum(matrix[f, s] * planes[f] for f in range(n)) for s in range(n)])


def unlap(blocks, matrix):
    """From blocks x frequencies x anything to samples x anything."""
    size = len(matrix)

    def turned(block):
        return np.array([-band if f % 2 else band for f, band in enumerate(block)])

    samples = []
    for x, y in pairwise([turned(blocks[0]), *blocks, turned(blocks[-1])]):
        sums, differences = x + turned(y), x - turned(y)
        s = [sum(matrix[f, j] * sums[f] for f in range(size)) for j in range(0, size, 2)]
        t = [sum(matrix[f, j] * differences[f] for f in range(size)) for j in range(1, size, 2)]
        samples += [*np.add(s, t), *np.subtract(s, t)[::-1]]
    return np.array(samples[size // 2 :])


class Reader:
    def __init__(self, data, arrays):
        self.stream, self.arrays = Stream(data), arrays

    def flag(self, number):
        return self.stream.symbol(table(self.arrays["flag frequencies"][number]))

    def symbol(self, kind, number):
        """Counted through all the tables of its kind, and whether it is its table's last."""
        sizes = self.arrays[f"{kind} sizes"].tolist()
        first = sum(sizes[:number])
        own = self.stream.symbol(table(self.arrays[f"{kind} frequencies"][first:][: sizes[number]]))
        return first + own, own == sizes[number] - 1

    def scalars(self, tables):
        """A value and a rank from each."""
        for symbol in [self.symbol("scalar", number)[0] for number in tables]:
            value, rank = self.arrays["scalar values"][symbol], self.arrays["scalar ranks"][symbol]
            extra = negative = 0
            if width := int(self.arrays["scalar widths"][symbol]):
                extra, negative = divmod(self.stream.bits(min(width, 12) + 1), 2)
                extra += 4096 * self.stream.bits(width - 12) if width > 12 else 0
            yield (value + F(2 * extra)) * (-1 if negative else 1), int(rank) + extra

    def values(self, levels):
        values, busy, escaped = np.zeros(len(levels), F), [], []
        for first in range(0, len(levels), 4):
            number = sum(levels[first : first + 4]) // 8
            if number >= len(self.arrays["vector sizes"]):
                busy += [(first + i, levels[first + i]) for i in range(4)]
                continue
            symbol, escape = self.symbol("vector", number)
            values[first : first + 4] = self.arrays["vector codewords"][symbol]
            escaped += [(first + i, 56) for i in range(4 * escape)]
        busy, states = busy + escaped, [0] * 16
        for first in range(0, len(busy), 16):
            row = busy[first : first + 16]
            tables = [2 * level + states[lane] % 2 for lane, (_, level) in enumerate(row)]
            for lane, (value, rank) in enumerate(self.scalars(tables)):
                values[row[lane][0]] = value
                states[lane] = states[lane] // 2 ^ 18 * (states[lane] % 2) ^ 4 * (rank % 2)
        return values


def read_means(reader, residuals, down, across):
    def around(z, weights):
        y, x = divmod(block, across)
        west = block - 1 if x else block - across
        north = block - across if y else west
        corners = north - (x > 0 and y > 0), north + (x + 1 < across and y > 0)
        terms = zip(weights, (west, north, *corners), strict=True)
        return sum(weight * z[place] for weight, place in terms) / 16 if block else F(0)

    means, weights = np.zeros(down * across, F), PREDICTORS[reader.stream.bits(3)]
    for block in range(down * across):
        size = around(abs(residuals), (5, 5, 2, 3)) + 0.375
        level = math.floor(3 * float(lg(size)) + 28.5) if block and size < 512 else 55
        ((residuals[block], _),) = reader.scalars([2 * level])
        means[block] = around(means, weights) + 0.8 * residuals[block]
    return means


class Stripe:
    def __init__(self, reader, arrays, size, pitch):
        self.reader, self.arrays, self.size, self.pitch = reader, arrays, size, pitch
        self.stretch, self.history, self.mean_history = 0, None, np.zeros((size, size), F)

    def read(self, bands, depth):
        size, count = self.size, bands.shape[2]
        self.bands, self.trends, self.mean_trends = bands, {}, {}
        self.means = np.zeros((size, size), F)
        for diagonal in range(2 * size - 1):
            members = [(u, diagonal - u) for u in range(size) if 0 <= diagonal - u < size]
            used, levels = [], []
            for band in members if diagonal else []:
                flag_table, band_features = self.start(*band, depth)
                if self.reader.flag(flag_table):
                    used.append(band)
                    levels += self.levels(*band, band_features)
            values = self.reader.values(levels) * (1 + self.stretch / 64)
            for band, own in zip(used, values.reshape(-1, count), strict=True):
                bands[band] = own
            if used and self.reader.flag(8):
                self.stretch = min(max(self.stretch + self.reader.stream.bits(4) - 8, -32), 32)
            for band in members:
                quarters = np.minimum(4 * abs(bands[band]), 4096).astype(int)
                self.means[band] = F(quarters.sum()) / (4 * count)
            if diagonal == 0:
                earlier = 0 * bands[0, 0] if self.history is None else self.history[0, 0]
                self.trends[0, 0] = abs(bands[0, 0]), earlier
                self.mean_trends[0, 0] = self.means[0, 0]
        first = self.history is None
        self.history = abs(bands) if first else (self.history + abs(bands)) * 0.5
        self.mean_history = self.means if first else (self.mean_history + self.means) * 0.5

    def clipped(self, u, v):
        return min(max(u, 0), self.size - 1), min(max(v, 0), self.size - 1)

    def start(self, u, v, depth):
        up, left = (u - 1, v) if u else (u, v - 1), (u, v - 1) if v else (u - 1, v)
        self.near = abs(self.bands[up]) + abs(self.bands[left])
        own, earlier = np.add(self.trends[up], self.trends[left]) * 0.35
        history = 0 if self.history is None else self.history[u, v]
        self.trends[u, v] = own + 0.15 * self.near, earlier + 0.3 * history
        m, e, s, at = self.means, self.mean_history, self.mean_trends, self.clipped
        s[u, v] = 0.35 * (s[up] + s[left]) + 0.15 * (m[up] + m[left])
        sizes = [m[up], m[left], s[u, v], m[at(up[0] - 1, up[1])] + m[at(left[0], left[1] - 1)]]
        sizes += [e[u, v], e[up] + e[left], e[at(u + 1, v)] + e[at(u, v + 1)]]
        features = [lg(z + 2**-9) for z in sizes]
        expected = (m[up] + m[left] + e[u, v]) * len(self.near) + 1
        features += [u / self.size, v / self.size, int(u == 0), int(v == 0), depth]
        return int(lg(expected)) if expected < 128 else 7, features

    def levels(self, u, v, band_features):
        later, w, at = int(self.history is not None), self.pitch, self.clipped
        weights = self.arrays[f"{self.size} band networks"][later].reshape(30, 16)
        units = sum((row * x for row, x in zip(weights, band_features, strict=False)), weights[12])
        terms = zip(weights[13:], np.maximum(units, 0), strict=False)
        biases = np.clip(sum((row * x for row, x in terms), weights[29]), -32767, 32767).astype(int)

        def shifted(z, offset):
            places = np.arange(len(z)) + offset
            for _ in range(2):
                places += w * (places < 0) - w * (places >= len(z))
            return z[places]

        def box(z):
            return sum(sum(shifted(z, dy + dx) for dx in (-1, 0, 1)) for dy in (-w, 0, w))

        a, near, (trend, earlier) = abs(self.bands), self.near, self.trends[u, v]
        corner = at(u - 1, v - 1)
        far = a[corner] + a[(u - 2, v) if u > 1 else corner] + a[(u, v - 2) if v > 1 else corner]
        cross = sum(shifted(near, offset) for offset in (-w, -1, 1, w))
        features = [near + 0.5, far + 0.5, cross + 0.5, trend + 2**-6, box(trend) + 2**-6]
        if later:
            h = self.history
            wide = h[at(u + 1, v)] + h[at(u, v + 1)] + h[u, v]
            features += [h[u, v] + 0.125, box(wide) + 0.125, earlier + 2**-6]
        total = biases[8] - 9 * self.stretch
        for j, row in enumerate(self.arrays[f"{self.size} networks"][later].astype(int)):
            products = (k * octaves(f) >> 16 for k, f in zip(row, features, strict=False))
            unit = np.maximum(sum(products, biases[j]).astype(np.int16), 0).astype(int)
            total = total + (unit if j < 5 else -unit)
        return np.clip(total.astype(np.int16) >> 7, 0, 55).tolist()
