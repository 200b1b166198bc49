# mypy: ignore-errors
"""The MQ arithmetic coder of JPEG 2000 (ITU-T T.800 annex C), and the raw bits that bypass it."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.tsvq_codec.codestreams.bits import leading_zeros

BytePointer = cython.typedef(cython.pointer[uint8_t])
Symbols = cython.typedef(cython.pointer[cython.const[uint8_t]])
Register = cython.struct(out=BytePointer, code=uint32_t, free_bits=cython.int)

# fmt: off
# Table C.2: each state's Qe, and the state that follows the less probable bit.
_PROBABILITIES = [
    0x5601, 0x3401, 0x1801, 0x0AC1, 0x0521, 0x0221, 0x5601, 0x5401, 0x4801, 0x3801, 0x3001, 0x2401,
    0x1C01, 0x1601, 0x5601, 0x5401, 0x5101, 0x4801, 0x3801, 0x3401, 0x3001, 0x2801, 0x2401, 0x2201,
    0x1C01, 0x1801, 0x1601, 0x1401, 0x1201, 0x1101, 0x0AC1, 0x09C1, 0x08A1, 0x0521, 0x0441, 0x02A1,
    0x0221, 0x0141, 0x0111, 0x0085, 0x0049, 0x0025, 0x0015, 0x0009, 0x0005, 0x0001, 0x5601,
]
_AFTER_UNLIKELY = [
    1, 6, 9, 12, 29, 33, 6, 14, 14, 14, 17, 18, 20, 21, 14, 14, 15, 16, 17, 18, 19, 19, 20, 21,
    22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 46,
]
# fmt: on
_AFTER_LIKELY = {5: 38, 13: 29, 45: 45, 46: 46}  # any other state is followed by the next
_SWITCHING = (0, 6, 14)  # where the less probable bit becomes the more probable one


def _packed(state: int, likely: int) -> int:
    """Qe, above the place of the state's two entries in NEXT, above the more probable bit."""
    place = 4 * state + 2 * likely
    return (_PROBABILITIES[state] << 16) | (place << 1) | likely


def _following(state: int, likely: int, bit: int) -> int:
    if bit == likely:
        return _packed(_AFTER_LIKELY.get(state, state + 1), likely)
    return _packed(_AFTER_UNLIKELY[state], bit if state in _SWITCHING else likely)


NEXT = cython.declare(uint32_t[188])  # by state, its more probable bit, and the coded bit
NEXT[:] = [_following(entry // 4, entry // 2 % 2, entry % 2) for entry in range(188)]
INITIAL = cython.declare(uint32_t[19])
INITIAL[:] = [
    _packed({0: 4, RUN_CONTEXT: 3, UNIFORM_CONTEXT: 46}.get(context, 0), 0)  # noqa: F821
    for context in range(19)
]


@cython.cfunc
@cython.inline
@cython.nogil
def _byte_out(out: BytePointer, code: uint32_t) -> Register:
    """Add any carry to the last byte, and move the next one out of the code register."""
    last: BytePointer = out - 1
    if last[0] != 0xFF:
        last[0] += code >> 27
        code &= 0x7FFFFFF
        if last[0] != 0xFF:
            out[0] = code >> 19
            return Register(out + 1, code & 0x7FFFF, 8)
    out[0] = code >> 20
    return Register(out + 1, code & 0xFFFFF, 7)


@cython.final
@cython.cclass
class SegmentWriter:
    """Writes codeword segments at `out`. The byte before that must exist, and not be 0xFF."""

    def reset_contexts(self) -> cython.void:
        context: cython.int
        for context in range(CONTEXTS):  # noqa: F821
            self._states[context] = INITIAL[context]

    def start(self, raw: cython.bint) -> cython.void:
        self._start, self._raw = self.out, raw
        self._interval, self._code, self._free_bits = 0x8000, 0, 8 if raw else 12

    def write(self, symbols: Symbols, end: Symbols) -> cython.void:
        """Code symbols. Which way each goes cannot be foreseen, so masks stand in for branches."""
        if self._raw:
            self._write_raw(symbols, end)
            return
        register: Register = Register(self.out, self._code, self._free_bits)
        interval: uint32_t = self._interval
        states: cython.pointer[uint32_t] = self._states
        while symbols < end:
            symbol: uint32_t = symbols[0]
            symbols += 1
            state: uint32_t = states[symbol >> 1]
            following: uint32_t = NEXT[(cython.cast(uint8_t, state >> 1)) + (symbol & 1)]
            lower: uint32_t = state >> 16
            upper: uint32_t = interval - lower
            # The more probable bit takes the larger part of the interval.
            takes_lower: uint32_t = -(((state ^ symbol) & 1) ^ (upper < lower))
            interval = upper ^ ((upper ^ lower) & takes_lower)
            register.code += lower & ~takes_lower
            shift: cython.int = leading_zeros(interval) - 16
            states[symbol >> 1] = following ^ ((following ^ state) & -(interval >> 15))
            interval <<= shift
            while shift >= register.free_bits:
                shift -= register.free_bits
                register = _byte_out(register.out, register.code << register.free_bits)
            register.code <<= shift
            register.free_bits -= shift
        self.out, self._code, self._free_bits = register.out, register.code, register.free_bits
        self._interval = interval

    def finish(self, predictable: cython.bint) -> cython.void:
        """End the segment: by the standard's FLUSH, or by its predictable termination."""
        if self._raw:
            self._finish_raw(predictable)
            return
        if predictable:
            pending: cython.int = 12 - self._free_bits
            while pending > 0:
                self._flush_byte()
                pending -= self._free_bits
        else:
            end: uint32_t = self._code + self._interval
            self._code |= 0xFFFF
            if self._code >= end:
                self._code -= 0x8000
            self._flush_byte()
            self._flush_byte()
        self.out -= (self.out - 1)[0] == 0xFF

    def _flush_byte(self) -> cython.void:
        register: Register = _byte_out(self.out, self._code << self._free_bits)
        self.out, self._code, self._free_bits = register.out, register.code, register.free_bits

    def _write_raw(self, symbols: Symbols, end: Symbols) -> cython.void:
        out: BytePointer = self.out
        code: uint32_t = self._code
        free_bits: cython.int = self._free_bits
        while symbols < end:
            free_bits -= 1
            code |= (symbols[0] & 1) << free_bits
            symbols += 1
            if not free_bits:
                out[0], free_bits = code, 7 if code == 0xFF else 8
                out += 1
                code = 0
        self.out, self._code, self._free_bits = out, code, free_bits

    def _finish_raw(self, predictable: cython.bint) -> cython.void:
        """Pad with 0101..., or leave off final ones, which a decoder supplies by itself."""
        stuffed: cython.bint = (self.out - 1)[0] == 0xFF
        if self._free_bits < 8 - stuffed or (stuffed and predictable):
            self.out[0] = self._code | (0x55 >> (8 - self._free_bits))
            self.out += 1
        elif stuffed:
            self.out -= 1
        elif not predictable and self.out - self._start >= 2:
            self.out -= 2 * ((self.out - 2)[0] == 0xFF and (self.out - 1)[0] == 0x7F)
