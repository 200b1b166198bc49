# mypy: ignore-errors
# distutils: extra_compile_args = -funroll-loops
"""Turns a diagonal's values into lattice points and rANS intervals, and back."""

import cython
from cython.cimports.libc.stdint import int32_t, uint8_t, uint32_t
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.arithmetic import round_up, select
from cython.cimports.tsvq_codec.codecs.lossless.layout import Lanes
from cython.cimports.tsvq_codec.entropy.batch import MOST_ATTACHED
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder
from cython.cimports.tsvq_codec.entropy.rans_steps import raw_interval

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
        self._tables, self._intervals = coding.tables, coding.intervals
        self._entries = coding.clipped_entries if scheme.clipped else coding.entries
        self._top, self._bound = scheme.top, scheme.bound
        last_point = (scheme.top + 3 * scheme.bound) // scheme.step
        self._last_point, self._escape_width = last_point, last_point.bit_length()
        self._most_attached = MOST_ATTACHED if coding.stages.attached_bits else 0

    def quantize(self, lanes: cython.pointer[Lanes]) -> cython.void:
        """Replace each value by the number of its nearest lattice point."""
        bound: int32_t = self._bound
        step: cython.float = 2 * bound + 1
        j: Index
        for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
            distance: cython.float = lanes.values[j] - lanes.origins[j] + bound
            lanes.values[j] = cython.cast(int32_t, distance / step)

    def restore(self, lanes: cython.pointer[Lanes]) -> cython.void:
        """Replace the numbers of lattice points by their values."""
        step: int32_t = 2 * self._bound + 1
        top: int32_t = self._top
        beyond: int32_t = self._last_point + 1  # damaged data must not overflow the product
        zero: int32_t = 0
        j: Index
        for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
            value: int32_t = lanes.origins[j] + step * min(lanes.values[j], beyond)
            lanes.values[j] = min(max(value, zero), top)

    def write(
        self,
        lanes: cython.pointer[Lanes],
        out: cython.pointer[uint32_t],
        out_widths: cython.pointer[uint8_t],
    ) -> Index:
        """List the span's intervals at `out`, at most two a pixel, and return their number.

        Where bits are attached, `out_widths` gets their number for each interval. Both must have
        room for 32 more.
        """
        if self._most_attached:
            return _write(self, lanes, out, out_widths, MOST_ATTACHED)
        return _write(self, lanes, out, out_widths, 0)

    def read(self, lanes: cython.pointer[Lanes], decoder: Decoder) -> cython.void:
        """Set the span's values to the numbers of their lattice points."""
        if self._most_attached:
            _read(self, lanes, decoder, MOST_ATTACHED)
        else:
            _read(self, lanes, decoder, 0)


@cython.cfunc
@cython.inline
@cython.nogil
def _look_up(self: Symbols, lanes: cython.pointer[Lanes]) -> cython.void:
    entries = cython.address(self._entries[0])
    j: Index
    for j in range(lanes.first, lanes.stop):
        lanes.entries[j] = entries[lanes.cells[j]]


@cython.cfunc
@cython.inline
@cython.nogil
def _has_raw_bits(lanes: cython.pointer[Lanes]) -> cython.bint:
    widths: int32_t = 0
    j: Index
    for j in range(lanes.first, lanes.stop):  # vectorised
        widths |= lanes.raw_widths[j]
    return widths != 0


@cython.cfunc
@cython.inline
@cython.nogil
def _write(
    self: Symbols,
    lanes: cython.pointer[Lanes],
    out: cython.pointer[uint32_t],
    out_widths: cython.pointer[uint8_t],
    most_attached: int32_t,
) -> Index:
    _look_up(self, lanes)
    first: Index = lanes.first
    count: Index = lanes.stop - first
    end: Index = lanes.start + round_up(lanes.stop - lanes.start, 8)
    escape_width: int32_t = self._escape_width
    merged_intervals: int32_t = self._intervals.shape[1]
    j: Index
    for j in range(lanes.start, end):  # vectorised
        before: int32_t = lanes.values[j] - 1
        offset: int32_t = (before >> lanes.shifts[j]) + 1 - lanes.centres[j]
        reach: int32_t = (lanes.entries[j] >> 8) & 255
        escaped: cython.bint = max(offset, -offset) > reach
        merged: int32_t = select(escaped, 0, before >> 31)  # all ones, or zero
        shift: int32_t = lanes.shifts[j] & ~merged
        attached: int32_t = min(shift, most_attached) if most_attached else 0
        symbol: int32_t = (lanes.entries[j] >> 16) + select(escaped, reach + 1, offset)
        width: int32_t = select(escaped, escape_width, shift - attached)
        lanes.batch.symbols[j] = symbol + (merged & merged_intervals)
        lanes.raw_widths[j], lanes.raw_bits[j] = width, before + escaped
        if most_attached:
            bits: uint32_t = (before >> (shift - attached)) & ((1 << attached) - 1)
            lanes.batch.widths[j], lanes.batch.attached[j] = attached, bits << 16
    intervals = cython.address(self._intervals[0, 0])
    for j in range(count):
        out[j] = intervals[lanes.batch.symbols[first + j]]
    if most_attached:
        widths, attached_bits = lanes.batch.widths + first, lanes.batch.attached + first
        for j in range(round_up(count, 8)):  # vectorised
            out[j] += attached_bits[j]
        for j in range(round_up(count, 32)):  # vectorised
            out_widths[j] = widths[j]
    if not _has_raw_bits(lanes):
        return count

    for j in range(lanes.start, end):  # vectorised
        lanes.raw_bits[j] = raw_interval(lanes.raw_bits[j], lanes.raw_widths[j])
    total: Index = count
    for j in range(first, first + count):
        out[total] = lanes.raw_bits[j]
        total += lanes.raw_widths[j] != 0
    if most_attached:
        memset(out_widths + count, 0, total - count)
    return total


@cython.cfunc
@cython.inline
@cython.nogil
def _read(
    self: Symbols, lanes: cython.pointer[Lanes], decoder: Decoder, most_attached: int32_t
) -> cython.void:
    _look_up(self, lanes)
    end: Index = lanes.start + round_up(lanes.stop - lanes.start, 8)
    escape_width: int32_t = self._escape_width
    j: Index
    for j in range(lanes.start, end):  # vectorised
        lanes.batch.tables[j] = (lanes.entries[j] & 255) << 16
        lanes.batch.floors[j] = (lanes.entries[j] >> 16) - lanes.centres[j]
        if most_attached:
            lanes.batch.widths[j] = min(lanes.shifts[j], most_attached)
    decoder.batch(self._tables, cython.address(lanes.batch), lanes.first, lanes.stop, most_attached)
    for j in range(lanes.start, end):  # vectorised
        bucket: int32_t = lanes.batch.symbols[j] - lanes.batch.floors[j]
        reach: int32_t = (lanes.entries[j] >> 8) & 255
        escaped: cython.bint = bucket - lanes.centres[j] > reach
        attached: int32_t = lanes.batch.widths[j] if most_attached else 0
        width: int32_t = lanes.shifts[j] - attached
        bits: int32_t = lanes.batch.attached[j] & ((1 << attached) - 1)
        point: int32_t = ((((bucket - 1) << attached) + bits) << width) + 1
        width = select(escaped, escape_width, select(bucket > 0, width, 0))
        lanes.values[j] = select(escaped, 0, select(bucket > 0, point, 0))
        lanes.raw_widths[j] = width
    if _has_raw_bits(lanes):
        decoder.add_bits(
            lanes.raw_widths + lanes.first, lanes.values + lanes.first, lanes.stop - lanes.first
        )
