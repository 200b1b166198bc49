"""Series of any length, one slice at a time, in the memory of a few groups."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from tsvq_codec.archive.arrays.axes import Axes
from tsvq_codec.archive.arrays.coding import PaddingLike, code_stack
from tsvq_codec.archive.arrays.groups import ArrayWriter, array_groups
from tsvq_codec.archive.model_store import ModelLike, ModelStore, as_model
from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.container.framing import ARRAY
from tsvq_codec.container.reader import RecordReader
from tsvq_codec.errors import InputError
from tsvq_codec.limits import MAX_FRAMES
from tsvq_codec.threads import thread_count
from tsvq_codec.vectors.background import Pixels


def encode_slices(
    slices: Iterable[ArrayLike],
    file: BinaryIO,
    settings: Settings | None = None,
    *,
    padding: PaddingLike = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> None:
    """Compress slices as they arrive. The file decodes as one array with slices first.

    Parameters
    ----------
    slices : iterable of array_like
        Images of one shape and type. Each is copied on arrival, so a buffer may be reused.
    file : binary file
        Written from its current position; it need not be seekable.
    settings : Settings, optional
        Lossless by default. Each group of up to 16 slices meets the target on its own.
    padding, channel_axis, threads
        As for `encode`; `channel_axis` counts the axes of one slice.
    """
    images = map(np.array, slices)
    first = next(images, None)
    if first is None:
        raise InputError("there are no slices")
    own = Axes.of_array(first, channel_axis)
    if own.stacked:
        raise InputError(f"a slice must be rows x columns; the shape is {first.shape}")
    axes = own._replace(
        stacked=True, channel_axis=None if own.channel_axis is None else own.channel_axis + 1
    )
    _, channels, rows, columns = own.to_stack(first).shape
    settings, writer = settings or Settings(), ArrayWriter(file, axes)
    length = group_lengths((MAX_FRAMES, channels, rows, columns), settings.group)[0]
    remaining, count = chain([first], images), 0
    while batch := list(islice(remaining, length)):
        if any((image.shape, image.dtype) != (first.shape, first.dtype) for image in batch):
            raise InputError("the slices differ in shape or type")
        count += len(batch)
        axes.check(count, 1)
        stack = axes.to_stack(np.stack(batch))
        [group] = code_stack(stack, padding, settings, thread_count(threads), False, indexed=True)
        writer.write(group)
    writer.close()


def decode_slices(
    file: BinaryIO, *, model: ModelLike = None, threads: int | None = None
) -> Iterator[Pixels]:
    """Each slice of a file that `encode` or `encode_slices` wrote, a group at a time.

    `file` must be seekable, and is read from its current position to its end.
    """
    reader, models = RecordReader(file), ModelStore(as_model(model))
    if reader.header.kind < ARRAY:
        from tsvq_codec.archive.arrays.as_npy import decode_npy

        array = decode_npy(file, models, thread_count(threads))
        yield from array if array.ndim > 2 else [array]
        return
    axes = Axes.of_kind(reader.header.kind)
    for _, body in array_groups(reader):
        pixels = axes.from_stack(decode_group(body, models, thread_count(threads)))
        yield from np.moveaxis(pixels, int(axes.channel_axis == 0), 0) if axes.stacked else [pixels]
