"""Encodes one group: picks the method, and keeps pixels exact where a target is out of reach."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from tsvq_codec.codecs.group_decoder import describe_group
from tsvq_codec.codecs.group_header import GroupHeader, check_shape, is_wide
from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.lossless.encode import encoder as predictive
from tsvq_codec.codecs.memory import MOST_THREADS_A_GROUP
from tsvq_codec.codecs.method import Method, codec_of
from tsvq_codec.codecs.peak import Extremes, robust_peak, span_of
from tsvq_codec.codecs.self_test import require_sound
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.codecs.synthetic.encode.patterns import Patterns
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes, Writer

if TYPE_CHECKING:
    from tsvq_codec.codecs.synthetic.encode.trials import Trials

# Lossless coding is tried once a lossy size passes this share of the estimate of its own.
LOSSLESS_WORTH_TRYING = 0.6
# The same for a bounded size: repeated slices and sparse spikes can be cheaper without loss.
_LOSSLESS_MAY_BEAT_BOUNDED = 0.9


@dataclass(frozen=True)
class CodedGroup:
    data: bytes
    header: GroupHeader
    pixels: Pixels  # what `data` decodes to
    notices: tuple[Notice, ...] = ()


def encode_group(
    pixels: Pixels, padding: Padding, settings: Settings, goal: Goal, threads: int = 1
) -> CodedGroup:
    """Code slices x channels x rows x columns; `goal` is from `plan_series`.

    Floats and integers of more than 16 bits are always kept exact.
    """
    check_shape(pixels.shape)
    threads = min(threads, MOST_THREADS_A_GROUP)
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    if settings.lossless or is_wide(pixels.dtype):
        return encode_lossless(pixels, settings.effort, threads)
    lossless = cache(partial(encode_lossless, pixels, settings.effort, threads))
    if pixels.shape[1] in (2, 4):
        return _kept_exact(lossless(), "alpha is never approximated")
    if settings.max_error:
        group_input = GroupInput.of(pixels, padding, "bounded", threads)
        group = _encode_exact(group_input, settings.max_error, goal.peak, settings.effort, threads)
        if len(group.data) >= _LOSSLESS_MAY_BEAT_BOUNDED * predictive.estimate_bytes(group_input):
            return min(lossless(), group, key=_size)
    else:
        group_input = GroupInput.of(pixels, padding, "lossy", threads)
        group = _encode_lossy(group_input, settings, goal, lossless, threads)
    if lossless.cache_info().currsize:
        return group  # every lossless coding has been tried
    most_bytes = max(len(group.data) - 1, goal.max_bytes or 0)
    return _synthetic_coding(pixels, most_bytes, settings.effort, threads) or group


def encode_lossless(pixels: Pixels, effort: str, threads: int) -> CodedGroup:
    if pixels.shape[1] > 1 or is_wide(pixels.dtype):
        return _exact_group(_trials(pixels, effort, threads).smallest(), pixels)
    group = _predicted_exactly(pixels, None, effort, threads)
    return _synthetic_coding(pixels, len(group.data) - 1, effort, threads) or group


def _predicted_exactly(pixels: Pixels, masked: Padding, effort: str, threads: int) -> CodedGroup:
    """By the lossless codec, with the values in the range `masked` stored as a mask."""
    group_input = GroupInput.of(pixels, masked, "bounded" if masked else "lossless", threads)
    return _encode_exact(group_input, 0, None, effort, threads)


def _synthetic_coding(
    pixels: Pixels, most_bytes: int, effort: str, threads: int
) -> CodedGroup | None:
    """A lossless coding within `most_bytes`, if the group is of a kind that prediction misses."""
    if effort == "fast" or not (patterns := Patterns.of(pixels, most_bytes)):
        return None
    trials = replace(_trials(pixels, effort, threads), most_bytes=most_bytes)
    trials.try_patterns(patterns)
    return _exact_group(trials.best, pixels) if trials.best else None


def _trials(pixels: Pixels, effort: str, threads: int) -> "Trials":
    """Ordinary scans need none, and are spared the time of this import."""
    from tsvq_codec.codecs.synthetic.encode.trials import Trials

    def predict(samples: Pixels, masked: Padding) -> bytes:
        return _predicted_exactly(samples, masked, effort, threads).data

    return Trials(pixels, predict, effort)


def _exact_group(data: bytes, pixels: Pixels) -> CodedGroup:
    return CodedGroup(data, describe_group(data), pixels)


def _size(group: CodedGroup) -> int:
    return len(group.data)


def lossy_model(settings: Settings) -> Model:
    return settings.model or default_model("transform")


def overhead_bytes(group_input: GroupInput, model: Model, peak: int, canvas: Bytes) -> int:
    """The most that can stand before a lossy method's bytes."""
    shape, dtype = group_input.canvas.shape, group_input.canvas.dtype
    size, span = math.prod(shape[1:]), group_input.canvas.high - group_input.canvas.low
    worst = size * span**2, size if group_input.background is None else 0, span
    method = codec_of(model.kind).method
    header = GroupHeader(method, shape, dtype, model.id, (worst,) * shape[0], peak)
    return len(header.to_bytes()) + len(canvas)


