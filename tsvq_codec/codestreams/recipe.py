"""A recipe makes a frame's stored bytes from its samples; see docs/format/recipes.md.

There are three steps. A standard encoder codes the samples with the recipe's parameters. A patch
turns the result into the original codestream. That is then cut into DICOM fragments.
"""

from collections.abc import Sequence
from enum import IntEnum
from importlib import import_module
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.patch import apply_patch, make_patch
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_CHANNELS, MAX_FRAGMENTS, MAX_GROUP_SAMPLES
from tsvq_codec.wire import Bytes, Reader, Writer

ITEM_TAG = b"\xfe\xff\x00\xe0"
_LONGEST_SIDE = 0xFFFF  # DICOM's Rows and Columns have 16 bits
_LONGEST_FRAGMENT = 0xFFFFFFFE


class Encoder(IntEnum):
    """The numbers are stored in recipes. Each name is that of a module with an `encode`."""

    JPEG_LOSSLESS = 0
    JPEG_LS = 1
    JPEG_2000 = 2
    RLE = 3


def rebuild(recipe: Bytes, samples: NDArray[Any], threads: int = 1) -> bytes:
    """A frame's fragments, with their item tags and lengths, as its file held them.

    `samples` are rows x columns x channels, of one or two bytes each. A damaged recipe raises
    `FormatError` or `LimitError`, or gives other bytes, which the file's hash then reveals.
    """
    reader = Reader(recipe)
    return _finish(reader, _encode(reader, samples, threads))


def make_recipe(
    fragments: Sequence[Bytes],
    samples: NDArray[Any],
    encoder: Encoder,
    value_bits: int,
    parameters: bytes,
    threads: int = 1,
) -> tuple[bytes, bytes]:
    """The recipe for these fragments, and the bytes that it rebuilds, for the caller to compare.

    The codestream holds the lowest `value_bits` of each sample.
    """
    writer = Writer()
    writer.unsigned(encoder, value_bits)
    writer.counted(parameters)
    reader = Reader(bytes(writer.data))
    encoded = _encode(reader, samples, threads)
    runs = [(len(list(run)), length) for length, run in groupby(map(len, fragments[:-1]))]
    writer.unsigned(len(runs))
    for run in runs:
        writer.unsigned(*run)
    writer.raw(make_patch(encoded, b"".join(fragments)))
    recipe = bytes(writer.data)
    return recipe, _finish(Reader(recipe[reader.position :]), encoded)


def _encode(reader: Reader, samples: NDArray[Any], threads: int) -> Bytes:
    rows, columns, channels = samples.shape
    if not 0 < samples.size <= MAX_GROUP_SAMPLES or max(rows, columns) > _LONGEST_SIDE:
        raise LimitError(f"a frame of {rows} x {columns} pixels cannot be rebuilt")
    if channels > MAX_CHANNELS or samples.dtype.kind not in "iu" or samples.itemsize > 2:
        raise FormatError("damaged: a recipe does not suit its samples")
    encoder = Encoder(reader.unsigned(max(Encoder)))
    value_bits = reader.unsigned(8 * samples.itemsize, least=1)
    values = samples.astype(np.uint16, order="C")
    values &= (1 << value_bits) - 1
    parameters = Reader(reader.counted())
    module = import_module(f"{__package__}.{encoder.name.lower()}")
    encoded: Bytes = module.encode(parameters, values, threads)
    parameters.end()
    return encoded


def _finish(reader: Reader, encoded: Bytes) -> bytes:
    """Patch the encoder's output, and cut it into fragments."""
    lengths: list[int] = []
    for _ in range(reader.unsigned(MAX_FRAGMENTS)):
        count = reader.unsigned(MAX_FRAGMENTS - 1 - len(lengths), least=1)
        lengths += [reader.unsigned(_LONGEST_FRAGMENT)] * count
    stream = memoryview(apply_patch(reader, encoded))
    lengths.append(len(stream) - sum(lengths))
    if not 0 <= lengths[-1] <= _LONGEST_FRAGMENT:
        raise FormatError("damaged: a recipe's fragments do not fit its codestream")
    parts: list[Bytes] = []
    start = 0
    for length in lengths:
        parts += ITEM_TAG, length.to_bytes(4, "little"), stream[start : start + length]
        start += length
    return b"".join(parts)
