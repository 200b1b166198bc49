"""Encodes one group: picks the method, and keeps pixels exact where a target is out of reach."""

from dataclasses import dataclass, replace

import numpy as np

from tsvq_codec.codecs.group_header import GroupHeader, check_shape
from tsvq_codec.codecs.method import Method, encoder
from tsvq_codec.codecs.scene import Coded, Scene
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Writer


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
    # PLACEHOLDER until the methods land: lossy and bounded settings just drop two low bits.
    scene = Scene.of(pixels, padding)
    header = GroupHeader(Method.STORED, pixels.shape, pixels.dtype, None)
    if not settings.lossless:
        pixels = pixels & ~np.array(1 if settings.max_error else 3, pixels.dtype)
        scene.canvas.finish(pixels)
        e = scene.errors(pixels)
        if e.largest.any():
            numbers = tuple(zip(e.squared.tolist(), e.samples.tolist(), e.largest.tolist()))
            header = replace(
                header, errors=numbers, peak=goal.peak or scene.canvas.high - scene.canvas.low
            )
    writer = Writer()
    header.write(writer)
    writer.raw(pixels.tobytes())
    return CodedGroup(bytes(writer.data), header, pixels)
