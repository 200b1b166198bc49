# mypy: ignore-errors
# distutils: extra_compile_args = -funroll-loops
"""Turns a diagonal's values into lattice points and rANS intervals, and back."""

import cython
from cython.cimports.libc.stdint import int32_t, uint8_t, uint32_t
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.codecs.lossless.layout import Lanes
from cython.cimports.tsvq_codec.entropy.rans_kernel import MOST_ATTACHED, Decoder

Index = cython.typedef(cython.Py_ssize_t)


@cython.final
@cython.cclass
class Symbols:
    """A diagonal's symbols come first, and then the raw bits of those that have some.

    A table has a symbol for each offset within its reach, then an escape. The offsets that lead
    to point 0 or below share one interval. Where bits are attached to symbols, they are the highest
    of the raw bits, and mostly all of them.
    """

    def __init__(self, scheme: object, coding: object) -> None:
        self._tables, self._entry_view = (
            coding.tables,
            coding.clipped_entries if scheme.clipped else coding.entries,
        )
        self._top, self._bound = scheme.top, scheme.bound
        last_point = (scheme.top + 3 * scheme.bound) // scheme.step
        self._last_point, self._escape_width = last_point, last_point.bit_length()
        self._most_attached = MOST_ATTACHED if coding.stages.attached_bits else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def quantize(self, lanes: cython.pointer[Lanes]) -> cython.void:
        """Replace each value by the number of its nearest lattice point."""
        bound: int32_t = self._bound
        step: cython.float = 2 * bound + 1
        j: Index
        for j in range(lanes.start, lanes.start + 16 * lanes.blocks if bound else 0):
            distance: cython.float = lanes.values[j] - lanes.origins[j] + bound
            lanes.values[j] = cython.cast(int32_t, distance / step)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def restore(self, lanes: cython.pointer[Lanes]) -> cython.void:
        """Replace the numbers of lattice points by their values."""
        step: int32_t = 2 * self._bound + 1
        top: int32_t = self._top
        beyond: int32_t = self._last_point + 1  # damaged data must not overflow the product
        zero: int32_t = 0
        j: Index
        for j in range(lanes.start, lanes.start + 16 * lanes.blocks):
            value: int32_t = lanes.origins[j] + step * min(lanes.values[j], beyond)
            lanes.values[j] = min(max(value, zero), top)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def write(
        self,
        lanes: cython.pointer[Lanes],
        out: cython.pointer[uint32_t],
        out_widths: cython.pointer[uint8_t],
    ) -> Index:
        """List the span's intervals at `out`, at most two a pixel, and return their number.

        Where bits are attached, `out_widths` gets their number for each interval.
        """
        if self._most_attached:
            return _write(self, lanes, out, out_widths, MOST_ATTACHED)
        return _write(self, lanes, out, out_widths, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(self, lanes: cython.pointer[Lanes], decoder: Decoder) -> cython.void:
        """Set the span's values to the numbers of their lattice points."""
        if self._most_attached:
            _read(self, lanes, decoder, MOST_ATTACHED)
        else:
            _read(self, lanes, decoder, 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _look_up(self: Symbols, lanes: cython.pointer[Lanes]) -> Index:
    """Find the span's entries, and return its length rounded up to whole vectors."""
    entries, cells = cython.address(self._entry_view[0]), lanes.cells + lanes.first
    j: Index
    for j in range(lanes.stop - lanes.first):
        self._entries[j] = entries[cells[j]]
    return (lanes.stop - lanes.first + 7) & -8


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _write(
    self: Symbols,
    lanes: cython.pointer[Lanes],
    out: cython.pointer[uint32_t],
    out_widths: cython.pointer[uint8_t],
    most_attached: int32_t,
) -> Index:
    padded: Index = _look_up(self, lanes)
    count: Index = lanes.stop - lanes.first
    points, shifts = lanes.values + lanes.first, lanes.shifts + lanes.first
    centres, intervals = lanes.centres + lanes.first, self._tables._intervals
    escape_width: int32_t = self._escape_width
    zero: int32_t = 0  # a bare 0 would make the vector loop work in 64 bits
    j: Index
    for j in range(padded):
        before: int32_t = points[j] - 1
        offset: int32_t = (before >> shifts[j]) + 1 - centres[j]
        reach: int32_t = (self._entries[j] >> 8) & 255
        escape: int32_t = reach + 1
        escaped: cython.bint = (offset > reach) | (offset < -reach)
        merged: int32_t = zero if escaped else before >> 31
        shift: int32_t = shifts[j] & ~merged
        attached: int32_t = min(shift, most_attached)
        self._batch.symbols[j] = (self._entries[j] >> 16) + (escape if escaped else offset)
        self._batch.floors[j] = merged
        self._widths[j] = escape_width if escaped else shift - attached
        self._raw[j] = points[j] if escaped else before
        if most_attached:
            bits: uint32_t = (before >> (shift - attached)) & ((1 << attached) - 1)
            self._batch.widths[j], self._batch.attached[j] = attached, bits << 16
    widest: int32_t = 0
    any_merged: int32_t = 0
    for j in range(count):
        widest |= self._widths[j]
        any_merged |= self._batch.floors[j]
    for j in range(count):
        out[j] = intervals[self._batch.symbols[j]]
    for j in range(count if most_attached else 0):
        out[j] += self._batch.attached[j]
    for j in range(count if any_merged else 0):
        up_to_end: uint32_t = (out[j] >> 16) + (out[j] & 0xFFFF)
        out[j] = up_to_end if self._batch.floors[j] else out[j]

    total: Index = count
    for j in range(padded if widest else 0):
        width: int32_t = self._widths[j]
        self._raw[j] = (self._raw[j] << (16 - width) << 16) | (0xFFFF >> width)
    for j in range(count if widest else 0):
        out[total] = self._raw[j]
        total += self._widths[j] != 0
    if most_attached:
        widths = self._batch.widths
        for j in range(count):
            out_widths[j] = widths[j]
        memset(out_widths + count, 0, total - count)
    return total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read(
    self: Symbols, lanes: cython.pointer[Lanes], decoder: Decoder, most_attached: int32_t
) -> cython.void:
    padded: Index = _look_up(self, lanes)
    count: Index = lanes.stop - lanes.first
    points, shifts = lanes.values + lanes.first, lanes.shifts + lanes.first
    centres = lanes.centres + lanes.first
    escape_width: int32_t = self._escape_width
    zero: int32_t = 0
    j: Index
    for j in range(padded):
        self._batch.tables[j] = self._entries[j] & 255
        self._batch.floors[j] = (self._entries[j] >> 16) - centres[j]
        if most_attached:
            self._batch.widths[j] = min(shifts[j], most_attached)
    decoder.batch(self._tables, cython.address(self._batch), count, most_attached)
    for j in range(padded):
        bucket: int32_t = self._batch.symbols[j] - self._batch.floors[j]
        reach: int32_t = (self._entries[j] >> 8) & 255
        escaped: cython.bint = bucket - centres[j] > reach
        attached: int32_t = self._batch.widths[j] if most_attached else zero
        width: int32_t = shifts[j] - attached
        bits: int32_t = self._batch.attached[j] & ((1 << attached) - 1)
        point: int32_t = ((((bucket - 1) << attached) + bits) << width) + 1
        if bucket <= 0:
            point = width = zero
        points[j] = zero if escaped else point
        self._widths[j] = escape_width if escaped else width
    widest: int32_t = 0
    for j in range(count):
        widest |= self._widths[j]
    if widest:
        pending: Index = 0
        for j in range(count):
            self._places[pending] = j
            pending += self._widths[j] != 0
        decoder.add_bits(self._places, self._widths, points, pending)
