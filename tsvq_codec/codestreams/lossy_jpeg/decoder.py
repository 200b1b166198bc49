"""Turns a coded group back into its JPEG codestreams."""

from typing import NamedTuple

import zstandard

from tsvq_codec.codecs.coefficients.decoder import PlaneDecoder
from tsvq_codec.codestreams.lossy_jpeg.recipe import MOST_SAMPLES_A_BYTE, Recipe
from tsvq_codec.errors import FormatError, ModelError
from tsvq_codec.limits import MAX_GROUP_SAMPLES, MAX_JPEG_GROUP_FRAMES
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.models.model import ID_BYTES
from tsvq_codec.wire import Bytes, Reader, Writer

MAX_GROUP_BYTES = 1 << 28
MAX_RECIPE_BYTES = 2 * MAX_GROUP_BYTES
STACK_SAMPLES = 1 << 22  # the most in a stack of more than one frame


def working_bytes(frame_samples: int, group_bytes: int) -> int:
    """About the most memory that encoding or decoding a group takes."""
    return 20 * max(frame_samples, STACK_SAMPLES) + 4 * group_bytes


class GroupFacts(NamedTuple):
    """The start of a group. Pixels and samples are those of the frames that are not stored."""

    model_id: str
    frames: int
    stream_bytes: int
    pixels: int
    pixel_bytes: int  # that they would take without compression
    largest_samples: int  # the most coefficients in one frame

    @property
    def working_bytes(self) -> int:
        return working_bytes(self.largest_samples, self.stream_bytes)

    def write(self, writer: Writer) -> None:
        writer.raw(bytes.fromhex(self.model_id))
        writer.unsigned(*self[1:])

    @classmethod
    def read(cls, reader: Reader) -> "GroupFacts":
        model_id = reader.raw(ID_BYTES).hex()
        frames, size = (
            reader.unsigned(MAX_JPEG_GROUP_FRAMES, least=1),
            reader.unsigned(MAX_GROUP_BYTES),
        )
        pixels, pixel_bytes = reader.unsigned(), reader.unsigned()
        return cls(model_id, frames, size, pixels, pixel_bytes, reader.unsigned(MAX_GROUP_SAMPLES))


def describe_frames(data: Bytes) -> GroupFacts:
    """From a group's first 64 bytes."""
    return GroupFacts.read(Reader(data))


def decode_frames(data: Bytes) -> list[bytes]:
    """The codestreams that `encode_frames` was given."""
    reader = Reader(data)
    facts = GroupFacts.read(reader)
    model = builtin_model(facts.model_id)
    if model is None:
        raise ModelError(f"JPEG frames need the model {facts.model_id}, and so a newer tsvq")
    originals = [number - reader.unsigned(number) for number in range(facts.frames)]
    new = [number for number, original in enumerate(originals) if original == number]
    recipes = _unpacked(reader.counted())
    decoder = PlaneDecoder(model, reader)
    streams: list[bytes] = []
    room = facts.stream_bytes
    while len(streams) < len(new):
        stack = [Recipe.read(recipes) for _ in range(recipes.unsigned(len(new) - len(streams), 1))]
        _check_stack(stack, facts.largest_samples, room)
        planes = decoder.decode(stack[0].forms, len(stack))
        for number, recipe in enumerate(stack):
            streams.append(recipe.codestream([plane[number] for plane in planes], max(room, 0)))
            room -= len(streams[-1])
    recipes.end()
    decoder.finish()
    by_number = dict(zip(new, streams, strict=True))
    frames = [by_number[original] for original in originals if original in by_number]
    if (len(frames), sum(map(len, frames))) != (facts.frames, facts.stream_bytes):
        raise FormatError("damaged: JPEG frames are not as their group says")
    return frames


def _check_stack(stack: list[Recipe], largest_samples: int, room_bytes: int) -> None:
    forms = stack[0].forms
    samples = sum(form.samples for form in forms)
    if (
        any(recipe.forms != forms for recipe in stack)
        or samples > largest_samples
        or len(stack) * samples > max(samples, STACK_SAMPLES)
        or len(stack) * samples > MOST_SAMPLES_A_BYTE * room_bytes
    ):
        raise FormatError("damaged: JPEG frames do not have the sizes that their group allows")


def _unpacked(packed: Bytes) -> Reader:
    try:
        if 0 <= zstandard.frame_content_size(packed) <= MAX_RECIPE_BYTES:
            return Reader(zstandard.ZstdDecompressor().decompress(packed, allow_extra_data=False))
    except zstandard.ZstdError:
        pass
    raise FormatError("damaged: the recipes of JPEG frames do not unpack")
