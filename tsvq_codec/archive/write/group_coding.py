"""Codes the segments of one group, and says what became of each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tsvq_codec.archive.write.frames import Segment
from tsvq_codec.codecs.group_encoder import CodedGroup, encode_group
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.container.pieces import hash_of
from tsvq_codec.formats.samples import SampleLayout, is_ambiguous, join_samples, split_samples
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

_BEYOND_BITS = Notice(NoticeKind.KEPT_EXACT, "some values lie beyond BitsStored")


class CodedFrameStats(NamedTuple):
    """What the label of a lossy file needs to know of some of its frames."""

    coded_bytes: float
    mode: str = "lossless"
    max_error: int = 0
    low: int = 0
    high: int = 0
    digest: bytes = b""  # of the decoded samples


class CodedSegment(NamedTuple):
    segment: Segment
    first_slice: int
    slices: int
    layout: SampleLayout
    restored: Bytes  # what the decoder will make of its slices
    stats: CodedFrameStats


class CodedSegments(NamedTuple):
    group: CodedGroup | None  # None where no segment has samples
    spare: bytes
    segments: list[CodedSegment]


class _Values(NamedTuple):
    pixels: Pixels
    spare: Pixels | None
    layouts: list[SampleLayout]  # of each segment that has samples
    ambiguous: bool


def code_segments(
    segments: Sequence[Segment], settings: Settings, goal: Goal, overhead_bytes: int, threads: int
) -> CodedSegments:
    """`overhead_bytes` is what the record will add, which the label's ratio must count."""
    with_samples = [segment for segment in segments if not segment.problem]
    if not with_samples:
        return CodedSegments(None, b"", list(map(_kept_as_it_is, segments)))
    values = _split(with_samples)
    group, spare = _code(values, with_samples[0], settings, goal, threads)
    bytes_a_slice = (len(group.data) + len(spare) + overhead_bytes) / len(group.pixels)
    coded, first, layouts = [], 0, iter(values.layouts)
    for segment in segments:
        if segment.problem:
            coded.append(_kept_as_it_is(segment))
            continue
        count, layout = segment.run.frames, next(layouts)
        slices = slice(first, first + count)
        max_error = max((largest for _, _, largest in group.header.errors[slices]), default=0)
        # Exact frames are hashed as they were read, so that verification ends at the source.
        restored = segment.samples if segment.stored is None else segment.stored
        if max_error:
            rest = None if values.spare is None else values.spare[slices]
            restored = join_samples(group.pixels[slices], rest, layout)
        stats = CodedFrameStats(bytes_a_slice * count)
        if not settings.lossless:
            pixels, mode = group.pixels[slices], group.header.mode if max_error else "lossless"
            extent = int(pixels.min()), int(pixels.max())
            digest = hash_of([restored])
            stats = CodedFrameStats(stats.coded_bytes, mode, max_error, *extent, digest)
        coded.append(CodedSegment(segment, first, count, layout, restored, stats))
        first += count
    return CodedSegments(group, spare, coded)


def _kept_as_it_is(segment: Segment) -> CodedSegment:
    stats = CodedFrameStats(0, mode="stored")
    return CodedSegment(segment, 0, 0, SampleLayout(), segment.stored or b"", stats)


def _split(segments: Sequence[Segment]) -> _Values:
    image = segments[0].run.image
    parts = [
        split_samples(
            segment.samples, image.shape[1:], image.dtype, segment.run.image.layout, image.padding
        )
        for segment in segments
    ]
    pixels = np.concatenate([values for values, _, _ in parts], dtype=image.dtype)
    spare, ambiguous = None, False
    if image.layout.alpha or any(rest is not None and rest.any() for _, rest, _ in parts):
        rests = [np.zeros_like(values) if rest is None else rest for values, rest, _ in parts]
        spare = np.concatenate(rests, dtype=image.dtype)
        ambiguous = any(is_ambiguous(*part, image.padding) for part in parts)
    return _Values(pixels, spare, [layout for _, _, layout in parts], ambiguous)


def _code(
    values: _Values, first: Segment, settings: Settings, goal: Goal, threads: int
) -> tuple[CodedGroup, bytes]:
    """The coded values, and the coded spare bits, which count against the same target."""
    image, exact = first.run.image, Settings(effort=settings.effort)
    spare = b""
    if values.spare is not None:
        spare = encode_group(values.spare, None, exact, Goal(), threads).data
        if values.ambiguous and not settings.lossless:
            group = encode_group(values.pixels, None, exact, Goal(), threads)
            return replace(group, notices=(_BEYOND_BITS,)), spare
        if goal.max_bytes is not None:
            earned = 0
            if image.layout.alpha and settings.ratio:
                earned = int(values.spare.nbytes / max(settings.ratio, 1))
            goal = replace(goal, max_bytes=max(1, goal.max_bytes + earned - len(spare)))
    return encode_group(values.pixels, image.padding, settings, goal, threads), spare
