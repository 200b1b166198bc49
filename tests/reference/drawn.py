"""Drawn groups, as docs/format/drawn.md describes them. Slow and plain on purpose."""

from bisect import bisect_left
from collections import defaultdict

import numpy as np

from tests.reference.rans import Stream

NEIGHBOURS = [(0, -1), (-1, 0), (-1, -1), (-1, 1), (0, -2), (-2, 0)]
NEIGHBOURS += [(-1, 2), (-1, -2), (-2, -1), (-2, 1), (-2, -2), (-2, 2)]
HASH = 0x2F0B4C47


def clamp(value, most):
    return min(max(value, -most), most)


def level(size):
    halvings = max(size.bit_length() - 2, 0)
    return min(2 * halvings + (size >> halvings), 15)


def chances():
    odds, lower = 2**20, []
    for _ in range(1401):
        lower.append(2**36 // (odds + 2**20))
        odds += odds // 128
    return lower[:0:-1] + [65536 - chance for chance in lower]


CHANCES = chances()


class Bits:
    """The adaptive model of single bits."""

    def __init__(self):
        self.stream = None
        self.counters = defaultdict(lambda: (0, 0))
        self.weights = defaultdict(lambda: [30000] * 3)

    def read(self, chance):
        bit = self.stream.slot() < chance
        self.stream.advance(*((0, chance) if bit else (chance, 65536 - chance)))
        return int(bit)

    def learn(self, name, bit):
        lean, uses = self.counters[name]
        target = 2**21 - 1 if bit else -(2**21)
        lean += (target - lean) * (65536 // (2 * uses + 3)) // 2**15
        self.counters[name] = lean, min(uses + 1, 255)

    def flat(self, number):
        name = "flat", number
        bit = self.read(max(self.counters[name][0] // 64 + 32768, 1))
        self.learn(name, bit)
        return bit

    def mixed(self, contexts, salt, mixer, node):
        names = [
            (context * HASH + salt + i) * HASH % 2**32 // 2**18 * 16 + node
            for i, context in enumerate(contexts)
        ]
        steps = [self.counters[name][0] // 1024 + 2048 for name in names]
        logits = [bisect_left(CHANCES, 16 * step + 8) - 1400 for step in steps]
        weights = self.weights[mixer]
        total = sum(logit * weight for logit, weight in zip(logits, weights, strict=True))
        chance = CHANCES[1400 + clamp(total // 65536, 1400)]
        bit = self.read(chance)
        for i, name in enumerate(names):
            weight = weights[i] + (logits[i] * (65536 * bit - chance) + 4096) // 8192
            weights[i] = (weight + 2**31) % 2**32 - 2**31
            self.learn(name, bit)
        return bit

    def residual(self, contexts):
        if self.mixed(contexts, 4, 0, 0):
            return 0
        negative, width, size = self.mixed(contexts, 4, 1, 1), 0, 1
        while width < 15 and self.mixed(contexts, 4, 2 + min(width, 6), 4 + 2 * width + negative):
            width += 1
        for count in range(width):
            node = 2 + negative if width == 1 else 34 + (2 * (size + 2**width) + negative) % 222
            size = 2 * size + self.mixed(contexts, 4, 9 + min(count, 2), node)
        return -size if negative else size


class Picture:
    def __init__(self):
        self.bits, self.taps = Bits(), [0] * 16
        self.errors, self.patterns = defaultdict(int), defaultdict(lambda: (0, 0, 0))

    def pixel(self, plane, before, y, x):
        """The value and its error."""
        n = [plane.get((y + down, x + right), 0) for down, right in NEIGHBOURS]
        old = [before.get((y + down, x + right), 0) for down, right in NEIGHBOURS[:4]]
        old += before.get((y, x + 1), 0), before.get((y + 1, x), 0)
        past, refused = before.get((y, x), 0), None
        if len(set(n[:7])) == 1:
            if self.bits.flat((past != old[0]) + 2 * (past != n[0])):
                return n[0], 0
            refused = n[0]
        key = 0
        for value in n:
            key = (key + value + 1) * HASH % 2**32
        remembered, check, trust = self.patterns[key // 2**14]
        trust = trust if check == key % 4096 else 0
        guess, kind = remembered, trust
        if old[:4] == n[:4] and (past or n[0] or n[1]):
            guess, kind = past, trust + (16 if remembered == past else 32)
        pairs = [(0, 1), (0, 2), (1, 2), (1, 3), (0, 4), (1, 5)]
        likeness = sum((n[a] == n[b]) << place for place, (a, b) in enumerate(pairs))
        activity = level(self.errors[x - 1] + self.errors[x] + self.errors[x + 1] // 2)
        result = None
        if kind and guess != refused:
            second = likeness + 64 * (guess == n[0]) + 128 * (guess == n[1]) + 256 * activity
            if self.bits.mixed([kind, second, key + guess], 1, 12 + kind, 0):
                result = guess, 0
            refused = guess
        if result is None:
            changes = [value - past for value in old[:2] + old[4:]]
            result = self.predicted(n, changes, likeness, activity, refused)
        trust = min(trust + 1, 15) if result[0] == remembered else 1
        self.patterns[key // 2**14] = result[0], key % 4096, trust
        return result

    def predicted(self, n, changes, likeness, activity, refused):
        base = (n[0] + n[1] + 1) // 2
        steps = [clamp(step, 20) for step in [value - base for value in n] + changes]
        total = sum(step * tap for step, tap in zip(steps, self.taps, strict=True))
        p, edge = base + (total + 32768) // 65536, abs(n[0] - n[1]) > 20
        if edge:
            p = n[0] if abs(n[1] - n[2]) < abs(n[0] - n[2]) else n[1]
        slope = level(abs(n[0] - n[1]) + abs(n[1] - n[3]))
        residual = self.bits.residual(
            [
                activity + 16 * slope + 256 * (total // 2**14 % 4) + 1024 * edge,
                likeness + 64 * ((n[0] - p) % 256) + 16384 * ((n[1] - p) % 256),
                32 * p + 2 * activity if refused is None else 2 * (refused - p) + 1,
            ]
        )
        if not edge and abs(residual) <= 20:
            error = clamp(16 * (p + residual - base) - total // 4096, 32)
            for i, step in enumerate(steps):
                self.taps[i] = clamp(self.taps[i] + (error * step + 2) // 4, 2**17)
        return (p + residual) % 65536, abs(residual)


def decode(fields, shape):
    slices, _, rows, columns = shape
    picture, before, values = Picture(), {}, []
    for _ in range(slices):
        plane, top = {}, 0
        while top < rows:
            count, picture.bits.stream = fields.unsigned(), Stream(fields.counted())
            for y in range(top, top + count):
                for x in range(columns):
                    plane[y, x], picture.errors[x] = picture.pixel(plane, before, y, x)
            picture.bits.stream.finish()
            top += count
        values += plane.values()
        before = plane
    assert not fields.rest()
    return np.reshape(values, shape)
