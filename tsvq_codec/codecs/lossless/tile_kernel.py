# mypy: ignore-errors
"""Walks a tile's planes, diagonal by diagonal, for the encoder, the decoder and the trainer."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.arithmetic import prefetch, round_down, round_up
from cython.cimports.tsvq_codec.codecs.lossless.context_kernel import choose
from cython.cimports.tsvq_codec.codecs.lossless.layout import (
    HIDDEN_CELL,
    MAX_ROWS,
    SLAB,
    SLAB_PAIRS,
    Lanes,
)
from cython.cimports.tsvq_codec.codecs.lossless.network_kernel import run_deep, run_shallow
from cython.cimports.tsvq_codec.codecs.lossless.predictor_kernel import Predictor
from cython.cimports.tsvq_codec.codecs.lossless.symbol_kernel import Symbols
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder

from tsvq_codec.codecs.lossless import taps
from tsvq_codec.entropy import rans_kernel

Index = cython.typedef(cython.Py_ssize_t)

MAX_TILE_ROWS = MAX_ROWS
RECORD_FIELDS = "cell", "shift", "centre", "origin", "point", "prediction", "unit"


def _as_floats(weights: np.ndarray) -> np.ndarray:
    """For the predictor, which takes them four at a time."""
    floats = np.zeros(round_up(len(weights), 4), np.float32)
    floats[: len(weights)] = weights / taps.WEIGHT_UNIT
    return floats


@cython.final
@cython.cclass
class TileCoder:
    """Encodes or decodes the indices of one tile, once. Shown pixels end up as decoded."""

    _predictor: Predictor
    _symbols: Symbols
    _planes: uint16_t[:, :, :]  # each row is contiguous
    _masks: cython.const[uint8_t][:, :, :]
    _channels: cython.int
    _weight_sets: list
    _step: int32_t
    _top: int32_t
    _fill: int32_t
    _stages: object
    _networks: cython.const[int16_t][:, ::1]
    _features: Index
    _first_units: Index  # of a deep network; 0 for a shallow one
    _second_units: Index
    # Of the current plane:
    _plane: uint16_t[:, :]
    _hidden: cython.const[uint8_t][:, :]
    _hidden_counts: uint16_t[::1]  # of each diagonal
    _network: cython.pointer[cython.const[int16_t]]
    # Where its symbols come from or go to:
    _decoder: Decoder
    _intervals: uint32_t[::1]
    _widths: uint8_t[::1]  # of the bits attached to each interval
    _record: cython.float[:, ::1]
    _written: Index  # intervals, or rows of the record

    def __init__(
        self,
        planes: np.ndarray,
        hidden: np.ndarray | None,
        channels: int,
        weight_sets: list,
        scheme: object,
        coding: object,
    ) -> None:
        self._planes, self._masks = planes, None if hidden is None else hidden.view(np.uint8)
        self._channels, self._weight_sets = channels, [_as_floats(each) for each in weight_sets]
        self._step, self._top, self._fill = scheme.step, scheme.top, scheme.fill
        self._stages, self._networks = coding.stages, coding.networks[int(scheme.bound > 0)]
        self._features = coding.stages.feature_count
        if coding.stages.deep_network:
            self._first_units, self._second_units = coding.units
        self._predictor = Predictor(planes.shape, channels, scheme.top, scheme.step, coding.stages)
        self._symbols = Symbols(scheme, coding)
        diagonals = planes.shape[2] + 2 * planes.shape[1] - 2 + self._predictor.sheets.after
        self._hidden_counts = np.empty(diagonals, np.uint16)
        self._hidden, self._record = None, None

    def encode(self) -> bytes:
        """The tile's rANS stream; no bytes if all its pixels are hidden."""
        # Only the part of this room that is used takes memory.
        room: Index = 2 * self._planes.shape[0] * self._planes.shape[1] * self._planes.shape[2] + 32
        self._intervals, self._widths = np.empty(room, np.uint32), np.empty(room, np.uint8)
        for number in range(self._planes.shape[0]):
            self._code_plane(number)
        if self._written == 0:
            return b""
        widths = self._widths.base if self._stages.attached_bits else None
        return rans_kernel.encode(self._intervals.base[: self._written], widths)

    def decode(self, stream: object) -> None:
        """Fill in the planes; FormatError if the stream is not valid."""
        self._decoder = Decoder(stream)
        for number in range(self._planes.shape[0]):
            self._code_plane(number)
        self._decoder.finish()

    def record(self, number: int) -> np.ndarray:
        """For a trainer, which asks for the planes in order: what is seen at each shown pixel.

        A row has the `RECORD_FIELDS`, and then the features.
        """
        pixels: Index = self._planes.shape[1] * self._planes.shape[2]
        rows = np.empty((pixels, len(RECORD_FIELDS) + self._features), np.float32)
        self._record, self._written = rows, 0
        self._code_plane(number)
        return rows[: self._written]

    @cython.cfunc
    @cython.exceptval(check=True)
    def _code_plane(self, number: Index) -> cython.void:
        references = taps.references(number, self._channels)
        weights = self._weight_sets[taps.weight_set(number, self._channels)]
        self._predictor.start_plane(number, references, weights)
        self._network = cython.address(self._networks[1 if references else 0, 0])
        self._plane = self._planes[number]
        if self._masks is not None:
            self._hidden = self._masks[number]
        lanes = self._predictor.lanes
        last: Index = self._hidden_counts.shape[0] - 1
        diagonal: Index
        with cython.nogil:
            self._hidden_counts[:] = 0
            if self._hidden is not None:
                self._count_hidden()
            for diagonal in range(last + 1):
                if self._decoder is None and diagonal % SLAB == 0:
                    _move_slab(lanes, self._plane, diagonal, True)
                self._code_diagonal(diagonal)
                if self._changes_pixels() and (diagonal % SLAB == SLAB - 1 or diagonal == last):
                    _move_slab(lanes, self._plane, round_down(diagonal, SLAB), False)
                if self._decoder is not None and self._decoder.overran():
                    break

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _changes_pixels(self) -> cython.bint:
        return self._decoder is not None or self._step > 1

    @cython.cfunc
    @cython.nogil
    def _count_hidden(self) -> cython.void:
        y: Index
        x: Index
        for y in range(self._plane.shape[0]):
            counts = cython.address(self._hidden_counts[2 * y])
            marks = cython.address(self._hidden[y, 0])
            for x in range(self._plane.shape[1]):  # vectorised
                counts[x] += marks[x]

    @cython.cfunc
    @cython.nogil
    def _code_diagonal(self, diagonal: Index) -> cython.void:
        lanes = self._predictor.lanes
        bottom: Index = self._plane.shape[0] - 1
        columns: Index = self._plane.shape[1]
        first: Index = max(bottom - (diagonal >> 1), 0)
        stop: Index = bottom + 1 - max((diagonal - columns + 2) >> 1, 0)
        hidden: Index = self._hidden_counts[diagonal]
        if stop - first <= hidden:
            self._predictor.begin(diagonal, 0, 0)
            self._predictor.learn()
            return
        marks: cython.pointer[cython.const[uint8_t]] = cython.NULL
        mark_stride: Index = 0
        if hidden:
            marks = cython.address(self._hidden[bottom, 0]) + diagonal - 2 * bottom
            mark_stride = 2 - self._hidden.strides[0]  # the next lane is a row up, two columns on
            while marks[first * mark_stride]:
                first, hidden = first + 1, hidden - 1
            while marks[(stop - 1) * mark_stride]:
                stop, hidden = stop - 1, hidden - 1

        self._predictor.begin(diagonal, first, stop)
        self._predictor.predict()
        network = self._network
        if self._first_units:
            run_deep(lanes, network, self._first_units, self._second_units, self._step, self._top)
            choose(lanes, lanes.means, self._step)
        else:
            run_shallow(lanes, network, self._networks.shape[1], self._features)
            choose(lanes, lanes.predictions, self._step)
        j: Index
        if self._decoder is None:
            _take_values(lanes, diagonal)
            if self._step > 1:
                self._symbols.quantize(lanes)
        if hidden:
            for j in range(first, stop):
                if marks[j * mark_stride]:  # its cell's table has one symbol, for point 0
                    lanes.cells[j], lanes.origins[j] = HIDDEN_CELL, self._fill
                    lanes.shifts[j] = lanes.centres[j] = lanes.values[j] = 0
        if self._decoder is not None:
            self._symbols.read(lanes, self._decoder)
        elif self._record is None:
            out = cython.address(self._intervals[self._written])
            out_widths = cython.address(self._widths[self._written])
            self._written += self._symbols.write(lanes, out, out_widths)
        else:
            self._write_record(lanes)
        if hidden or self._changes_pixels():
            self._symbols.restore(lanes)
            _put_values(lanes, diagonal)
        self._predictor.learn()

    @cython.cfunc
    @cython.nogil
    def _write_record(self, lanes: cython.pointer[Lanes]) -> cython.void:
        index: Index
        j: Index
        for j in range(lanes.first, lanes.stop):
            row = cython.address(self._record[self._written, 0])
            row[0], row[1], row[2] = lanes.cells[j], lanes.shifts[j], lanes.centres[j]
            row[3], row[4], row[5] = lanes.origins[j], lanes.values[j], lanes.predictions[j]
            row[6] = lanes.units[j]
            for index in range(self._features):
                row[7 + index] = lanes.features[index][j - lanes.start] / 1024.0
            self._written += lanes.cells[j] != HIDDEN_CELL


