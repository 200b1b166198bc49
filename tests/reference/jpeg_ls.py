"""The encoder of docs/format/jpeg-ls.md. Slow and plain on purpose."""

from collections import defaultdict
from functools import partial
from types import SimpleNamespace

from tests.reference.scans import lowest_bits, with_restarts

J = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, *range(8, 16)]


def encode(fields, values):
    data, coded = b"", 0
    while coded < values.shape[2]:
        channels = list(fields.counted())
        shift, by_sample, restart_rows = (fields.unsigned() for _ in range(3))
        presets = [fields.unsigned() for _ in range(5)]
        code = partial(interval, presets, by_sample)
        data += with_restarts(code, values[:, :, channels] >> shift, restart_rows)
        coded += len(channels)
    return data


def interval(presets, by_sample, values):
    coder, (rows, _, channels) = Coder(*presets), values.shape
    images = [values] if by_sample else [values[:, :, k : k + 1] for k in range(channels)]
    images, run_indices = [image.tolist() for image in images], [0] * len(images)
    for y in range(rows):
        for k, image in enumerate(images):
            run_indices[k] = coder.line(image, y, run_indices[k])
    data, at = bytearray(), 0
    while at < len(coder.bits) or data[-1:] == b"\xff":
        width = 7 if data[-1:] == b"\xff" else 8
        data.append(int(coder.bits[at : at + width].ljust(width, "0"), 2))
        at += width
    return bytes(data)


def neighbours(image, y, x):
    """The pixels a, b, c and d."""

    def at(y, x):
        if y < 0:
            return [0] * len(image[0][0])
        return at(y - 1, 0) if x < 0 else image[y][min(x, len(image[y]) - 1)]

    return at(y, x - 1), at(y - 1, x), at(y - 1, x - 1), at(y - 1, x + 1)


def order(count, total):
    return next(k for k in range(32) if count * 2**k >= total)


class Coder:
    def __init__(self, maxval, t1, t2, t3, reset):
        self.maxval, self.thresholds, self.reset = maxval, (1, t1, t2, t3), reset
        self.qbpp = maxval.bit_length()
        self.limit = 2 * (max(2, self.qbpp) + max(8, self.qbpp))
        first = max(2, (maxval + 1 + 32) // 64)
        self.contexts = defaultdict(lambda: SimpleNamespace(A=first, B=0, C=0, N=1, Nn=0))
        self.bits = ""

    def region(self, g):
        size = next((size for size, t in enumerate(self.thresholds) if abs(g) < t), 4)
        return -size if g < 0 else size

    def reduce(self, error):
        error %= self.maxval + 1
        return error - self.maxval - 1 if error > self.maxval / 2 else error

    def golomb(self, m, k, limit):
        if m >> k < limit - self.qbpp - 1:
            self.bits += "0" * (m >> k) + "1" + lowest_bits(m, k)
        else:
            self.bits += "0" * (limit - self.qbpp - 1) + "1" + lowest_bits(m - 1, self.qbpp)

    def line(self, image, y, run_index):
        row, x = image[y], 0
        while x < len(row):
            around = list(zip(*neighbours(image, y, x), strict=True))
            qs = [
                81 * self.region(d - b) + 9 * self.region(b - c) + self.region(c - a)
                for a, b, c, d in around
            ]
            if any(qs):
                for q, (a, b, c, _), value in zip(qs, around, row[x], strict=True):
                    self.regular(q, a, b, c, value)
                x += 1
                continue
            left, n = neighbours(image, y, x)[0], 0
            while x < len(row) and row[x] == left:
                x, n = x + 1, n + 1
            while n >= 2 ** J[run_index]:
                self.bits += "1"
                n -= 2 ** J[run_index]
                run_index = min(run_index + 1, 31)
            if x == len(row):
                self.bits += "1" if n else ""
                break
            self.bits += "0" + lowest_bits(n, J[run_index])
            for a, b, value in zip(*neighbours(image, y, x)[:2], row[x], strict=True):
                self.interruption(int(len(left) == 1 and a == b), a, b, value, J[run_index])
            run_index, x = max(run_index - 1, 0), x + 1
        return run_index

    def regular(self, q, a, b, c, value):
        context, s = self.contexts[abs(q)], -1 if q < 0 else 1
        prediction = min(max(sorted([a, b, a + b - c])[1] + s * context.C, 0), self.maxval)
        e, k = self.reduce(s * (value - prediction)), order(context.N, context.A)
        m = 2 * e if e >= 0 else -2 * e - 1
        self.golomb(m ^ 1 if k == 0 and 2 * context.B <= -context.N else m, k, self.limit)
        context.A, context.B = context.A + abs(e), context.B + e
        self.count(context)
        if -context.N >= context.B:
            context.B, context.C = (
                max(context.B + context.N, 1 - context.N),
                max(context.C - 1, -128),
            )
        elif context.B > 0:
            context.B, context.C = min(context.B - context.N, 0), min(context.C + 1, 127)

    def interruption(self, ri_type, a, b, value, j):
        context = self.contexts["run", ri_type]
        e = self.reduce(b - value if a > b else value - b)
        k = order(context.N, context.A + ri_type * (context.N // 2))
        m = 2 * abs(e) - ri_type - (e > 0 if k == 0 and 2 * context.Nn < context.N else e < 0)
        self.golomb(m, k, self.limit - j - 1)
        context.Nn += e < 0
        context.A += (m + 1 - ri_type) // 2
        self.count(context)

    def count(self, context):
        if self.reset == context.N:
            context.A, context.B = context.A // 2, context.B // 2
            context.N, context.Nn = context.N // 2, context.Nn // 2
        context.N += 1
