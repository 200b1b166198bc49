# mypy: ignore-errors
"""Walks a tile's planes, diagonal by diagonal, for the encoder, the decoder and the trainer."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint16_t, uint32_t
from cython.cimports.tsvq_codec.codecs.exact.context_kernel import choose
from cython.cimports.tsvq_codec.codecs.exact.layout import FEATURES, HIDDEN_CELL, MAX_ROWS, Lanes
from cython.cimports.tsvq_codec.codecs.exact.predictor_kernel import Predictor
from cython.cimports.tsvq_codec.codecs.exact.symbol_kernel import Symbols
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder

from tsvq_codec.codecs.exact import predictor_kernel, taps

Index = cython.typedef(cython.Py_ssize_t)

MAX_TILE_ROWS = MAX_ROWS


@cython.final
@cython.cclass
class TileCoder:
    """Reads indices from a rANS decoder or, without one, lists their intervals."""

    _predictor: Predictor
    _symbols: Symbols
    _decoder: Decoder
    _networks: object
    _network: cython.const[int16_t][::1]
    _plane: uint16_t[:, ::1]
    _hidden: cython.const[uint8_t][:, :]
    _hidden_counts: uint16_t[::1]  # of each diagonal
    _out: cython.pointer[uint32_t]
    _record: cython.float[:, ::1]
    _recorded: Index
    _channels: cython.int
    _step: int32_t
    _fill: int32_t

    def __init__(
        self, shape: tuple, channels: int, scheme: object, coding: object, decoder: Decoder | None
    ) -> None:
        self._step, self._fill = scheme.step, scheme.fill
        self._channels, self._decoder = channels, decoder
        self._predictor = Predictor(shape, channels, scheme.top, scheme.step)
        self._symbols = Symbols(scheme, coding)
        self._networks = coding.networks[int(scheme.bound > 0)]
        diagonals = shape[2] + 2 * shape[1] - 2 + predictor_kernel.AFTER
        self._hidden_counts = np.empty(diagonals, np.uint16)

    def code(
        self,
        number: int,
        plane: uint16_t[:, ::1],
        hidden: cython.const[uint8_t][:, :] | None,
        weights: np.ndarray,
        intervals: uint32_t[::1] | None = None,
        record: cython.float[:, ::1] | None = None,
    ) -> int:
        """Code the tile's next plane, whose shown pixels end up as the decoder has them.

        An encoder gives room for two `intervals` a pixel, and is told how many were used. A trainer
        gives a `record` instead, with a row a pixel for `_write_record`, and is told the same.
        """
        references = taps.references(number, self._channels)
        self._predictor.start_plane(number, references, weights)
        self._network = self._networks[int(bool(references))]
        self._plane, self._hidden, self._record, self._recorded = plane, hidden, record, 0
        start: cython.pointer[uint32_t] = cython.NULL
        if intervals is not None:
            start = cython.address(intervals[0])
        self._out = start
        diagonal: Index
        with cython.nogil:
            self._count_hidden()
            for diagonal in range(self._hidden_counts.shape[0]):
                self._code_diagonal(diagonal)
                if self._decoder is not None and self._decoder.overran():
                    break
        return self._out - start + self._recorded

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_hidden(self) -> cython.void:
        self._hidden_counts[:] = 0
        y: Index
        x: Index
        for y in range(self._plane.shape[0] if self._hidden is not None else 0):
            counts = cython.address(self._hidden_counts[2 * y])
            marks = cython.address(self._hidden[y, 0])
            for x in range(self._plane.shape[1]):
                counts[x] += marks[x]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _code_diagonal(self, diagonal: Index) -> cython.void:
        lanes = self._predictor.lanes
        bottom: Index = self._plane.shape[0] - 1
        columns: Index = self._plane.shape[1]
        first: Index = max(bottom - (diagonal >> 1), 0)
        stop: Index = bottom + 1 - max(diagonal - columns + 2 >> 1, 0)
        hidden: Index = self._hidden_counts[diagonal]
        if stop - first <= hidden:
            self._predictor.begin(diagonal, 0, 0)
            self._predictor.learn()
            return
        # A lane further is a row up and two columns right.
        pixels = cython.address(self._plane[bottom, 0]) + diagonal - 2 * bottom
        stride: Index = 2 - columns
        marks: cython.pointer[cython.const[uint8_t]] = cython.NULL
        mark_stride: Index = 0
        if hidden:
            marks = cython.address(self._hidden[bottom, 0]) + diagonal - 2 * bottom
            mark_stride = 2 - self._hidden.strides[0]
            while marks[first * mark_stride]:
                first, hidden = first + 1, hidden - 1
            while marks[(stop - 1) * mark_stride]:
                stop, hidden = stop - 1, hidden - 1

        self._predictor.begin(diagonal, first, stop)
        self._predictor.predict()
        units: Index = self._network.shape[0] // (FEATURES + 3)
        choose(lanes, cython.address(self._network[0]), units, self._step)
        j: Index
        if self._decoder is None:
            for j in range(first, stop):
                lanes.values[j] = pixels[j * stride]
            self._symbols.quantize(lanes)
        for j in range(first, stop if hidden else 0):
            if marks[j * mark_stride]:  # its cell's table has one symbol, for point 0
                lanes.cells[j], lanes.origins[j] = HIDDEN_CELL, self._fill
                lanes.shifts[j] = lanes.centres[j] = lanes.values[j] = 0
        if self._decoder is not None:
            self._symbols.read(lanes, self._decoder)
        elif self._out:
            self._out = self._symbols.write(lanes, self._out)
        else:
            self._write_record(lanes)
        self._symbols.restore(lanes)
        if self._decoder is not None or self._step > 1:
            for j in range(first, stop):
                pixels[j * stride] = lanes.values[j]
        self._predictor.learn()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _write_record(self, lanes: cython.pointer[Lanes]) -> cython.void:
        """Each shown pixel's cell, shift, centre, origin, point and prediction, then features."""
        index: Index
        j: Index
        for j in range(lanes.first, lanes.stop):
            row = cython.address(self._record[self._recorded, 0])
            row[0], row[1], row[2] = lanes.cells[j], lanes.shifts[j], lanes.centres[j]
            row[3], row[4], row[5] = lanes.origins[j], lanes.values[j], lanes.predictions[j]
            for index in range(FEATURES):
                row[6 + index] = lanes.features[index][j] / 1024.0
            self._recorded += lanes.cells[j] != HIDDEN_CELL
