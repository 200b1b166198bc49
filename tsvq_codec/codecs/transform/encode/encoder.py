"""Encodes a group with transform vectors, at the step that meets its goal."""

import math
from dataclasses import replace

import numpy as np

from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.rate_search import search_rate
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.codecs.transform.basis import Floats, read_bases
from tsvq_codec.codecs.transform.encode.estimate import Curve
from tsvq_codec.codecs.transform.encode.quantization import STREAM_BYTES, quantize
from tsvq_codec.codecs.transform.encode.transform_choice import (
    Aim,
    Plan,
    plan,
    stripe_count,
    transform_again,
)
from tsvq_codec.codecs.transform.layout import STEP_CODES, BandGrid, CoefficientLayout
from tsvq_codec.codecs.transform.planes import mix, synthesize
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Writer

_LOG2_STEPS = np.arange(STEP_CODES) / 256
_ENOUGH_ERROR = 0.965  # the share of the allowed error at which the search stops: within 0.15 dB
_NEAR_MISS = 0.02  # a steered pass that misses its size by no more than this share is repeated
_STRIP_ROWS = 32
_FEWEST_STRIPS = 12  # a slice with fewer is estimated whole
# Step codes between the finest and the coarsest run, so that plain slices do not get much coarser.
_WIDEST_SPREAD = 80
_CAUTION_CODES = 3  # the search starts this much finer than the estimate, to start within the limit
# A target is met within 3%. Headers may leave a few bytes unused, which count in a small budget.
_ENOUGH_BYTES, _MOST_ENOUGH_BYTES, _UNUSED_HEADER_BYTES = 0.974, 0.992, 12


def encode(
    group_input: GroupInput, model: Model, goal: Goal, paths: str, threads: int
) -> Coded | None:
    if not _fits(group_input, model):
        return None
    if (limit := goal.max_mean_squared_error) is not None:
        hidden = 0 if group_input.background is None else np.count_nonzero(group_input.background)
        error = limit * (group_input.pixels.size - hidden)
        trials = _Trials(
            group_input, model, lambda curve, share: curve.step_for_error(error * share), threads
        )
        return trials.within_error(max(limit, 1e-9))
    if (budget := goal.max_bytes) is None:
        trials = _Trials(
            group_input, model, aim_at_bits(_trained_bits(group_input, model)), threads
        )
        return trials.finish(trials.plan.layout, trials.code_in_place(trials.plan.layout))
    aim = aim_at_bits(8 * budget * math.sqrt(_enough_of(budget)))
    return _Trials(group_input, model, aim, threads).within_bytes(budget)


def size_curve(group_input: GroupInput, model: Model, paths: str) -> list[tuple[float, float]]:
    if not _fits(group_input, model):
        return [(0, group_input.pixels.nbytes)]
    part = _every_fourth_strip(group_input)
    curve = plan(part, model, aim_at_bits(_trained_bits(part, model)), 1).curve
    share = part.pixels.size / group_input.pixels.size
    # However large the step, each stripe has its stream, and each block's mean takes about a bit.
    finest = BandGrid(group_input.canvas.shape, min(model.parsed(read_bases)))
    least = 2 * STREAM_BYTES * stripe_count(finest) + finest.planes * (finest.blocks / 8 + 4)
    return [(error, max(size / share, least)) for error, size in curve.trade_off(part.pixels.size)]


def _every_fourth_strip(group_input: GroupInput) -> GroupInput:
    """A quarter of the rows of large slices, which is enough to compare one group with another."""
    if group_input.pixels.shape[2] < _FEWEST_STRIPS * _STRIP_ROWS:
        return group_input
    rows = np.arange(group_input.pixels.shape[2]) // _STRIP_ROWS % 4 == 1
    pixels, hidden = group_input.pixels.compress(rows, axis=2), group_input.canvas.hidden
    hidden = None if hidden is None else hidden.compress(rows, axis=2)
    return replace(
        group_input,
        pixels=pixels,
        canvas=replace(group_input.canvas, shape=pixels.shape, hidden=hidden),
    )


def aim_at_bits(bits: float) -> Aim:
    def aim(curve: Curve, share: float) -> float:
        return curve.step_for_bits(bits * share)

    return aim


def _enough_of(budget: int) -> float:
    """The share of a budget at which the search stops."""
    return min(_ENOUGH_BYTES + _UNUSED_HEADER_BYTES / budget, _MOST_ENOUGH_BYTES)


