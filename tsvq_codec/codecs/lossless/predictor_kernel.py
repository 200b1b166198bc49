# mypy: ignore-errors
"""Predicts a diagonal of pixels at once, by each stage that is switched on.

Fixed Wiener weights come first. The local fit then predicts their *error*, and the adaptive filter
corrects the sum of both. The *residual* is what remains after all three.
"""

import cython
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.arithmetic import round_down, round_up
from cython.cimports.tsvq_codec.codecs.lossless.detail_kernel import describe_details
from cython.cimports.tsvq_codec.codecs.lossless.filter_kernel import adapt, describe, update, weigh
from cython.cimports.tsvq_codec.codecs.lossless.layout import MAX_TAPS, RINGS, Lanes
from cython.cimports.tsvq_codec.codecs.lossless.local_fit_kernel import LocalFit
from cython.cimports.tsvq_codec.codecs.lossless.sheets_kernel import Sheets

from tsvq_codec.codecs.lossless import taps
from tsvq_codec.vectors.rows_kernel import aligned

Index = cython.typedef(cython.Py_ssize_t)

FIRST_SIZE = cython.declare(cython.float, 16)  # stands for residuals before there are any


@cython.final
@cython.cclass
class Predictor:
    """For the planes of one tile, in order, whose pixels run from 0 to `top`."""

    def __init__(self, shape: tuple, channels: int, top: int, step: int, stages: object) -> None:
        self._top, self._step, self._stages = top, step, stages
        self._inverse_step = 1 / self._step
        self._adaptive_filter, self._deep_network = stages.adaptive_filter, stages.deep_network
        self._local_fit = LocalFit(shape) if stages.local_fit else None
        self._pixel_sheets = min(shape[0], max(channels, 2) + 1)
        self._residual_sheets = min(shape[0], 2)  # and as many for errors
        others = self._residual_sheets * (stages.adaptive_filter + stages.local_fit)
        self.sheets = Sheets(shape, self._pixel_sheets + others, stages)
        self._memory = aligned((cython.sizeof(Lanes) // 4,), zeroed=True)
        view: cython.float[::1] = self._memory
        self.lanes = cython.cast(cython.pointer[Lanes], cython.address(view[0]))
        self._ring_rates = taps.RING_RATES

    def start_plane(
        self, plane: Index, references: list, weights: cython.const[cython.float][::1]
    ) -> cython.void:
        """`weights` are a multiple of four, and no more than the references' taps."""
        sheets, has_reference = self.sheets, bool(references)
        sources = cython.declare(cython.p_float[3])
        index: Index
        for index in range(3):  # a missing source is never read
            source = references[index - 1] if 0 < index <= len(references) else plane
            sources[index] = sheets.sheet(source % self._pixel_sheets)
        self._pixels, self._weights = sources[0], weights
        sheets.aim(
            cython.address(self._wiener_taps), self._stages.wiener_taps[len(references)], sources
        )
        if self._deep_network:
            sheets.aim(cython.address(self._detail_pixel_taps), taps.DETAIL_PIXEL_TAPS, sources)

        if self._adaptive_filter:
            sources[0] = self._residuals = sheets.sheet(self._pixel_sheets + plane % 2)
            sources[1] = sheets.sheet(self._pixel_sheets + max(plane - 1, 0) % 2)
            sheets.aim(cython.address(self._adaptive_taps), taps.ADAPTIVE_TAPS, sources)
            self._adaptive_taps.count = 4 * taps.RING_COUNTS[has_reference]
            self._left_taps = self._adaptive_taps
            for index in range(self._left_taps.count):
                self._left_taps.diagonals[index] -= 1
        if self._deep_network:
            sheets.aim(
                cython.address(self._detail_residual_taps), taps.DETAIL_RESIDUAL_TAPS, sources
            )

        if self._local_fit is not None:
            index = self._pixel_sheets + self._residual_sheets
            sources[0] = self._errors = sheets.sheet(index + plane % 2)
            sources[1] = sheets.sheet(index + max(plane - 1, 0) % 2)
            sheets.aim(cython.address(self._local_taps), taps.LOCAL_TAPS[has_reference], sources)
            self._local_fit.start_plane(plane)

        self._last_pixel, self._last_residual, self._last_error = 0, FIRST_SIZE, 0
        self._known_first, self._known_stop = 0, 1
        # Weights start off zero, so that they never decay into slow, subnormal numbers.
        for index in range(4 * RINGS):
            self.lanes.weights[index][0] = 1.0 / 65536
        self.lanes.trust[0] = 1
        self.lanes.quick[0] = self.lanes.slow[0] = FIRST_SIZE
        for index in range(-sheets.before, 0):
            self.begin(index, 0, 0)
            self.learn()

    def begin(self, diagonal: Index, first: Index, stop: Index) -> cython.void:
        """Move to the next diagonal, whose span is the lanes from `first` up to `stop`."""
        lanes = self.lanes
        self.sheets.move_to(diagonal)
        self._diagonal, lanes.first, lanes.stop = diagonal, first, stop
        lanes.start = round_down(first, 8)
        lanes.blocks = round_up(stop - lanes.start, 16) // 16
        lane: Index
        if first < stop:
            for lane in range(first, min(stop + 1, self._known_first)):
                self._inherit(lane, self._known_first)
            for lane in range(max(first, self._known_stop), stop + 1):
                self._inherit(lane, self._known_stop - 1)

    def _inherit(self, lane: Index, source: Index) -> cython.void:
        """Give a lane that the last span did not have the state of that span's nearer end."""
        lanes = self.lanes
        lanes.quick[lane], lanes.slow[lane] = lanes.quick[source], lanes.slow[source]
        index: Index
        if self._adaptive_filter:
            for index in range(4 * RINGS):
                lanes.weights[index][lane] = lanes.weights[index][source]
            lanes.trust[lane], lanes.gains[lane] = lanes.trust[source], 0

    def predict(self) -> cython.void:
        """Set the lanes' predictions and features."""
        lanes = self.lanes
        pixels = cython.declare(cython.p_float[MAX_TAPS])
        others = cython.declare(cython.p_float[MAX_TAPS])
        left = cython.declare(cython.p_float[MAX_TAPS])
        self.sheets.locate(cython.address(self._wiener_taps), lanes.start, pixels)
        weights = cython.address(self._weights[0])
        weigh(
            lanes.predictions + lanes.start, pixels, weights, self._weights.shape[0], lanes.blocks
        )
        if self._local_fit is not None:
            self.sheets.locate(cython.address(self._local_taps), lanes.start, others)
            self._local_fit.predict(lanes, others, self._step, self._top)
        if self._adaptive_filter:
            self.sheets.locate(cython.address(self._adaptive_taps), lanes.start, others)
            self.sheets.locate(cython.address(self._left_taps), lanes.start, left)
            rates = cython.address(self._ring_rates[0])
            adapt(lanes, others, left, rates, self._adaptive_taps.count // 4)
        describe(lanes, pixels, self._step, self._top, self._adaptive_filter)
        if self._deep_network:
            self.sheets.locate(cython.address(self._detail_pixel_taps), lanes.start, pixels)
            self.sheets.locate(cython.address(self._detail_residual_taps), lanes.start, others)
            has_reference: cython.bint = self._adaptive_taps.count == 4 * RINGS
            describe_details(lanes, pixels, others, self._step, has_reference)

    def learn(self) -> cython.void:
        """Take the lanes' decoded values."""
        lanes = self.lanes
        runs = cython.declare(cython.p_float[MAX_TAPS])
        if lanes.first == lanes.stop:
            memset(lanes.gains + self._known_first, 0, 4 * (self._known_stop - self._known_first))
        else:
            residuals = self.sheets.run(self._residuals) if self._adaptive_filter else cython.NULL
            update(self.sheets.run(self._pixels), residuals, lanes, self._inverse_step)
            self._known_first, self._known_stop = lanes.first, lanes.stop
            if self._local_fit is not None:
                self.sheets.locate(cython.address(self._local_taps), lanes.start, runs)
                errors = self.sheets.run(self._errors)
                self._local_fit.observe(lanes, runs, errors, self._inverse_step, self._diagonal)

        self._last_pixel = self.sheets.fill_margins(self._pixels, lanes, self._last_pixel)
        if self._adaptive_filter:
            last: cython.float = self._last_residual
            self._last_residual = self.sheets.fill_margins(self._residuals, lanes, last)
        if self._local_fit is not None:
            self._last_error = self.sheets.fill_margins(self._errors, lanes, self._last_error)
            self._local_fit.end_diagonal(self._diagonal)
