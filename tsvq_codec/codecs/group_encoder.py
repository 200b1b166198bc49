"""Encodes one group: picks the method, and keeps pixels exact where a target is out of reach."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tsvq_codec.codecs.exact import encoder as exact
from tsvq_codec.codecs.group_header import GroupHeader, check_shape
from tsvq_codec.codecs.method import Method, encoder
from tsvq_codec.codecs.scene import Coded, Scene
from tsvq_codec.codecs.settings import Goal, Settings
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
    notices: tuple[str, ...] = ()


def encode_group(
    pixels: Pixels, padding: Padding, settings: Settings, goal: Goal, threads: int = 1
) -> CodedGroup:
    """Code slices x channels x rows x columns of 8 or 16 bits; `goal` is from `plan_series`."""
    check_shape(pixels.shape)
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    if settings.lossless:
        return encode_lossless(pixels, threads)
    if pixels.shape[1] in (2, 4):
        return _kept_exact(encode_lossless(pixels, threads), "alpha is never approximated")
    if not settings.max_error:
        return _encode_lossy(Scene.of(pixels, padding, "lossy", threads), settings, goal, threads)
    scene = Scene.of(pixels, padding, "bounded", threads)
    group = _encode_exact(scene, settings.max_error, goal.peak, threads)
    # Repeated slices and sparse spikes can be cheaper without loss.
    if group.header.errors and len(group.data) >= 0.9 * exact.estimate_bytes(scene):
        return _unless_lossless_is_smaller(group, pixels, threads)
    return group


def _unless_lossless_is_smaller(group: CodedGroup, pixels: Pixels, threads: int) -> CodedGroup:
    return min(encode_lossless(pixels, threads), group, key=lambda each: len(each.data))


def encode_lossless(pixels: Pixels, threads: int) -> CodedGroup:
    return _encode_exact(Scene.of(pixels, None, "lossless", threads), 0, None, threads)


def lossy_model(settings: Settings) -> Model:
    return settings.model or default_model("transform")


def overhead_bytes(scene: Scene, model: Model, peak: int, canvas: Bytes) -> int:
    """The most that can stand before a lossy method's bytes."""
    size, span = math.prod(scene.pixels.shape[1:]), scene.canvas.high - scene.canvas.low
    worst = (size * span**2, size if scene.background is None else 0, span)
    header = GroupHeader(
        Method.of(model),
        scene.canvas.shape,
        scene.canvas.dtype,
        model.id,
        (worst,) * len(scene.pixels),
        peak,
    )
    return len(_written(header)) + len(canvas)


def canvas_bytes(scene: Scene) -> bytes:
    writer = Writer()
    scene.canvas.write(writer)
    return bytes(writer.data)


def _written(header: GroupHeader) -> bytearray:
    writer = Writer()
    header.write(writer)
    return writer.data


def _peak(scene: Scene, series_peak: int | None) -> int:
    low, high = scene.value_range or (0, 0)
    return series_peak or high - low


def _kept_exact(group: CodedGroup, reason: str) -> CodedGroup:
    return replace(group, notices=(f"kept exact: {reason}",))


def _assemble(scene: Scene, canvas: Bytes, model: Model, coded: Coded, peak: int) -> CodedGroup:
    header = GroupHeader(Method.of(model), scene.canvas.shape, scene.canvas.dtype, model.id)
    if (errors := coded.errors) and errors.largest.any():
        columns = errors.squared.tolist(), errors.samples.tolist(), errors.largest.tolist()
        header = replace(header, errors=tuple(zip(*columns, strict=True)), peak=peak)
    return CodedGroup(b"".join([_written(header), canvas, coded.data]), header, coded.pixels)


def _encode_exact(scene: Scene, max_error: int, peak: int | None, threads: int) -> CodedGroup:
    model, pixels = default_model("exact"), scene.pixels
    coded = exact.encode(scene, model, max_error, threads)
    group = _assemble(scene, canvas_bytes(scene), model, coded, _peak(scene, peak))
    header = GroupHeader(Method.STORED, pixels.shape, pixels.dtype, None)
    if len(group.data) < len(start := _written(header)) + pixels.nbytes:
        return group
    return CodedGroup(
        bytes(start) + pixels.astype(pixels.dtype.newbyteorder("<")).tobytes(), header, pixels
    )


def _encode_lossy(scene: Scene, settings: Settings, goal: Goal, threads: int) -> CodedGroup:
    if scene.canvas.low == scene.canvas.high:
        return encode_lossless(scene.pixels, threads)
    lossless, worth_trying = None, LOSSLESS_WORTH_TRYING * exact.estimate_bytes(scene)
    if goal.max_bytes is not None and goal.max_bytes >= worth_trying:
        lossless = encode_lossless(scene.pixels, threads)
        if len(lossless.data) <= goal.max_bytes:
            return lossless

    model, canvas, peak = lossy_model(settings), canvas_bytes(scene), _peak(scene, goal.peak)
    if settings.psnr:
        goal = Goal(max_mean_squared_error=peak**2 * 10 ** (-settings.psnr / 10))
    elif goal.max_bytes is not None:
        goal = Goal(max_bytes=goal.max_bytes - overhead_bytes(scene, model, peak, canvas))
    coded = None
    if goal.max_bytes is None or goal.max_bytes > 0:
        coded = encoder(Method.of(model)).encode(scene, model, goal, settings.paths, threads)
    if coded is None:
        reason = (
            "the model cannot reach that PSNR"
            if settings.psnr
            else "the target leaves too few bytes"
        )
        return _kept_exact(lossless or encode_lossless(scene.pixels, threads), reason)

    group = _assemble(scene, canvas, model, coded, peak)
    if settings.psnr and len(group.data) >= worth_trying:
        return _unless_lossless_is_smaller(group, scene.pixels, threads)
    return group