@cython.cfunc
@cython.inline
@cython.nogil
def _move_slab(
    lanes: cython.pointer[Lanes], plane: uint16_t[:, :], diagonal: Index, loading: cython.bint
) -> cython.void:
    """Load or store the *slab* of eight diagonals that begins with this one.

    Each pixel of a diagonal lies in another cache line, so a row's eight are moved at once. The
    slab keeps them in pairs, the earlier in the low half. Hidden pixels may be given any value.
    """
    bottom: Index = plane.shape[0] - 1
    columns: Index = plane.shape[1]
    top_row: Index = max((diagonal - columns + 2) >> 1, 0)
    y: Index
    k: Index
    for y in range(top_row, min((diagonal + SLAB - 1) >> 1, bottom) + 1):
        x: Index = diagonal - 2 * y
        pixels = cython.address(plane[y, 0]) + x
        if cython.likely(0 <= x <= columns - SLAB):
            prefetch(pixels + 4 * SLAB)
            for k in range(SLAB_PAIRS):
                _copy(lanes.slab[k] + bottom - y, pixels + 2 * k, 4, loading)
        else:
            for k in range(max(-x, 0), min(columns - x, SLAB)):
                pair = cython.cast(cython.pointer[uint16_t], lanes.slab[k >> 1] + bottom - y)
                _copy(pair + (k & 1), pixels + k, 2, loading)


@cython.cfunc
@cython.inline
@cython.nogil
def _copy(
    in_slab: cython.p_void, in_plane: cython.p_void, size: Index, loading: cython.bint
) -> cython.void:
    memcpy(in_slab if loading else in_plane, in_plane if loading else in_slab, size)


@cython.cfunc
@cython.inline
@cython.nogil
def _take_values(lanes: cython.pointer[Lanes], diagonal: Index) -> cython.void:
    pair: Index = diagonal % SLAB // 2
    shift: uint32_t = 16 * (diagonal & 1)
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
        lanes.values[j] = (lanes.slab[pair][j] >> shift) & 0xFFFF


@cython.cfunc
@cython.inline
@cython.nogil
def _put_values(lanes: cython.pointer[Lanes], diagonal: Index) -> cython.void:
    pair: Index = diagonal % SLAB // 2
    shift: uint32_t = 16 * (diagonal & 1)
    other_half: uint32_t = 0xFFFF << (16 - shift)
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
        lanes.slab[pair][j] = (lanes.slab[pair][j] & other_half) | (lanes.values[j] << shift)
