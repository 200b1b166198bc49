"""Series of any length, one slice at a time, in the memory of a few groups."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from tsvq_codec.archive.arrays import PaddingLike, code_stack, group_bodies, matching_groups
from tsvq_codec.archive.axes import Axes
from tsvq_codec.archive.container import Container, file_header, frame
from tsvq_codec.archive.model_store import ModelLike, ModelStore, as_model
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.series import group_lengths
from tsvq_codec.codecs.settings import Settings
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
    length = group_lengths((MAX_FRAMES, channels, rows, columns))[0]
    file.write(file_header(axes.kind))
    number, count, upcoming = 0, 0, [first]
    while upcoming:
        batch = list(islice(chain(upcoming, images), length))
        upcoming = list(islice(images, 1))
        if any((image.shape, image.dtype) != (first.shape, first.dtype) for image in batch):
            raise InputError("the slices differ in shape or type")
        count += len(batch)
        axes.check(count, 1)
        stack = axes.to_stack(np.stack(batch))
        [group] = code_stack(
            stack, padding, settings or Settings(), thread_count(threads), first_number=number
        )
        file.writelines(frame(axes.kind, number, group.data, last=not upcoming))
        number += 1


def decode_slices(
    file: BinaryIO, *, model: ModelLike = None, threads: int | None = None
) -> Iterator[Pixels]:
    """Each slice of a file that `encode` or `encode_slices` wrote, a group at a time.

    `file` must be seekable, and is read from its current position to its end.
    """
    origin = file.tell()

    def read(start: int, count: int) -> bytes:
        file.seek(origin + start)
        return file.read(count)

    container = Container(read, file.seek(0, io.SEEK_END) - origin)
    axes, models = Axes.of_kind(container.kind), ModelStore(as_model(model))
    for _, body in matching_groups(group_bodies(container), axes):
        pixels = axes.from_stack(decode_group(body, models, thread_count(threads)))
        yield from np.moveaxis(pixels, int(axes.channel_axis == 0), 0) if axes.stacked else [pixels]
