"""Lossless and bounded groups, as docs/format/lossless.md has them. Slow and plain on purpose."""

from functools import partial
from itertools import accumulate, pairwise, product

import numpy as np

from tests.reference.background import read_masks
from tests.reference.local_fit import LocalFit
from tests.reference.rans import Fields, Stream, table

F = np.float32  # NumPy keeps this type when the other operand is a Python number

OFFSETS = sorted(product(range(-6, 7), repeat=2), key=lambda at: (at[0] ** 2 + at[1] ** 2, at))
EARLIER = [(dy, dx) for dy, dx in OFFSETS if 2 * dy + dx < 0]
DEFAULT, FAST, BEST = range(3)
WIENER_COUNTS = {
    FAST: [(8,), (7, 5), (7, 5)],
    DEFAULT: [(24,), (23, 9), (26, 9, 5)],
    BEST: [(44,), (43, 21), (42, 21, 9)],
}
RING_RATES = [14, 9, 6, 4, 3, 3]


def taps(counts):
    lists = [EARLIER, OFFSETS, OFFSETS]
    return [(source, *at) for source, count in enumerate(counts) for at in lists[source][:count]]


def decode(data, canvas, arrays):
    """The finished pixels, from the method's bytes and the model's arrays."""
    slices, channels, rows, columns = canvas.shape
    indices = np.zeros((slices * channels, rows, columns), int)
    if canvas.low == canvas.high:
        assert not data
        return canvas.finish(indices)
    fields = Fields(data)
    bound, flags = divmod(fields.unsigned(), 4)
    levels = np.arange(canvas.high - canvas.low + 1)
    if flags & 1:
        levels = levels[read_masks(fields, 1, 1, len(levels))[0, 0]]
    fill, down, across = fields.unsigned(), fields.unsigned(), fields.unsigned()
    hidden = np.zeros(canvas.shape, bool) if canvas.hidden is None else canvas.hidden
    for (y0, y1), (x0, x1) in product(
        pairwise(rows * part // down for part in range(down + 1)),
        pairwise(columns * part // across for part in range(across + 1)),
    ):
        masks, body = hidden.reshape(indices.shape)[:, y0:y1, x0:x1], Fields(fields.counted())
        if not masks.all():
            tile = Tile(arrays, len(levels) - 1, bound, fill, flags >= 2)
            indices[:, y0:y1, x0:x1] = tile.decode(body, masks, channels)
        assert not body.rest()
    assert not fields.rest()
    return canvas.finish(canvas.low + levels[indices])


class Sheet:
    """A plane's indices or residuals, readable at any place on a finished diagonal."""

    def __init__(self, start):
        self.start, self.diagonals = np.array([start], F), []

    def append(self, first_row, values):
        self.diagonals.append((first_row, values))

    def append_empty(self):
        self.append(0, self.diagonals[-1][1][:1] if self.diagonals else self.start)

    def at(self, y, diagonal):
        first_row, values = self.diagonals[diagonal] if diagonal >= 0 else (0, self.start)
        return values[np.clip(y - first_row, 0, len(values) - 1)]


def log(values):
    return ((values + 1 / 16).view(np.int32).astype(int) >> 13) - (127 << 10)


def short(values):
    return values.astype(np.int16).astype(int)


def total(terms):
    return sum(terms, F(0))


def shallow_network(numbers, features):
    """The scale and the shape."""
    scale, shape = (np.full(features.shape[1], bias) for bias in numbers[:2])
    for *weights, bias, to_scale, to_shape in numbers[2:].reshape(-1, len(features) + 3):
        active = np.maximum(short(bias + (features * np.c_[weights] >> 16).sum(axis=0)), 0)
        scale = short(scale + (active * to_scale >> 16))
        shape = short(shape + (active * to_shape >> 16))
    return scale, shape


def deep_network(numbers, units, inputs):
    """The scale, the shape and the change."""
    for count in [*map(int, units), 4]:
        layer, numbers = np.split(numbers, [count * (len(inputs) + 1)])
        layer = layer.reshape(count, -1, 1)
        sums = short(layer[:, 0] + (layer[:, 1:] * inputs >> 16).sum(axis=1))
        inputs = 4 * np.clip(sums, 0, 8191)
    return sums[0] >> 1, sums[1] >> 4, sums[2].astype(F)


def details(index, residual, sources, prediction, local, correction, unit, scale):
    """Features 11 to 43. `index` and `residual` read a tap."""
    per_step = 512 / unit
    per_index = per_step * scale

    def signed(values):
        return np.clip(values, -8192, 8192).astype(int)

    own, earlier = taps((10,)), taps((0, 13))
    features = [log(abs(residual(*tap))) for tap in own[:4]]
    features += [log(abs(local)), signed(local * per_step), signed(correction * per_step)]
    features += [signed(residual(*tap) * per_step) for tap in own[:6]]
    features += [signed((index(*tap) - prediction) * per_index) for tap in own]
    if sources == 1:
        return features + [np.zeros(len(unit), int)] * 10
    for ring in (earlier[:1], earlier[5:9], earlier[9:]):
        features.append(log(total(abs(residual(*tap)) for tap in ring)))
    features += [signed(residual(*earlier[n]) * per_step) for n in (0, 4)]
    features.append(signed((index(*earlier[0]) - prediction) * per_index))
    return features + [
        signed((index(*tap) - index(*earlier[0])) * per_index) for tap in earlier[1:5]
    ]


class Tile:
    def __init__(self, arrays, top, bound, fill, clipped):
        self.top, self.bound, self.fill, self.clipped = top, bound, fill, clipped
        self.step, self.classes = 2 * bound + 1, arrays["classes"]
        self.effort, self.units = int(arrays.get("stages", [DEFAULT])[0]), arrays.get("units")
        self.networks = arrays["networks"][int(bound > 0)].astype(int)
        ends = accumulate((2 * int(reach) + 2 for reach in arrays["reaches"]), initial=0)
        self.tables = [table(arrays["frequencies"][a:b]) for a, b in pairwise(ends)]

    def decode(self, fields, masks, channels):
        sets, plans = [], []
        for plane in range(len(masks)):
            own = min(plane, 2) if channels == 1 else min(plane, channels + plane % channels)
            if own == len(sets):
                sets.append([fields.signed() / 1024 for _ in range(fields.unsigned())])
            second = plane - channels if plane >= channels > 1 else plane - 2
            plans.append((sets[own], [n for n in (plane, plane - 1, second) if n >= 0]))
        self.stream, planes = Stream(fields.rest()), np.zeros(masks.shape, int)
        sheets, history = [(Sheet(0), Sheet(16), Sheet(0)) for _ in masks], {}
        for plane, mask, (weights, sources) in zip(planes, masks, plans, strict=True):
            fit = LocalFit(len(plane), history if len(sources) > 1 else None)
            self.plane(plane, mask, weights, fit, *zip(*(sheets[n] for n in sources), strict=True))
        self.stream.finish()
        return planes

    def plane(self, plane, mask, wiener, fit, indices, residuals, errors):
        (rows, columns), sources = plane.shape, len(indices)
        adaptive = [] if self.effort == FAST else taps((20, 4)[:sources])
        wiener_taps = taps(WIENER_COUNTS[self.effort][sources - 1])
        local_taps = taps((19,) if sources == 1 else (14, 5))
        network = self.networks[int(sources > 1)]
        # A column for each row of the latest span: the adaptive weights, quick, slow and trust.
        state, known = np.array([[2**-16]] * len(adaptive) + [[16], [16], [1]], F), 0
        gains, scale = {}, 1 / F(self.step)
        for d in range(columns + 2 * rows + 3):
            shown = [y for y in range(rows) if 0 <= d - 2 * y < columns and not mask[y, d - 2 * y]]
            if not shown:
                for sheet in (indices[0], residuals[0], errors[0]):
                    sheet.append_empty()
                gains = {}
                fit.end_diagonal(d)
                continue
            y = np.arange(shown[0], shown[-1] + 1)
            hidden = mask[y, d - 2 * y]

            def read(sheets, source, dy, dx, y=y, d=d):
                return sheets[source].at(y + dy, d + 2 * dy + dx)

            index, residual = partial(read, indices), partial(read, residuals)
            own, above = (np.clip(n - known, 0, state.shape[1] - 1) for n in (y, y - 1))
            sums = state[:, own] + state[:, above]
            weights, (quick, slow, trust) = sums[:-3] * (253 / 512), sums[-3:] * 0.5
            gain = np.array([gains.get(row, 0) for row in y], F)

            base = total(w * index(*tap) for w, tap in zip(wiener, wiener_taps, strict=False))
            if self.effort == BEST:
                fixed, nearby = np.clip(base, 0, self.top), [read(errors, *t) for t in local_taps]
                local = fit.predict(y, nearby)
                base = fixed + local * self.step
            correction, sizes = F(0), np.zeros((6, len(y)), F)
            for n, (source, dy, dx) in enumerate(adaptive):
                weights[n] += gain * (RING_RATES[n // 4] / 256) * residual(source, dy, dx - 1)
                correction = correction + weights[n] * residual(source, dy, dx)
                sizes[n // 4] += abs(residual(source, dy, dx))
            mean = prediction = np.clip(base + correction * trust * self.step, 0, self.top)
            usual = 5 / 256 * (total(sizes) + 32 * quick)

            north, west, north_west, north_east = (index(0, *at) for at in EARLIER[:4])
            slope = abs(west - north_west) + abs(north - north_west) + abs(north - north_east)
            bend, level = abs(prediction - (north + west) * 0.5), scale * prediction + 0.5
            features = log(np.array([quick, slow, scale * slope, scale * bend, level, *sizes]))
            features[10] *= sources > 1
            if self.effort == BEST:
                unit = usual + 0.5
                more = details(index, residual, sources, prediction, local, correction, unit, scale)
                *estimates, change = deep_network(network, self.units, np.array([*features, *more]))
                mean = np.clip(prediction + change / 256 * unit * self.step, 0, self.top)
            else:
                estimates = shallow_network(network, features[: 5 if self.effort == FAST else 11])
            plane[y, d - 2 * y] = self.indices(mean, *estimates, features[4], hidden)

            values = plane[y, d - 2 * y].astype(F)
            miss = (values - prediction) * scale
            indices[0].append(y[0], values)
            residuals[0].append(y[0], miss)
            if self.effort == BEST:
                error = (values - fixed) * scale
                errors[0].append(y[0], error)
                factor = np.where(hidden, 0, 1 / np.sqrt(unit * unit + 1 / 16 * miss * miss))
                fit.observe(y, d, np.array([*nearby, error]) * factor)
                fit.end_diagonal(d)
            gain = miss / (usual * usual + 0.25 * (miss * miss + 1))
            trust = np.clip(trust + 1 / 16 * gain * correction, 0, 1)
            size = abs(miss) + 1 / 1024
            quick, slow = quick + 0.25 * (size - quick), slow + 1 / 32 * (size - slow)
            state, known = np.array([*weights, quick, slow, trust]), y[0]
            gains = dict(zip(y, gain, strict=True))

    def indices(self, mean, scale, shape, level, hidden):
        """Decode a span."""
        eighths = np.clip((scale >> 4) + 48, 0, 175)
        shift = np.maximum((eighths >> 3) - 8, 0)
        origin = -(-(mean + 0.5).astype(int) % self.step)
        place = ((mean - origin.astype(F)) / self.step - 0.5) * (0.5**shift).astype(F) + 1
        centre = place.astype(int)
        fraction = np.minimum(((place - centre.astype(F)) * 7).astype(int), 6)
        nearness = 3 if self.clipped else np.clip(3 * ((level >> 3) - scale) >> 8, 0, 3)
        classes = self.classes[eighths - 8 * shift, np.clip(shape >> 4, 0, 3), fraction, nearness]

        points, widths = np.zeros((2, len(mean)), int)
        for n in reversed(range(len(mean))):
            if hidden[n]:
                self.stream.bits(0)
            else:
                points[n], widths[n] = self.point(self.tables[classes[n]], centre[n], shift[n])
        for n in np.flatnonzero(widths)[::-1]:
            points[n] += self.stream.bits(int(widths[n]))
        return np.where(hidden, self.fill, np.clip(origin + self.step * points, 0, self.top))

    def point(self, starts, centre, shift):
        """The first point of the next symbol's bucket, and how many raw bits are added to it."""
        reach = (len(starts) - 3) // 2
        if centre <= reach and self.stream.slot() < starts[reach - centre + 1]:
            self.stream.advance(0, starts[reach - centre + 1])
            return 0, 0
        attached = min(int(shift), 5) if self.effort == FAST else 0
        symbol, bits = self.stream.symbol_with_bits(starts, attached)
        if symbol > 2 * reach:
            return 0, ((self.top + 3 * self.bound) // self.step).bit_length()
        first = (centre + symbol - reach - 1 << shift) + 1
        return first + (bits << shift - attached), shift - attached
