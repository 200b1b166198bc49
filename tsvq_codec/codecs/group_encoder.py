"""Encodes one group: picks the method, and keeps pixels exact where a target is out of reach."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tsvq_codec.codecs.exact.encode import encoder as exact
from tsvq_codec.codecs.group_header import GroupHeader, check_shape
from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.memory import MOST_THREADS_A_GROUP
from tsvq_codec.codecs.method import Method, codec_of, lossy_codec
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes, Writer

# Lossless coding is tried once a lossy size passes this share of the estimate of its own.
LOSSLESS_WORTH_TRYING = 0.6


@dataclass(frozen=True)
class CodedGroup:
    data: bytes
    header: GroupHeader
    pixels: Pixels  # what `data` decodes to
    notices: tuple[Notice, ...] = ()


def encode_group(
    pixels: Pixels, padding: Padding, settings: Settings, goal: Goal, threads: int = 1
) -> CodedGroup:
    """Code slices x channels x rows x columns of 8 or 16 bits; `goal` is from `plan_series`."""
    check_shape(pixels.shape)
    threads = min(threads, MOST_THREADS_A_GROUP)
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    if settings.lossless:
        return encode_lossless(pixels, settings.effort, threads)
    if pixels.shape[1] in (2, 4):
        return _kept_exact(
            encode_lossless(pixels, settings.effort, threads), "alpha is never approximated"
        )
    if not settings.max_error:
        return _encode_lossy(
            GroupInput.of(pixels, padding, "lossy", threads), settings, goal, threads
        )
    group_input = GroupInput.of(pixels, padding, "bounded", threads)
    group = _encode_exact(group_input, settings.max_error, goal.peak, settings.effort, threads)
    # Repeated slices and sparse spikes can be cheaper without loss.
    if group.header.errors and len(group.data) >= 0.9 * exact.estimate_bytes(group_input):
        return _unless_lossless_is_smaller(group, pixels, settings.effort, threads)
    return group


def _unless_lossless_is_smaller(
    group: CodedGroup, pixels: Pixels, effort: str, threads: int
) -> CodedGroup:
    return min(encode_lossless(pixels, effort, threads), group, key=lambda each: len(each.data))


def encode_lossless(pixels: Pixels, effort: str, threads: int) -> CodedGroup:
    return _encode_exact(GroupInput.of(pixels, None, "lossless", threads), 0, None, effort, threads)


def lossy_model(settings: Settings) -> Model:
    return settings.model or default_model("transform")


def overhead_bytes(group_input: GroupInput, model: Model, peak: int, canvas: Bytes) -> int:
    """The most that can stand before a lossy method's bytes."""
    size, span = (
        math.prod(group_input.pixels.shape[1:]),
        group_input.canvas.high - group_input.canvas.low,
    )
    worst = (size * span**2, size if group_input.background is None else 0, span)
    header = GroupHeader(
        codec_of(model.kind).method,
        group_input.canvas.shape,
        group_input.canvas.dtype,
        model.id,
        (worst,) * len(group_input.pixels),
        peak,
    )
    return len(_written(header)) + len(canvas)


def canvas_bytes(group_input: GroupInput) -> bytes:
    writer = Writer()
    group_input.canvas.write(writer)
    return bytes(writer.data)


def _written(header: GroupHeader) -> bytearray:
    writer = Writer()
    header.write(writer)
    return writer.data


def _peak(group_input: GroupInput, series_peak: int | None) -> int:
    low, high = group_input.value_range or (0, 0)
    return series_peak or high - low


def _kept_exact(group: CodedGroup, reason: str) -> CodedGroup:
    return replace(group, notices=(Notice(NoticeKind.KEPT_EXACT, reason),))


def _assemble(
    group_input: GroupInput, canvas: Bytes, model: Model, coded: Coded, peak: int
) -> CodedGroup:
    header = GroupHeader(
        codec_of(model.kind).method, group_input.canvas.shape, group_input.canvas.dtype, model.id
    )
    if (errors := coded.errors) and errors.largest.any():
        columns = errors.squared.tolist(), errors.samples.tolist(), errors.largest.tolist()
        header = replace(header, errors=tuple(zip(*columns, strict=True)), peak=peak)
    return CodedGroup(b"".join([_written(header), canvas, coded.data]), header, coded.pixels)


def _encode_exact(
    group_input: GroupInput, max_error: int, peak: int | None, effort: str, threads: int
) -> CodedGroup:
    model, pixels = exact.model_for(effort), group_input.pixels
    coded = exact.encode(group_input, model, max_error, threads, effort)
    group = _assemble(
        group_input, canvas_bytes(group_input), model, coded, _peak(group_input, peak)
    )
    header = GroupHeader(Method.STORED, pixels.shape, pixels.dtype, None)
    if len(group.data) < len(start := _written(header)) + pixels.nbytes:
        return group
    return CodedGroup(
        bytes(start) + pixels.astype(pixels.dtype.newbyteorder("<")).tobytes(), header, pixels
    )


def _encode_lossy(
    group_input: GroupInput, settings: Settings, goal: Goal, threads: int
) -> CodedGroup:
    if group_input.canvas.low == group_input.canvas.high:
        return encode_lossless(group_input.pixels, settings.effort, threads)
    lossless, worth_trying = None, LOSSLESS_WORTH_TRYING * exact.estimate_bytes(group_input)
    if goal.max_bytes is not None and goal.max_bytes >= worth_trying:
        lossless = encode_lossless(group_input.pixels, settings.effort, threads)
        if len(lossless.data) <= goal.max_bytes:
            return lossless

    model, canvas, peak = (
        lossy_model(settings),
        canvas_bytes(group_input),
        _peak(group_input, goal.peak),
    )
    if settings.psnr:
        goal = Goal(max_mean_squared_error=peak**2 * 10 ** (-settings.psnr / 10))
    elif goal.max_bytes is not None:
        goal = Goal(max_bytes=goal.max_bytes - overhead_bytes(group_input, model, peak, canvas))
    coded = None
    if goal.max_bytes is None or goal.max_bytes > 0:
        encoder = lossy_codec(settings).encoder()
        coded = encoder.encode(group_input, model, goal, settings.paths, threads)
    if coded is None:
        reason = (
            "the model cannot reach that PSNR"
            if settings.psnr
            else "the target leaves too few bytes"
        )
        return _kept_exact(
            lossless or encode_lossless(group_input.pixels, settings.effort, threads), reason
        )

    group = _assemble(group_input, canvas, model, coded, peak)
    if settings.psnr and len(group.data) >= worth_trying:
        return _unless_lossless_is_smaller(group, group_input.pixels, settings.effort, threads)
    return group
