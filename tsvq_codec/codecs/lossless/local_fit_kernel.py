# mypy: ignore-errors
# ruff: noqa: F821  (this module's .pxd file defines those names)
"""Predicts the Wiener predictor's error by least squares over the decoded pixels nearby.

Four diagonals form a *strip*, which is cut into *cells* of four lanes. After each strip, a cell's
products of taps are added to running sums that fade with distance, and Gauss-Seidel sweeps move
the weights for the next cell towards the solution. Vector loops run across cells, in *bands* of
eight. Every operation and its order is part of the file format.
"""

import cython
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.lossless.layout import HIDDEN_CELL, PITCH, Lanes, OwnFloats

from tsvq_codec.vectors.rows_kernel import aligned

Index = cython.typedef(cython.Py_ssize_t)
Inputs = cython.typedef(cython.pointer[cython.p_float])

# A tap's ridge counts like so many pixels that call for a weight of zero. Far taps have more.
RIDGES = cython.declare(
    cython.float[19], [12, 12, 16, 16, 24, 24, 32, 32, 32, 32, 40, 40, 48, 48, 24, 48, 48, 48, 48]
)


@cython.final
@cython.cclass
class LocalFit:
    """For the planes of one tile, in order."""

    def __init__(self, shape: tuple) -> None:
        planes, rows, columns = shape
        # The first plane has taps of its own, so the third is the first that can use a history.
        pairs = (columns + 2 * rows) // PAIR_DIAGONALS + PAIRS_AHEAD + 2 if planes > 2 else 0
        self._history_pitch = (-(-rows // BAND_LANES) + 1) * BAND_CELLS
        size = (
            (TERMS * STRIP_DIAGONALS + TAPS) * PITCH
            + (TAPS + 2 * PRODUCTS) * CELL_PITCH
            + pairs * PRODUCTS * self._history_pitch
        )
        self._memory = aligned((size,), zeroed=True)
        view: cython.float[::1] = self._memory
        self._terms = cython.address(view[0])  # term x diagonal of the strip x lane
        self._lane_weights = self._terms + TERMS * STRIP_DIAGONALS * PITCH  # tap x lane
        self._weights = self._lane_weights + TAPS * PITCH  # tap x cell
        self._sums = self._weights + TAPS * CELL_PITCH  # product x cell
        self._system = self._sums + PRODUCTS * CELL_PITCH  # the same, with the history added
        self._history = self._system + PRODUCTS * CELL_PITCH if pairs else cython.NULL

    def start_plane(self, plane: Index) -> cython.void:
        self._has_history = plane > 0 and self._history != cython.NULL
        self._first_band, self._stop_band = PITCH, 0
        if plane > 0:
            memset(self._terms, 0, 4 * (self._system - self._terms))

    def predict(
        self, lanes: cython.pointer[Lanes], inputs: Inputs, step: cython.float, top: cython.float
    ) -> cython.void:
        """Add the local correction to the lanes' predictions."""
        start: Index = lanes.start
        _weigh(lanes.local + start, self._lane_weights + start, PITCH, inputs, 2 * lanes.blocks)
        j: Index
        for j in range(start, start + 16 * lanes.blocks):  # vectorised
            lanes.fixed[j] = clip(lanes.predictions[j], 0, top)
            lanes.predictions[j] = lanes.fixed[j] + lanes.local[j] * step

    def observe(
        self,
        lanes: cython.pointer[Lanes],
        inputs: Inputs,
        errors: cython.p_float,
        scale: cython.float,
        diagonal: Index,
    ) -> cython.void:
        """Store the decoded span's `errors`, and keep its terms, divided by the local size."""
        start: Index = lanes.start
        count: Index = 16 * lanes.blocks
        factors = cython.declare(cython.float[PITCH])
        own_share: cython.float = 1.0 / 16  # of a pixel's residual in its size: outliers count less
        one: cython.float = 1
        j: Index
        for j in range(start, start + count):  # vectorised
            value: cython.float = lanes.values[j]
            residual: cython.float = (value - lanes.predictions[j]) * scale
            errors[j] = (value - lanes.fixed[j]) * scale
            square: cython.float = lanes.units[j] * lanes.units[j] + own_share * residual * residual
            factor: cython.float = one / sqrtf(square)
            factors[j - start] = 0 if lanes.cells[j] == HIDDEN_CELL else factor
        memset(factors, 0, 4 * (lanes.first - start))
        memset(factors + lanes.stop - start, 0, 4 * (start + count - lanes.stop))
        inputs[TAPS] = errors + start
        terms = self._terms + diagonal % STRIP_DIAGONALS * PITCH + start
        term: Index
        for term in range(TERMS):
            _multiply(terms + term * STRIP_DIAGONALS * PITCH, inputs[term], factors, lanes.blocks)
        self._first_band = min(self._first_band, lanes.first // BAND_LANES)
        self._stop_band = max(self._stop_band, (lanes.stop - 1) // BAND_LANES + 1)

    def end_diagonal(self, diagonal: Index) -> cython.void:
        """After a strip's last diagonal, refit the weights of the bands that its spans reached."""
        first: Index = self._first_band
        bands: Index = self._stop_band - first
        if bands <= 0 or diagonal % STRIP_DIAGONALS != STRIP_DIAGONALS - 1:
            return
        index: Index
        for index in range(first, first + bands):
            self._add_products(index)
        for index in range(TERMS * STRIP_DIAGONALS):
            memset(self._terms + index * PITCH + first * BAND_LANES, 0, 4 * BAND_LANES * bands)
        self._form_system(diagonal // PAIR_DIAGONALS, bands)
        for index in range(SWEEPS * TAPS):
            self._improve(index % TAPS, bands)
        for index in range(TAPS):
            by_lane = self._lane_weights + index * PITCH + first * BAND_LANES
            _spread(by_lane, self._weights + index * CELL_PITCH + first * BAND_CELLS, bands)
        self._first_band, self._stop_band = PITCH, 0

    def _add_products(self, band: Index) -> cython.void:
        """Add each product of two terms, over each cell of the band, to the running sums."""
        by_lane = cython.declare(cython.float[ROW_LANES])
        by_cell = cython.declare(cython.float[ROW_LANES])
        terms = self._terms + band * BAND_LANES
        term: Index
        for term in range(TERMS):
            _products(by_lane, terms + term * STRIP_DIAGONALS * PITCH, terms, term + 1)
            _fold(by_cell, by_lane, term + 1)
            sums = self._sums + _product(term, 0) * CELL_PITCH + band * BAND_CELLS
            _add_cells(sums, by_cell, term + 1)

    def _form_system(self, pair: Index, bands: Index) -> cython.void:
        """Fade the sums on to the next strip, and add the previous plane's sums from around it."""
        first: Index = self._first_band * BAND_CELLS
        size: Index = 4 * BAND_CELLS * bands
        index: Index
        for index in range(PRODUCTS):
            sums = self._sums + index * CELL_PITCH + first
            system = self._system + index * CELL_PITCH + first
            _fade(system, sums, bands)
            if self._has_history:
                history = self._history + (pair * PRODUCTS + index) * self._history_pitch + first
                ahead = history + PAIRS_AHEAD * PRODUCTS * self._history_pitch
                _recall(system, sums, history, ahead, bands)
            else:
                memcpy(sums, system, size)

    def _improve(self, tap: Index, bands: Index) -> cython.void:
        """Give one tap the best weight, with all the others as they are."""
        ridge: cython.float = RIDGES[tap]
        largest: cython.float = 4
        weights = self._weights + self._first_band * BAND_CELLS
        system = self._system + self._first_band * BAND_CELLS
        reached = cython.declare(cython.float[CELL_PITCH])
        row = cython.declare(cython.p_float[TERMS])
        j: Index
        for j in range(TERMS):
            row[j] = system + _product(max(tap, j), min(tap, j)) * CELL_PITCH
        _weigh(reached, weights, CELL_PITCH, row, bands)
        own, wanted, square = weights + tap * CELL_PITCH, row[TAPS], row[tap]
        for j in range(BAND_CELLS * bands):  # vectorised
            change: cython.float = (wanted[j] - reached[j] - ridge * own[j]) / (square[j] + ridge)
            own[j] = clip(own[j] + change, -largest, largest)


@cython.cfunc
@cython.inline
@cython.nogil
def _product(a: Index, b: Index) -> Index:
    """Where the product of term `a` and a term no later than it stands among all."""
    return a * (a + 1) // 2 + b


@cython.cfunc
@cython.inline
@cython.nogil
def _weigh(
    totals: OwnFloats, weights: OwnFloats, pitch: Index, inputs: Inputs, vectors: Index
) -> cython.void:
    """The sum over the taps, in two halves, since all their pointers do not fit in registers."""
    j: Index
    k: Index
    for j in range(8 * vectors):  # vectorised
        total: cython.float = 0
        for k in range(TERMS // 2):
            total += weights[k * pitch + j] * inputs[k][j]
        totals[j] = total
    for j in range(8 * vectors):  # vectorised
        total = totals[j]
        for k in range(TERMS // 2, TAPS):
            total += weights[k * pitch + j] * inputs[k][j]
        totals[j] = total


@cython.cfunc
@cython.inline
@cython.nogil
def _multiply(out: OwnFloats, values: OwnFloats, factors: OwnFloats, blocks: Index) -> cython.void:
    j: Index
    for j in range(16 * blocks):  # vectorised
        out[j] = values[j] * factors[j]


@cython.cfunc
@cython.inline
@cython.nogil
def _products(by_lane: OwnFloats, one: OwnFloats, others: OwnFloats, count: Index) -> cython.void:
    """One term times each of `count` others, summed along each lane of a band."""
    other: Index
    j: Index
    k: Index
    for other in range(count):
        run = others + other * STRIP_DIAGONALS * PITCH
        for j in range(BAND_LANES):  # vectorised
            total: cython.float = one[j] * run[j]
            for k in range(1, STRIP_DIAGONALS):
                total += one[k * PITCH + j] * run[k * PITCH + j]
            by_lane[other * BAND_LANES + j] = total


@cython.cfunc
@cython.inline
@cython.nogil
def _fold(by_cell: OwnFloats, by_lane: OwnFloats, products: Index) -> cython.void:
    least: cython.float = 1.0 / (1 << 20)  # keeps sums from fading into slow, subnormal numbers
    j: Index
    for j in range(products * BAND_CELLS):  # vectorised
        lower: cython.float = by_lane[4 * j] + by_lane[4 * j + 1]
        by_cell[j] = lower + (by_lane[4 * j + 2] + by_lane[4 * j + 3]) + least


@cython.cfunc
@cython.inline
@cython.nogil
def _add_cells(sums: OwnFloats, by_cell: OwnFloats, products: Index) -> cython.void:
    index: Index
    j: Index
    for index in range(products):
        for j in range(BAND_CELLS):
            sums[index * CELL_PITCH + j] += by_cell[index * BAND_CELLS + j]


@cython.cfunc
@cython.inline
@cython.nogil
def _fade(out: OwnFloats, sums: OwnFloats, bands: Index) -> cython.void:
    """Diagonals lean to the right, so the cell above is nearer than the one below."""
    below: cython.float = 1.0 / 32
    own: cython.float = 18.0 / 32
    above: cython.float = 6.0 / 32
    j: Index
    for j in range(BAND_CELLS * bands):  # vectorised
        out[j] = below * sums[j - 1] + own * sums[j] + above * sums[j + 1]


@cython.cfunc
@cython.inline
@cython.nogil
def _recall(
    system: OwnFloats, sums: OwnFloats, history: OwnFloats, ahead: OwnFloats, bands: Index
) -> cython.void:
    """The sums go into the history, and the faded ones in `system` take their place."""
    share: cython.float = 5.0 / 16
    j: Index
    for j in range(BAND_CELLS * bands):  # vectorised
        history[j], sums[j] = sums[j], system[j]
        system[j] += share * (ahead[j] + ahead[j - 1])


@cython.cfunc
@cython.inline
@cython.nogil
def _spread(by_lane: OwnFloats, by_cell: OwnFloats, bands: Index) -> cython.void:
    """Each lane's weight lies on the line between the middles of the two nearest cells."""
    outer: cython.float = 3.0 / 8
    inner: cython.float = 1.0 / 8
    j: Index
    for j in range(BAND_CELLS * bands):  # vectorised
        own: cython.float = by_cell[j]
        down: cython.float = by_cell[j - 1] - own
        up: cython.float = by_cell[j + 1] - own
        by_lane[4 * j], by_lane[4 * j + 1] = own + outer * down, own + inner * down
        by_lane[4 * j + 2], by_lane[4 * j + 3] = own + inner * up, own + outer * up
