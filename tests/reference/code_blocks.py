"""A code-block, as docs/format/jpeg-2000.md describes it. Slow and plain on purpose."""

import re
from pathlib import Path

BYPASS, RESET, TERMINATE_ALL, CAUSAL, PREDICTABLE, SEGMENTATION_SYMBOLS = 1, 2, 4, 8, 16, 32
PAGE = (Path(__file__).parents[2] / "docs/format/jpeg-2000.md").read_text(encoding="utf-8")
STATES = [
    (int(qe, 16), int(likely), int(unlikely))
    for qe, likely, unlikely in re.findall(r"\d+: (\w{4}) +(\d+) +(\d+)", PAGE)
]


class CodeBlock:
    def __init__(self, rows, band, style):
        self.values = {(y, x): value for y, row in enumerate(rows) for x, value in enumerate(row)}
        self.columns = [
            [(y, x) for y in range(top, min(top + 4, len(rows)))]
            for top in range(0, len(rows), 4)
            for x in range(len(rows[0]))
        ]
        self.band, self.style = band, style
        self.significant, self.refined, self.tested = {}, set(), set()  # the first has signs

    def encode(self):
        planes = max(map(abs, self.values.values())).bit_length()
        kinds = (self.propagate, self.refine, self.clean_up)
        passes = [(plane, kind) for plane in reversed(range(planes)) for kind in kinds][2:]
        data, self.segment, self.contexts = b"", None, {}
        for number, (self.plane, kind) in enumerate(passes):
            raw = self.style & BYPASS and number >= 10 and kind != self.clean_up
            self.segment = self.segment or (RawSegment() if raw else MQSegment(self.contexts))
            kind()
            if (
                number == len(passes) - 1
                or self.style & TERMINATE_ALL
                or (self.style & BYPASS and number >= 9 and kind != self.propagate)
            ):
                data, self.segment = data + self.segment.end(self.style & PREDICTABLE), None
            if self.style & RESET:
                self.contexts.clear()
        return data

    def bit(self, point):
        return abs(self.values[point]) >> self.plane & 1

    def signs(self, point):
        """Those of the significant neighbours: beside, above or below, and diagonal."""
        y, x = point
        rows = (y - 1,) if self.style & CAUSAL and y % 4 == 3 else (y - 1, y + 1)
        groups = (
            [(y, x - 1), (y, x + 1)],
            [(row, x) for row in rows],
            [(row, column) for row in rows for column in (x - 1, x + 1)],
        )
        return [[self.significant[p] for p in group if p in self.significant] for group in groups]

    def test(self, point):
        h, v, d = map(len, self.signs(point))
        if self.band == "HL":
            h, v = v, h
        if self.band == "HH":
            fits = [d >= 3, d == 2 and h + v, d == 2, d == 1 and h + v >= 2, d == 1 and h + v]
            fits += [d == 1, h + v >= 2, h + v]
        else:
            fits = [h == 2, h == 1 and v, h == 1 and d, h == 1, v == 2, v == 1, d >= 2, d]
        self.segment.code(next((8 - n for n, fit in enumerate(fits) if fit), 0), self.bit(point))
        if self.bit(point):
            self.code_sign(point)

    def code_sign(self, point):
        h, v, _ = (max(-1, min(sum(signs), 1)) for signs in self.signs(point))
        negative, t = self.values[point] < 0, 3 * h + v
        self.segment.code(9 + abs(t), negative ^ (t < 0 and isinstance(self.segment, MQSegment)))
        self.significant[point] = -1 if negative else 1

    def propagate(self):
        self.tested = set()
        for column in self.columns:
            for point in column:
                if point not in self.significant and any(self.signs(point)):
                    self.test(point)
                    self.tested.add(point)

    def refine(self):
        for column in self.columns:
            for point in column:
                if point in self.significant and point not in self.tested:
                    context = 18 if point in self.refined else 16 + any(self.signs(point))
                    self.segment.code(context, self.bit(point))
                    self.refined.add(point)

    def clean_up(self):
        for column in self.columns:
            waiting = [p for p in column if p not in self.significant and p not in self.tested]
            if len(waiting) == 4 and not any(any(self.signs(point)) for point in waiting):
                bits = [self.bit(point) for point in waiting]
                self.segment.code(14, max(bits))
                if not any(bits):
                    continue
                row = bits.index(1)
                self.segment.code(15, row // 2)
                self.segment.code(15, row % 2)
                self.code_sign(waiting[row])
                waiting = waiting[row + 1 :]
            for point in waiting:
                self.test(point)
        if self.style & SEGMENTATION_SYMBOLS:
            for bit in (1, 0, 1, 0):
                self.segment.code(15, bit)


class MQSegment:
    def __init__(self, contexts):
        self.contexts, self.a, self.c, self.ct = contexts, 0x8000, 0, 12
        self.data = bytearray(1)  # the first byte is not part of the segment

    def code(self, context, bit):
        state, likely = self.contexts.get(context, ({0: 4, 14: 3, 15: 46}.get(context, 0), 0))
        qe, after_likely, after_unlikely = STATES[state]
        self.a -= qe
        if (bit == likely) == (self.a >= qe):
            self.c += qe
        else:
            self.a = qe
        if self.a < 0x8000 and bit == likely:
            self.contexts[context] = after_likely, likely
        elif self.a < 0x8000:
            self.contexts[context] = after_unlikely, bit if state in (0, 6, 14) else likely
        while self.a < 0x8000:
            self.a, self.c, self.ct = 2 * self.a, 2 * self.c, self.ct - 1
            if self.ct == 0:
                self.flush()

    def flush(self):
        self.c <<= self.ct
        if self.data[-1] != 0xFF:
            carry, self.c = divmod(self.c, 2**27)
            self.data[-1] += carry
        self.ct = 7 if self.data[-1] == 0xFF else 8
        byte, self.c = divmod(self.c, 2 ** (27 - self.ct))
        self.data.append(byte)

    def end(self, predictable):
        if predictable:
            k = 12 - self.ct
            while k > 0:
                self.flush()
                k -= self.ct
        else:
            ones = self.c | 0xFFFF
            self.c = ones - 0x8000 if ones >= self.c + self.a else ones
            self.flush()
            self.flush()
        return bytes(self.data[1:]).removesuffix(b"\xff")


class RawSegment:
    def __init__(self):
        self.data, self.bits = b"", ""

    def code(self, context, bit):
        self.bits += str(int(bit))
        if len(self.bits) == (7 if self.data.endswith(b"\xff") else 8):
            self.data, self.bits = self.data + bytes([int(self.bits, 2)]), ""

    def end(self, predictable):
        if self.bits or (self.data.endswith(b"\xff") and predictable):
            length, bit = len(self.data), 0
            while len(self.data) == length:
                self.code(None, bit)
                bit = 1 - bit
            return self.data
        if self.data.endswith(b"\xff"):
            return self.data[:-1]
        return self.data if predictable else self.data.removesuffix(b"\xff\x7f")