def _fits(group_input: GroupInput, model: Model) -> bool:
    return BandGrid(group_input.canvas.shape, max(model.parsed(read_bases))).fits


def _trained_bits(group_input: GroupInput, model: Model) -> float:
    return model.rate * group_input.pixels[:, 0].size


class _Trials:
    """Codes one group at one step after another."""

    def __init__(self, group_input: GroupInput, model: Model, aim: Aim, threads: int) -> None:
        self._group, self._model, self._threads = group_input, model, threads
        self.plan: Plan = plan(group_input, model, aim, threads)
        self._source: Floats | None = self.plan.coefficients
        self._codewords = self.plan.coefficients
        self._coded: CoefficientLayout | None = None  # the layout to which the codewords belong

    def code_in_place(self, layout: CoefficientLayout, target_bytes: float | None = None) -> bytes:
        """Code over the coefficients themselves, which is quicker if no other pass follows."""
        data = self._code(self.plan.coefficients, layout, target_bytes)
        self._source = None
        return data

    def code(self, layout: CoefficientLayout, target_bytes: float | None = None) -> bytes:
        if self._source is None:
            self._source = transform_again(self._group, layout, self._model, self._threads)
        elif self._source is self._codewords:
            self._codewords = layout.grid.allocate()
        return self._code(self._source, layout, target_bytes)

    def _code(self, source: Floats, layout: CoefficientLayout, target_bytes: float | None) -> bytes:
        streams = quantize(
            source, layout, self._model, self._codewords, self._threads, None, target_bytes
        )
        self._coded, writer = layout, Writer()
        layout.write(writer)
        writer.unsigned(*map(len, streams[:-1]))
        return b"".join([writer.data, *streams])

    def finish(self, layout: CoefficientLayout, data: bytes) -> Coded:
        if layout is not self._coded:
            self.code(layout)
        self._coded = None
        mix(self._codewords, layout, self._model, True, self._threads)
        pixels = synthesize(self._codewords, layout, self._group.canvas, self._model, self._threads)
        return Coded(data, pixels, self._group.errors(pixels, self._threads))

    def within_bytes(self, budget: int) -> Coded | None:
        """Adjusting the step while coding usually meets the budget in one pass.

        After a near miss, a second pass allows for it. If that fails too, search with fixed steps.
        """
        first, enough = self.plan.layout, _enough_of(budget)
        target = middle = budget * math.sqrt(enough)
        for code in (self.code_in_place, self.code):
            steered = code(first, target)
            if enough <= len(steered) / budget <= 1:
                return self.finish(first, steered)
            if abs(len(steered) / middle - 1) > _NEAR_MISS:
                break
            target *= middle / len(steered)

        def trial(code: int) -> tuple[float, tuple[CoefficientLayout, bytes]]:
            layout = replace(first, step_codes=(code,) * len(first.step_codes))
            data = self.code(layout)
            return len(data) / budget, (layout, data)

        power = self.plan.curve.powers(first.plane_steps[0])[0]
        found = search_rate(trial, _LOG2_STEPS, first.step_codes[0], power, enough)
        return self.finish(*found.result) if found else None

    def within_error(self, limit: float) -> Coded | None:
        first = self.plan.layout
        power = self.plan.curve.powers(first.plane_steps[0])[1]
        offsets = np.zeros(len(first.runs))

        def trial(code: int) -> tuple[float, Coded]:
            codes = np.clip(code + offsets.round(), 0, STEP_CODES - 1).astype(int)
            layout = replace(first, step_codes=tuple(codes.tolist()))
            coded = self.finish(layout, self.code(layout))
            assert coded.errors is not None
            return coded.errors.worst_mean_squared / limit, coded

        code = first.step_codes[0]
        if len(offsets) > 1:
            # Each run gets the step that brings its worst slice level with the others'.
            errors = trial(code)[1].errors
            assert errors is not None
            shares = np.maximum(errors.squared / np.maximum(errors.samples, 1) / limit, 1e-3)
            wanted = -256 / power * np.log2([shares[run].max() for run in first.runs])
            offsets[:] = np.minimum(wanted - wanted.min(), _WIDEST_SPREAD)
            code = int(np.clip(code + wanted.min() - _CAUTION_CODES, 0, STEP_CODES - 1))
        found = search_rate(trial, _LOG2_STEPS, code, power, _ENOUGH_ERROR)
        return found.result if found else None