def canvas_bytes(group_input: GroupInput) -> bytes:
    writer = Writer()
    group_input.canvas.write(writer)
    return bytes(writer.data)


def _kept_exact(group: CodedGroup, reason: str) -> CodedGroup:
    return replace(group, notices=(Notice(NoticeKind.KEPT_EXACT, reason),))


def _assemble(
    group_input: GroupInput, canvas: Bytes, model: Model, coded: Coded, peak: int
) -> CodedGroup:
    method = Method.LOSSLESS if model.kind == "exact" else codec_of(model.kind).method
    header = GroupHeader(method, group_input.canvas.shape, group_input.canvas.dtype, model.id)
    if (errors := coded.errors) and errors.largest.any():
        header = replace(header, errors=errors.by_slice, peak=peak)
    notices = (Notice(NoticeKind.REMARK, coded.remark),) if coded.remark else ()
    data = b"".join([header.to_bytes(), canvas, coded.data])
    return CodedGroup(data, header, coded.pixels, notices)


def _encode_exact(
    group_input: GroupInput, max_error: int, peak: int | None, effort: str, threads: int
) -> CodedGroup:
    require_sound(f"lossless {effort}")
    model, pixels = predictive.model_for(effort), group_input.pixels
    coded = predictive.encode(group_input, model, max_error, threads)
    peak = peak or span_of([group_input.value_range])
    group = _assemble(group_input, canvas_bytes(group_input), model, coded, peak)
    start = GroupHeader(Method.STORED, pixels.shape, pixels.dtype).to_bytes()
    if len(group.data) < len(start) + pixels.nbytes:
        return group
    return _exact_group(start + pixels.astype(pixels.dtype.newbyteorder("<")).tobytes(), pixels)


def _encode_lossy(
    group_input: GroupInput,
    settings: Settings,
    goal: Goal,
    lossless: Callable[[], CodedGroup],
    threads: int,
) -> CodedGroup:
    if group_input.canvas.low == group_input.canvas.high:
        return lossless()
    worth_trying = LOSSLESS_WORTH_TRYING * predictive.estimate_bytes(group_input)
    budget = goal.max_bytes
    if budget is not None and budget >= worth_trying and len(lossless().data) <= budget:
        return lossless()

    model, canvas = lossy_model(settings), canvas_bytes(group_input)
    peak = goal.peak or span_of([group_input.value_range])
    if settings.psnr:
        pixels, background = group_input.pixels, group_input.background
        target_peak = goal.robust_peak or robust_peak([Extremes.of(pixels, background)])
        goal = Goal(max_mean_squared_error=target_peak**2 * 10 ** (-settings.psnr / 10))
    elif budget is not None:
        goal = Goal(max_bytes=budget - overhead_bytes(group_input, model, peak, canvas))
    coded = None
    if goal.max_bytes is None or goal.max_bytes > 0:
        codec = codec_of(model.kind)
        require_sound(codec.method.name.lower())
        coded = codec.encoder().encode(group_input, model, goal, settings.paths, threads)
    if coded is None and settings.psnr:
        return _kept_exact(lossless(), "the model cannot reach that PSNR")
    if coded is None:
        if budget is not None and len(lossless().data) <= budget:
            return lossless()
        return _kept_exact(lossless(), "the target leaves too few bytes")

    group = _assemble(group_input, canvas, model, coded, peak)
    if settings.psnr and len(group.data) >= worth_trying:
        return min(lossless(), group, key=_size)
    return group
