# mypy: ignore-errors
"""Turns a diagonal's values into lattice points and rANS intervals, and back."""

import cython
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.tsvq_codec.codecs.exact.layout import NEARNESS_CELLS, Lanes
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder

Index = cython.typedef(cython.Py_ssize_t)


@cython.final
@cython.cclass
class Symbols:
    """A diagonal's symbols come first, and then the raw bits of those that have some.

    A table has a symbol for each offset within its reach, then an escape. The offsets that lead
    to point 0 or below share one interval.
    """

    def __init__(self, scheme: object, coding: object) -> None:
        self._tables, self._entry_view = coding.tables, coding.entries
        self._top, self._bound = scheme.top, scheme.bound
        last_point = (scheme.top + 3 * scheme.bound) // scheme.step
        self._last_point, self._escape_width = last_point, last_point.bit_length()
        self._far = NEARNESS_CELLS - 1 if scheme.clipped else 0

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
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _look_up(self, lanes: cython.pointer[Lanes]) -> cython.void:
        entries, cells = cython.address(self._entry_view[0]), lanes.cells + lanes.first
        far: int32_t = self._far
        j: Index
        for j in range(lanes.stop - lanes.first):
            self._entries[j] = entries[cells[j] | far]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def write(
        self, lanes: cython.pointer[Lanes], out: cython.pointer[uint32_t]
    ) -> cython.pointer[uint32_t]:
        """List the span's intervals at `out`, at most two a pixel, and return where they end."""
        self._look_up(lanes)
        count: Index = lanes.stop - lanes.first
        points, shifts = lanes.values + lanes.first, lanes.shifts + lanes.first
        centres, intervals = lanes.centres + lanes.first, self._tables._intervals
        escape_width: int32_t = self._escape_width
        widest: int32_t = 0
        j: Index
        for j in range(count + 7 & -8):
            point: int32_t = points[j]
            shift: int32_t = shifts[j]
            offset: int32_t = (point - 1 >> shift) + 1 - centres[j]
            reach: int32_t = self._entries[j] >> 8 & 255
            escaped: cython.bint = (offset > reach) | (offset < -reach)
            self._symbols[j] = (self._entries[j] >> 16) + (reach + 1 if escaped else offset)
            self._widths[j] = escape_width if escaped else (shift if point else 0)
            self._raw[j] = point if escaped else point - 1
        for j in range(count):
            out[j] = intervals[self._symbols[j]]
        for j in range(count):
            interval: uint32_t = out[j]
            merged: uint32_t = (interval >> 16) + (interval & 0xFFFF)
            out[j] = merged if self._raw[j] < 0 else interval
            widest |= self._widths[j]
        out += count
        for j in range(count if widest else 0):
            width: int32_t = self._widths[j]
            out[0] = cython.cast(uint32_t, self._raw[j]) << 16 - width << 16 | 0xFFFF >> width
            out += width > 0
        return out

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(self, lanes: cython.pointer[Lanes], decoder: Decoder) -> cython.void:
        """Set the span's values to the numbers of their lattice points."""
        self._look_up(lanes)
        count: Index = lanes.stop - lanes.first
        points, shifts = lanes.values + lanes.first, lanes.shifts + lanes.first
        centres = lanes.centres + lanes.first
        escape_width: int32_t = self._escape_width
        widest: int32_t = 0
        j: Index
        for j in range(count + 7 & -8):
            self._chosen[j] = self._entries[j] & 255
            self._raw[j] = (self._entries[j] >> 16) - centres[j]
        decoder.floored_symbols(self._tables, self._chosen, self._raw, self._symbols, count)
        for j in range(count):
            bucket: int32_t = self._symbols[j] - self._raw[j]
            shift: int32_t = shifts[j]
            escaped: cython.bint = bucket - centres[j] > cython.cast(
                int32_t, self._entries[j] >> 8 & 255
            )
            width: int32_t = shift if bucket > 0 else 0
            below: int32_t = bucket - 1 if bucket > 0 else -1
            point: int32_t = (below << width) + 1
            points[j] = 0 if escaped else point
            self._widths[j] = escape_width if escaped else width
            widest |= self._widths[j]
        pending: Index = 0
        for j in range(count if widest else 0):
            width = self._widths[j]
            self._chosen[pending], self._widths[pending] = j, width
            pending += width > 0
        decoder.bits(self._widths, self._raw, pending)
        for j in range(pending):
            points[self._chosen[j]] += self._raw[j]
