"""The coefficient codec, as docs/format/coefficients.md describes it. Slow and plain on purpose."""

from types import SimpleNamespace

import numpy as np

F = np.float32
PLACES = sorted(((v, u) for v in range(8) for u in range(8)), key=sum)
DIAGONALS = [[p for p, (v, u) in enumerate(PLACES) if v + u == d] for d in range(15)]
ESCAPE = 65532


def wrapped(numbers, bits=16):
    return (numbers + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def bits_of(number):
    return int(F(number).view(np.int32))


def log(size):
    return (bits_of(size + 1) >> 13) - 131 * 1024


def size_of(number, parts=8):
    return int(min(abs(F(number)) * F(parts) + F(0.5), 2047))


def layer(weights, inputs):
    """`inputs` has a row for each lane."""
    return wrapped(weights[:, 0] + (inputs[:, None] * weights[:, 1:] >> 16).sum(axis=2))


class Network:
    def __init__(self, arrays, number, pace):
        self.weights = arrays[f"weights {number}"].copy()
        self.chances = (arrays["chances"][number].astype(int) * 256).tolist()
        self.inputs, self.outputs = (21, 8) if number else (14, 4)
        self.units = (len(self.weights) - self.outputs) // (self.inputs + 1 + self.outputs)
        self.squares = np.zeros_like(self.weights)
        self.pace, self.wait, self.lessons, self.chunks = pace, 0, 0, []
        self.round()

    def round(self):
        self.weights = np.clip(self.weights, F(-32767 / 16384), F(32767 / 16384))
        first, second = np.split(
            (self.weights * F(16384)).astype(int), [self.units * (self.inputs + 1)]
        )
        self.first, self.second = first.reshape(self.units, -1), second.reshape(self.outputs, -1)
        self.first[:, 0] >>= 4
        self.second[:, 0] >>= 4

    def run(self, lanes):
        units = 4 * np.clip(layer(self.first, np.array([lane.features for lane in lanes])), 0, 8191)
        for lane, own, outputs in zip(
            lanes, units, layer(self.second, units).tolist(), strict=True
        ):
            lane.units, lane.outputs = own, outputs

    def observe(self, chunk, curves):
        if self.wait:
            self.wait -= 1
            return
        self.wait = self.lessons // self.pace
        self.chunks.append(chunk)
        if len(self.chunks) == 8:
            self.learn([lane for chunk in self.chunks for lane in chunk], curves)
            self.chunks = []

    def learn(self, lanes, curves):
        by_outputs = np.array([output_slopes(lane, curves) for lane in lanes])
        units = np.array([[1024, *lane.units] for lane in lanes])
        features = np.array([[1024, *lane.features] for lane in lanes])
        backwards = np.column_stack([[self.outputs // 2] * self.units, self.second[:, 1:].T])
        by_units = layer(backwards, by_outputs) * (units[:, 1:] > 0)
        slopes = np.append(by_units.T @ features, (by_outputs + 4 >> 3).T @ units)
        slopes = wrapped(slopes, 32).astype(F)
        self.lessons += 1
        self.squares += F(1) / F(min(self.lessons, 256)) * (slopes * slopes + F(1) - self.squares)
        self.weights -= F(3 / 2048) * slopes / np.sqrt(self.squares + F(2**30))
        self.round()


def below(curve, position):
    if not 0 <= position < 2**21:
        return 0 if position < 0 else ESCAPE
    point, fraction = divmod(position, 1024)
    return curve[point] + ((curve[point + 1] - curve[point]) * fraction >> 10)


def output_slopes(lane, curves):
    both = curves[lane.shape >> 8 :][:2]
    start = lane.origin + wrapped(lane.value - lane.centre) * lane.stride
    lighter, heavier = (below(each, start + lane.stride) - below(each, start) for each in both)
    share = F(1) / F(lighter + heavier + 1)
    low, high = (min(max(end, 0), 2**21 - 1) for end in (start, start + lane.stride))
    at_low, at_high = (sum(c[(x >> 10) + 1] - c[x >> 10] for c in both) for x in (low, high))
    by_scale = F((high - 2**20) * at_high - (low - 2**20) * at_low) * share * F(1.375)
    by_shape = F(4096 * (lighter - heavier)) * share
    by_mean = F((at_high - at_low) * lane.stride) * share
    if lighter + heavier < 16:
        by_scale, by_shape, by_mean = -4096, -1024, F(0)
    if lane.scale == (-4096 if by_scale > 0 else 9216):
        by_scale = 0
    if lane.shape == (0 if by_shape > 0 else 1791):
        by_shape = 0
    slopes = [by_scale, by_shape, *(by_mean * F(0.5) * each for each in lane.candidates)]
    return [int(min(max(slope, -16384), 16384)) for slope in slopes]


def read_value(lane, stream, curves):
    lane.scale = min(max(wrapped(lane.features[4] - 1024 + 4 * lane.outputs[0]), -4096), 9216)
    lane.shape = min(max(lane.outputs[1], 0), 1791)
    total = sum(F(w) * each for w, each in zip(lane.outputs[2:], lane.candidates, strict=True))
    lane.mean = min(max(total * F(1 / 1024), F(-32000)), F(32000))
    stride = np.int32((14336 - lane.scale + 127 * 1024) << 13).view(F)
    lane.centre, lane.stride = int(lane.mean), int(stride)
    lane.origin = int((F(lane.centre) - lane.mean - F(0.5)) * stride) + 2**20
    slot, curve, distance = stream.slot(), curves[lane.shape + 128 >> 8], 0
    if slot >= ESCAPE:
        stream.advance(ESCAPE, 65536 - ESCAPE)
        lane.value = wrapped(stream.bits(16))
        return
    while True:
        low, high = (below(curve, lane.origin + (distance + n) * lane.stride) for n in (0, 1))
        if low <= slot < high:
            break
        distance += -1 if slot < low else 1
    stream.advance(low, high - low)
    lane.value = wrapped(lane.centre + distance)


def new_plane(pictures, rows, columns, steps):
    shape = pictures, rows, columns
    values, misses = np.zeros((2, *shape, 64), int)
    extents, still = np.zeros((2, *shape), int)
    return SimpleNamespace(
        shape=shape, steps=steps, values=values, misses=misses, extents=extents, still=still
    )


def product(left, right):
    return sum(left[:, k, None] * right[k] for k in range(8))


def resized(plane, shape, merges):
    result = new_plane(*shape, [1] * 64)
    down, across = (
        (2 * have >= 3 * want) + (have >= 3 * want)
        for have, want in zip(plane.shape[1:], shape[1:], strict=True)
    )
    for picture, y, x in np.ndindex(shape):
        joined = np.zeros((8, 8), F)
        for i, j in np.ndindex(8, 8):
            (part_y, v), (part_x, u) = divmod(i, 8 >> down), divmod(j, 8 >> across)
            row = min((y << down) + part_y, plane.shape[1] - 1)
            column = min((x << across) + part_x, plane.shape[2] - 1)
            place = PLACES.index((v, u))
            joined[i, j] = F(plane.values[picture, row, column, place]) * F(plane.steps[place])
        block = product(product(merges[down], joined), merges[across].T)
        result.values[picture, y, x] = [int(np.clip(block[at], -32767, 32767)) for at in PLACES]
    result.misses = np.minimum(abs(result.values), 2047)
    return result


class Block:
    """One that is not still, while it is decoded."""

    def __init__(self, walk, at, left, above, products):
        self.walk, self.at, self.left, self.above, self.products = walk, at, left, above, products
        plane, one, other = walk.plane, left or above, above or left

        def offset_in(source):
            return int(source.values[one][0] + source.values[other][0]) >> 1 if one else 0

        self.offset = offset_in(plane)
        near = (plane.misses[one] + plane.misses[other] + 1) >> 1 if one else np.zeros(64, int)
        self.near = [*near.tolist(), 0]
        self.values, self.misses = [0] * 64, [0] * 64
        self.sums = {}
        self.diagonal, self.extent, self.promised = 0, 0, False
        self.edges = np.zeros((2, 2, 8), F)  # by side, measure, and row or column
        for side, neighbour in enumerate((left, above)):
            if neighbour:
                self.edges[side, :, 0] = (
                    self.weights(0, side, 0) * F(plane.steps[0]) * F(-self.offset)
                )
                for place in range(36):
                    far = self.weights(0, side, place) * F(plane.steps[place])
                    value = F(plane.values[neighbour][place])
                    self.edges[side, :, PLACES[place][side]] += value * far
        self.references, self.slopes = [], []
        for number, source in enumerate(walk.references):
            scales = np.minimum(4 * F(source.steps) / F(plane.steps), F(1024))
            values = source.values[at].copy()
            values[0] = wrapped(values[0] - offset_in(source))
            self.references.append(wrapped((F(values) * scales).astype(int)))
            slope = products[2 * number] / (products[2 * number + 1] + F(64))
            self.slopes.append(int(np.clip(slope * F(8192), -4096, 4096)))

    def weights(self, kind, side, place):
        return self.walk.arrays["edges"][kind, :, PLACES[place][1 - side]]

    def lane(self, place):
        (v, u), d, step = PLACES[place], self.diagonal, self.walk.plane.steps[place]
        ahead = place + len(DIAGONALS[d]) - (d >= 7)
        parents = [PLACES.index(at) if min(at) >= 0 else None for at in ((v - 1, u), (v, u - 1))]
        present = [parent for parent in parents if parent is not None]
        halves = 2 // len(present) if present else 0
        sums = [sum(halves * self.sums[each][k] for each in present) >> 1 for k in range(4)]
        candidates = [F(0), F(0)]
        if d < 8:
            for side in range(2):
                gains = self.weights(2, side, place) / F(step)
                candidates[side] = sum(self.edges[side, :, PLACES[place][side]] * gains)
        near = 2 * self.near[place] + self.near[ahead] + self.near[ahead + 1]
        sizes = sums[:3] + [0 if each is None else halves * self.misses[each] for each in parents]
        sizes += [near, sum(self.near) >> 3, *(size_of(each, 32) for each in candidates)]
        if self.references:
            first, second = (F(each[place]) * F(0.25) for each in self.references)
            slopes = [F(slope) * F(1 / 2048) for slope in self.slopes]
            candidates += [first, second, first * slopes[0], second * slopes[1]]
            misses = [*self.walk.references[0].misses[self.at].tolist(), 0]
            sizes += [sums[3], 2 * misses[place] + misses[ahead] + misses[ahead + 1]]
            sizes += [sum(misses) >> 3, size_of(first), size_of(first - second)]
        usual = log(sums[0] + (near >> 1))
        features = [512 * (d - 5), 512 * (v - u), 2048 * ((v == 0) + (u == 0) + (d == 0))]
        features += [(bits_of(step) >> 14) - 130 * 512, usual]
        features += [log(size) - usual for size in sizes] + self.slopes
        return SimpleNamespace(place=place, sums=sums, candidates=candidates, features=features)

    def take(self, lanes):
        """Returns whether the block has ended."""
        walk, d = self.walk, self.diagonal
        for lane in lanes:
            place, value = lane.place, F(lane.value)
            self.values[place], self.misses[place] = lane.value, size_of(value - lane.mean)
            change = size_of(value - lane.candidates[2]) if self.references else 0
            added = self.misses[place], size_of(value), self.near[place], change
            self.sums[place] = [
                (5 * old >> 3) + new for old, new in zip(lane.sums, added, strict=True)
            ]
            if d < 8:
                for side in range(2):
                    near = self.weights(1, side, place) * F(walk.plane.steps[place])
                    self.edges[side, :, PLACES[place][side]] -= value * near
        count = sum(lane.value != 0 for lane in lanes)
        if count:
            self.extent, self.promised = d, False
        self.diagonal += 1
        if d == 14 or self.promised:
            return d == 14
        left, above = (int(walk.plane.extents[at]) if at else 0 for at in (self.left, self.above))
        context = (
            4 * (3 * d + min(count, 2)) + (left > d) + (above > d) + (left + above > 2 * d + 4)
        )
        context = 2 * context + bool(self.references and walk.references[0].extents[self.at] > d)
        context = 8 * context + min((lanes[len(lanes) // 2].scale + 4096) // 400, 7)
        self.promised = not walk.flag(32 + context)
        return not self.promised

    def finish(self):
        plane = self.walk.plane
        for number, reference in enumerate(self.references):
            self.products[2 * number] += F(wrapped(1 + reference @ self.values, 32))
            self.products[2 * number + 1] += F((1 + reference @ reference) % 2**32)
        self.values[0] = wrapped(self.values[0] + self.offset)
        plane.values[self.at], plane.misses[self.at] = self.values, self.misses
        plane.extents[self.at] = self.extent


class Walk:
    """Decodes one plane."""

    def __init__(self, arrays, stream, network, plane, references, copying):
        self.arrays, self.stream, self.network = arrays, stream, network
        self.plane, self.references, self.copying = plane, references, copying
        self.curves = [[*curve, ESCAPE] for curve in arrays["curves"].tolist()]
        self.column_products = np.zeros((*plane.shape[::2], 4), F)

    def flag(self, context):
        chances = self.network.chances
        slots = min(max(chances[context] >> 8, 4), 65532)
        value = self.stream.slot() < slots
        self.stream.advance(*((0, slots) if value else (slots, 65536 - slots)))
        chances[context] += (value * 2**24 - chances[context]) >> 7
        return value

    def open_block(self, row):
        plane, at = self.plane, (row.picture, row.y, row.done)
        left = (row.picture, row.y, row.done - 1) if row.done else None
        above = (row.picture, row.y - 1, row.done) if row.y else None
        source, copied = (self.references[0], at) if self.copying else (plane, left or above)
        extent = source.extents[copied] if copied else 0
        flags = [extent == 0, left and plane.still[left], above and plane.still[above]]
        flags += [each.still[at] for each in self.references]
        if self.flag(sum(bool(flag) << bit for bit, flag in enumerate(flags))):
            plane.values[at] = source.values[copied] if copied else 0
            plane.extents[at], plane.still[at] = extent, 1
            row.done += 1
        else:
            row.products = (row.products + self.column_products[at[::2]]) * F(0.375)
            row.block = Block(self, at, left, above, row.products)

    def decode(self):
        pictures, height, columns = self.plane.shape
        rows = [
            SimpleNamespace(picture=picture, y=y, done=0, block=None, products=np.zeros(4, F))
            for y in range(height)
            for picture in range(pictures)
        ]
        while unfinished := [n for n, row in enumerate(rows) if row.done < columns]:
            lanes, busy = [], []
            for number in range(unfinished[0], min(unfinished[0] + 64, len(rows))):
                row = rows[number]
                ready = rows[number - pictures].done if row.y else columns
                if not ready:
                    break
                while not row.block and row.done < ready:
                    self.open_block(row)
                if row.block:
                    places = DIAGONALS[row.block.diagonal]
                    if len(lanes) + len(places) > 96:
                        break
                    busy.append((row, [row.block.lane(place) for place in places]))
                    lanes += busy[-1][1]
            if lanes:
                self.network.run(lanes)
            for lane in lanes:
                read_value(lane, self.stream, self.curves)
            for start in range(0, len(lanes), 32):
                self.network.observe(lanes[start : start + 32], self.curves)
            for row, own in busy:
                if row.block.take(own):
                    row.block.finish()
                    self.column_products[row.picture, row.done] = row.products
                    row.block, row.done = None, row.done + 1


class Planes:
    """Decodes the stacks of one group."""

    def __init__(self, arrays, loop, pace):
        self.arrays, self.loop, self.earlier = arrays, loop, []
        self.networks = [Network(arrays, number, pace) for number in range(6)]

    def decode(self, stream, pictures, forms):
        """Each form is the rows and columns of blocks, and the steps."""
        planes = [new_plane(pictures, *form) for form in forms]
        if self.earlier and [p.shape for p in planes] != [p.shape for p in self.earlier[0]]:
            self.earlier = []
        references = []
        for channel, plane in enumerate(planes):
            alike = channel and planes[channel - 1].shape == plane.shape
            if self.earlier:
                second = planes[channel - 1] if alike else self.earlier[-1][channel]
                references = [self.earlier[0][channel], second]
            elif alike:
                references = [planes[channel - 1], references[0] if references else planes[0]]
            elif channel:
                references = [resized(planes[0], plane.shape, self.arrays["merges"])] * 2
            copying = self.earlier and references[0].steps == plane.steps
            network = self.networks[min(channel, 2) + 3 * bool(self.earlier)]
            Walk(self.arrays, stream, network, plane, references, copying).decode()
        if self.loop:
            self.earlier = [planes, *self.earlier[:1]]
        return [plane.values for plane in planes]
