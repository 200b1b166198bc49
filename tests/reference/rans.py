"""Fields and rANS streams, as docs/format/groups.md describes them. Slow and plain on purpose."""

from bisect import bisect_right
from itertools import accumulate


class Fields:
    def __init__(self, data):
        self.data, self.position = bytes(data), 0

    def raw(self, count):
        assert self.position + count <= len(self.data)
        self.position += count
        return self.data[self.position - count : self.position]

    def unsigned(self):
        value = shift = 0
        while True:
            byte = self.raw(1)[0]
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    def signed(self):
        folded = self.unsigned()
        return -(folded + 1) // 2 if folded % 2 else folded // 2

    def counted(self):
        return self.raw(self.unsigned())

    def rest(self):
        return self.raw(len(self.data) - self.position)


def table(frequencies):
    """Each symbol's first slot, then 65,536. The frequencies sum to a power of two."""
    frequencies = [int(frequency) for frequency in frequencies]
    return [0, *accumulate(frequency * 65536 // sum(frequencies) for frequency in frequencies)]


class Stream:
    def __init__(self, data):
        self.fields = Fields(data)
        self.states = [int.from_bytes(self.fields.raw(5), "little") for _ in range(4)]

    def slot(self):
        return self.states[0] % 65536

    def advance(self, start, length, attached=0):
        state = self.states.pop(0)
        state = length * (state // 65536) + state % 65536 - start
        state, bits = divmod(state, 2**attached)
        if state < 2**24:
            state = state * 65536 + int.from_bytes(self.fields.raw(2), "little")
        self.states.append(state)
        return bits

    def symbol(self, starts):
        """The next symbol, counted from 0 within this `table`."""
        return self.symbol_with_bits(starts, 0)[0]

    def symbol_with_bits(self, starts, attached):
        """The next symbol, and the number that so many attached bits make."""
        symbol = bisect_right(starts, self.slot()) - 1
        return symbol, self.advance(starts[symbol], starts[symbol + 1] - starts[symbol], attached)

    def bits(self, width):
        length = 65536 >> width
        value = self.slot() // length
        self.advance(value * length, length)
        return value

    def finish(self):
        assert self.states == [2**24] * 4
        assert not self.fields.rest()
