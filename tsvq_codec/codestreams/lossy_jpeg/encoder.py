"""Codes a group of JPEG codestreams in fewer bytes. Unlike the rest here, it is free to change."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import zstandard

from tsvq_codec.codecs.coefficients.encoder import PlaneEncoder
from tsvq_codec.codestreams.lossy_jpeg.decoder import MAX_GROUP_BYTES, GroupFacts
from tsvq_codec.codestreams.lossy_jpeg.recipe import Recipe
from tsvq_codec.codestreams.parsing.lossy_jpeg import ParsedFrame, parse_after
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_JPEG_GROUP_FRAMES
from tsvq_codec.wire import Writer

_LOOP_GROUP_BYTES, _TILE_GROUP_BYTES = 4 << 20, 2 << 20
_RECIPE_LEVELS = {"fast": 4, "default": 9, "best": 19}
_MOST_STACKED, _STACKED_SAMPLES = 32, 1 << 20  # more would not stay in the CPU's cache


class CodedFrames(NamedTuple):
    data: bytes
    stored: dict[int, str]  # the frames that are kept as bytes within `data`, and why


def group_lengths(
    frame_bytes: Sequence[int], loop: bool, most_frames: int | None = None
) -> list[int]:
    """Cut a run of frames into groups of about equal work."""
    most_frames = min(most_frames or MAX_JPEG_GROUP_FRAMES, MAX_JPEG_GROUP_FRAMES)
    total, lengths, filled = sum(frame_bytes), [0], 0
    groups = max(1, -(-total // (_LOOP_GROUP_BYTES if loop else _TILE_GROUP_BYTES)))
    for size in frame_bytes:
        if lengths[-1] == most_frames or (lengths[-1] and filled + size / 2 > total / groups * 1.1):
            lengths.append(0)
            filled = 0
        lengths[-1] += 1
        filled += size
    return lengths if frame_bytes else []


def encode_frames(
    frames: Sequence[bytes], effort: str, *, loop: bool, tables: bytes = b""
) -> CodedFrames:
    """Any bytes will do as a frame. With `loop`, each frame is predicted from the one before.

    `tables` holds the tables that abbreviated frames leave out, as TIFF's JPEGTables does.
    """
    size = sum(map(len, frames))
    if not 0 < len(frames) <= MAX_JPEG_GROUP_FRAMES or size > MAX_GROUP_BYTES:
        raise LimitError(
            f"a group may have {MAX_JPEG_GROUP_FRAMES} frames and {MAX_GROUP_BYTES} bytes"
        )
    firsts: dict[bytes, int] = {}
    originals = [firsts.setdefault(frame, number) for number, frame in enumerate(frames)]
    sizes: dict[int, tuple[int, int]] = {}
    reasons: dict[int, str] = {}

    def parsed_frames() -> Iterator[ParsedFrame]:
        parsed = None
        for frame, number in firsts.items():
            try:
                parsed = parse_after(frame, tables, parsed)
            except FormatError as error:
                parsed = ParsedFrame(Recipe((), (), (frame,)), [])
                reasons[number] = str(error)
            sizes[number] = parsed.pixels, parsed.pixel_bytes
            yield parsed

    encoder, recipes, largest = PlaneEncoder.for_effort(effort, loop), Writer(), 0
    for stack in _stacks(parsed_frames(), 1 if loop else _MOST_STACKED):
        recipes.unsigned(len(stack))
        for each in stack:
            each.recipe.write(recipes)
        forms = stack[0].recipe.forms
        largest = max(largest, sum(form.samples for form in forms))
        channels = zip(*(each.planes for each in stack), strict=True)
        encoder.encode(forms, [np.stack(each) if each[1:] else each[0][None] for each in channels])

    pixels, pixel_bytes = np.sum([sizes[original] for original in originals], axis=0).tolist()
    writer = Writer()
    GroupFacts(encoder.model.id, len(frames), size, pixels, pixel_bytes, largest).write(writer)
    writer.unsigned(*(number - original for number, original in enumerate(originals)))
    writer.counted(zstandard.compress(recipes.data, _RECIPE_LEVELS[effort]))
    writer.raw(encoder.finish())
    stored = {number: reasons[first] for number, first in enumerate(originals) if first in reasons}
    return CodedFrames(bytes(writer.data), stored)


def _stacks(frames: Iterable[ParsedFrame], most_frames: int) -> Iterator[list[ParsedFrame]]:
    """Runs of frames of one form. Small tiles must be coded side by side to fill the lanes."""
    stack: list[ParsedFrame] = []
    for frame in frames:
        forms = frame.recipe.forms
        if stack and forms != stack[0].recipe.forms:
            yield stack
            stack = []
        stack.append(frame)
        samples = sum(form.samples for form in forms)
        if len(stack) == most_frames or (len(stack) + 1) * samples > _STACKED_SAMPLES:
            yield stack
            stack = []
    if stack:
        yield stack
