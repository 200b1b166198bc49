# mypy: ignore-errors
"""Codes the planes of one tile, diagonal by diagonal. Encoder, decoder and trainer share it."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.exact.context_kernel import choose, take_logs
from cython.cimports.tsvq_codec.codecs.exact.layout import (
    BLOCK,
    BLOCK_FEATURES,
    FEATURES,
    NEARNESS_CELLS,
    Contexts,
)
from cython.cimports.tsvq_codec.codecs.exact.predictor_kernel import Predictor
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder, Tables

from tsvq_codec.codecs.exact import taps

ESCAPE = cython.declare(int32_t, 128)  # in place of a symbol's offset from the centre
FAR = cython.declare(int32_t, NEARNESS_CELLS - 1)


@cython.final
@cython.cclass
class TileCoder:
    """Reads indices from a rANS decoder or, without one, lists their intervals.

    Table 0 has one symbol, which stands for a hidden pixel.
    """

    _predictor: Predictor
    _decoder: Decoder
    _tables: Tables
    _classes: cython.const[uint8_t][::1]  # the table of each cell
    _offsets: cython.const[int16_t][::1]  # of each symbol
    _middles: cython.const[int32_t][::1]  # each table's symbol for offset 0
    _lookup: cython.const[uint32_t][:, ::1]  # table x (offset + 128): interval, 0 if it has none
    _networks: object
    _network: cython.const[cython.float][::1]
    _lanes: int32_t[:, ::1]
    _contexts: Contexts
    _values: cython.pointer[int32_t]
    _chosen: cython.pointer[int32_t]
    _symbols: cython.pointer[int32_t]
    _pending: cython.pointer[int32_t]
    _widths: cython.pointer[int32_t]
    _raw: cython.pointer[int32_t]
    _out: cython.pointer[uint32_t]
    _record: cython.float[:, ::1]
    _recorded: cython.Py_ssize_t
    _channels: cython.int
    _top: int32_t
    _bound: int32_t
    _fill: int32_t
    _escape_width: int32_t
    _clipped: cython.bint

    def __init__(
        self, shape: tuple, channels: int, scheme: object, coding: object, decoder: Decoder | None
    ) -> None:
        self._top, self._bound, self._fill = scheme.top, scheme.bound, scheme.fill
        self._clipped, self._channels, self._decoder = scheme.clipped, channels, decoder
        step = 2 * scheme.bound + 1
        self._escape_width = ((scheme.top + 3 * scheme.bound) // step).bit_length()
        self._predictor = Predictor(shape, channels, scheme.top, step)
        self._tables, self._classes, self._offsets = coding.tables, coding.classes, coding.offsets
        self._middles = coding.middles
        if decoder is None:
            self._lookup = coding.lookup
        self._networks = coding.networks[int(scheme.bound > 0)]
        self._lanes = np.zeros((10, shape[1] + BLOCK), np.int32)
        lanes = cython.declare(cython.pointer[int32_t][10])
        for index in range(10):
            lanes[index] = cython.address(self._lanes[index, 0])
        self._contexts = Contexts(lanes[0], lanes[1], lanes[2], lanes[3])
        self._values, self._chosen, self._symbols = lanes[4], lanes[5], lanes[6]
        self._pending, self._widths, self._raw = lanes[7], lanes[8], lanes[9]

    def code(
        self,
        number: int,
        plane: uint16_t[:, ::1],
        hidden: cython.const[uint8_t][:, :] | None,
        weights: np.ndarray,
        intervals: uint32_t[::1] | None = None,
        record: cython.float[:, ::1] | None = None,
    ) -> int:
        """Code the tile's next plane, which ends up as the decoder has it.

        An encoder gives room for two `intervals` a pixel, and is told how many were used. A trainer
        gives a `record` instead, with a row a pixel for `_write_record`, and is told the same.
        """
        references = taps.references(number, self._channels)
        self._predictor.start_plane(number, references, weights)
        self._network = self._networks[int(bool(references))]
        self._record, self._recorded = record, 0
        start: cython.pointer[uint32_t] = cython.NULL
        if intervals is not None:
            start = cython.address(intervals[0])
        self._out = start
        marks: cython.pointer[cython.const[uint8_t]] = cython.NULL
        pitch: cython.Py_ssize_t = 0
        if hidden is not None:
            marks, pitch = cython.address(hidden[0, 0]), hidden.strides[0]
        with cython.nogil:
            self._walk(cython.address(plane[0, 0]), plane.shape[0], plane.shape[1], marks, pitch)
        return self._out - start + self._recorded

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _walk(
        self,
        plane: cython.pointer[uint16_t],
        rows: cython.Py_ssize_t,
        columns: cython.Py_ssize_t,
        hidden: cython.pointer[cython.const[uint8_t]],
        pitch: cython.Py_ssize_t,
    ) -> cython.void:
        features = cython.declare(cython.float[BLOCK_FEATURES])
        values, chosen = self._values, self._chosen
        diagonal: cython.Py_ssize_t
        block: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for diagonal in range(self._predictor.diagonals):
            first: cython.Py_ssize_t = max(diagonal - columns + 2 >> 1, 0)
            stop: cython.Py_ssize_t = min(diagonal // 2 + 1, rows)
            while hidden and first < stop and hidden[diagonal + first * (pitch - 2)]:
                first += 1
            while hidden and first < stop and hidden[diagonal + (stop - 1) * (pitch - 2)]:
                stop -= 1
            count: cython.Py_ssize_t = max(stop - first, 0)
            pixels = plane + diagonal + first * (columns - 2)
            if self._decoder is None:
                for j in range(count):
                    values[j] = pixels[j * (columns - 2)]
            self._predictor.begin(diagonal, first, count)
            for block in range((count + BLOCK - 1) // BLOCK):
                j = block * BLOCK
                self._predictor.predict(j, features)
                take_logs(features)
                choose(
                    features,
                    cython.address(self._predictor.predictions[j]),
                    cython.address(self._network[0]),
                    self._network.shape[0] // (FEATURES + 3),
                    2 * self._bound + 1,
                    self._contexts,
                    j,
                )
                if self._record is not None:
                    self._record_features(features, j, min(count - j, BLOCK))
            self._choose_tables(count)
            if hidden:
                for j in range(count):
                    if hidden[diagonal + (first + j) * (pitch - 2)]:
                        chosen[j] = self._contexts.shifts[j] = 0
                        self._contexts.cells[j] = -1
            if self._record is not None:
                self._record_outcomes(count)
            if self._decoder is not None:
                self._read(count)
                if self._decoder.overran():
                    return
            else:
                self._quantize(count)
                if self._out:
                    self._write(count)
            self._restore(count)
            for j in range(count):
                pixels[j * (columns - 2)] = values[j]
            self._predictor.learn(values)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _choose_tables(self, count: cython.Py_ssize_t) -> cython.void:
        cells, chosen = self._contexts.cells, self._chosen
        classes = cython.address(self._classes[0])
        far: int32_t = FAR if self._clipped else 0
        j: cython.Py_ssize_t
        for j in range(count):
            chosen[j] = classes[cells[j] | far]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _quantize(self, count: cython.Py_ssize_t) -> cython.void:
        """Replace each value by the number of its nearest lattice point."""
        values, origins = self._values, self._contexts.origins
        bound: int32_t = self._bound
        step: cython.float = 2 * bound + 1
        j: cython.Py_ssize_t
        if bound:
            for j in range(count):
                values[j] = cython.cast(
                    int32_t, cython.cast(cython.float, values[j] - origins[j] + bound) / step
                )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _restore(self, count: cython.Py_ssize_t) -> cython.void:
        """Replace the numbers of lattice points by their values."""
        values, origins, cells = self._values, self._contexts.origins, self._contexts.cells
        step: int32_t = 2 * self._bound + 1
        top: int32_t = self._top
        fill: int32_t = self._fill
        j: cython.Py_ssize_t
        for j in range(count):
            value: int32_t = min(max(origins[j] + step * values[j], 0), top)
            values[j] = fill if cells[j] < 0 else value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _write(self, count: cython.Py_ssize_t) -> cython.void:
        values, chosen, out = self._values, self._chosen, self._out
        shifts, centres = self._contexts.shifts, self._contexts.centres
        symbols, extras = self._symbols, cython.cast(cython.pointer[uint32_t], self._raw)
        lookup = cython.address(self._lookup[0, 0])
        pending: cython.Py_ssize_t = 0
        j: cython.Py_ssize_t
        for j in range(count):
            bucket: int32_t = values[j] + (1 << shifts[j]) - 1 >> shifts[j]
            symbols[j] = 257 * chosen[j] + 128 + min(max(bucket - centres[j], -128), 127)
        for j in range(count):
            interval: uint32_t = lookup[symbols[j]]
            width: int32_t = shifts[j] if values[j] else 0
            raw: uint32_t = values[j] - 1
            if interval == 0:
                interval, width, raw = lookup[257 * chosen[j] + 256], self._escape_width, values[j]
            elif values[j] == 0:
                interval = (interval >> 16) + (interval & 0xFFFF)
            out[j] = interval
            extras[pending] = raw << 16 - width << 16 | 0xFFFF >> width
            pending += width > 0
        memcpy(out + count, extras, 4 * pending)
        self._out += count + pending

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read(self, count: cython.Py_ssize_t) -> cython.void:
        values, symbols = self._values, self._symbols
        shifts, centres = self._contexts.shifts, self._contexts.centres
        lanes, widths, raw = self._pending, self._widths, self._raw
        offsets = cython.address(self._offsets[0])
        middles, chosen, floors = cython.address(self._middles[0]), self._chosen, self._raw
        pending: cython.Py_ssize_t = 0
        j: cython.Py_ssize_t
        for j in range(count):
            floors[j] = middles[chosen[j]] - centres[j]
        self._decoder.floored_symbols(self._tables, chosen, floors, symbols, count)
        for j in range(count):
            offset: int32_t = offsets[symbols[j]]
            bucket: int32_t = centres[j] + offset
            width: int32_t = shifts[j] if bucket > 0 else 0
            values[j] = (bucket - 1 << width) + 1
            if offset == ESCAPE:
                values[j], width = 0, self._escape_width
            lanes[pending], widths[pending] = j, width
            pending += width > 0
        self._decoder.bits(widths, raw, pending)
        for j in range(pending):
            values[lanes[j]] += raw[j]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _record_features(
        self,
        features: cython.pointer[cython.float],
        lane: cython.Py_ssize_t,
        count: cython.Py_ssize_t,
    ) -> cython.void:
        index: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(count):
            for index in range(FEATURES):
                self._record[self._recorded + lane + j, 6 + index] = features[index * BLOCK + j]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _record_outcomes(self, count: cython.Py_ssize_t) -> cython.void:
        """Before its features, each pixel's cell, shift, centre, origin, value and prediction."""
        index: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(count):
            for index in range(5):
                self._record[self._recorded + j, index] = self._lanes[index, j]
            self._record[self._recorded + j, 5] = self._predictor.predictions[j]
        self._recorded += count
