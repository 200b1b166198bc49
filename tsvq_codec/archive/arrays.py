"""Arrays to the bytes of a .tsvq file, and back."""

import operator
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tsvq_codec.archive.axes import Axes
from tsvq_codec.archive.container import (
    HEADER_BYTES,
    Container,
    Holds,
    file_header,
    frame,
    framing_bytes,
)
from tsvq_codec.archive.model_store import ModelLike, ModelStore, as_model
from tsvq_codec.codecs.group_decoder import decode_group, describe_group, preview_group
from tsvq_codec.codecs.group_encoder import CodedGroup, encode_group
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.method import has_preview
from tsvq_codec.codecs.series import allowed_bytes, group_lengths, plan_series
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.errors import FormatError, InputError, UsageError
from tsvq_codec.threads import thread_count, thread_map
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes

PaddingLike = int | tuple[int, int] | None


def encode(
    pixels: ArrayLike,
    *,
    rate: float | None = None,
    ratio: float | None = None,
    psnr: float | None = None,
    max_error: int | None = None,
    model: ModelLike = None,
    paths: str = "entropy",
    effort: str = "default",
    padding: PaddingLike = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> bytes:
    """Compress an image or a series. With no target and no model, nothing is lost.

    Parameters
    ----------
    pixels : array_like
        Rows x columns, or slices x rows x columns, of 8- or 16-bit integers.
    rate, ratio, psnr, max_error : optional
        At most one target; see `Settings`. A rate or a ratio covers all the bytes returned.
        Pixels that cannot meet their target are kept exact.
    model : Model or path, optional
        Takes the built-in model's place, and is needed again to decode.
    paths : {"entropy", "raw"}
    padding : int or (low, high), optional
        Values that are no part of the picture. They stay exact, and no other pixel takes them.
    channel_axis : int, optional
        The axis of up to four colour channels, if there is one.
    threads : int, optional
        All cores by default. The result does not depend on it.

    Returns
    -------
    bytes
        A whole .tsvq file.
    """
    settings = Settings(rate, ratio, psnr, max_error, as_model(model), paths, effort)
    array = np.asarray(pixels)
    axes = Axes.of_array(array, channel_axis)
    stack = axes.to_stack(array)
    chunked = has_preview(settings) and len(group_lengths(stack.shape)) == 1
    groups = code_stack(stack, padding, settings, thread_count(threads), chunked)
    parts: list[Bytes] = [file_header(axes.kind)]
    for number, group in enumerate(groups):
        lossy = group.header.mode == "lossy"
        last = number == len(groups) - 1
        parts += frame(axes.kind, number, group.data, chunked=chunked and lossy, last=last)
    return b"".join(parts)


def code_stack(
    stack: Pixels,
    padding: PaddingLike,
    settings: Settings,
    threads: int,
    chunked: bool = False,
    first_number: int = 0,
) -> list[CodedGroup]:
    """The groups of one series, within a target that also covers their framing."""
    bounds, stacks = padding_range(padding, stack.dtype), split_stack(stack)
    body_bytes = allowed_bytes(stack.shape, stack.itemsize, settings) or 0
    framing = framing_bytes(0, first_number + len(stacks), 0, body_bytes, chunked)
    native = stack.dtype.newbyteorder("=")
    goals = plan_series(
        [partial(np.ascontiguousarray, part, native) for part in stacks],
        stack.shape,
        stack.itemsize,
        bounds,
        settings,
        HEADER_BYTES + len(stacks) * framing,
        partial(thread_map, threads=threads),
    )
    spare = max(1, threads // len(stacks))
    return thread_map(
        lambda job: encode_group(job[0], bounds, settings, job[1], spare),
        list(zip(stacks, goals, strict=True)),
        threads,
    )


def split_stack(stack: Pixels) -> list[Pixels]:
    """A view for each group."""
    ends = pairwise(accumulate(group_lengths(stack.shape), initial=0))
    return [stack[start:end] for start, end in ends]


def padding_range(padding: Any, dtype: np.dtype[Any]) -> Padding:
    if padding is None:
        return None
    try:
        pair = padding if isinstance(padding, tuple | list) or np.ndim(padding) else [padding] * 2
        low, high = sorted(map(operator.index, pair))
    except (TypeError, ValueError):
        raise UsageError("padding must be a whole number, or a pair of them") from None
    bits = 8 * dtype.itemsize
    least = -(1 << bits - 1) if dtype.kind == "i" else 0
    low, high = max(low, least), min(high, least + (1 << bits) - 1)
    return (low, high) if low <= high else None


def decode(data: Bytes, *, model: ModelLike = None, threads: int | None = None) -> Pixels:
    """The array that `encode` was given, in the same shape and type.

    Parameters
    ----------
    data : bytes-like
    model : Model or path, optional
        The model that `encode` was given. TSVQ_MODEL_PATH is searched too.
    threads : int, optional

    Raises
    ------
    FormatError
        If any byte is missing or altered.
    ModelError
        If the model is not found; the message names its hash.
    """
    return decode_container(Container.of_bytes(data), ModelStore(as_model(model)), threads)


def decode_container(container: Container, models: ModelStore, threads: int | None) -> Pixels:
    axes, threads = Axes.of_kind(container.kind), thread_count(threads)
    bodies = list(group_bodies(container))
    if len(bodies) == 1:
        return axes.from_stack(decode_group(bodies[0], models, threads))
    headers = [header for header, _ in matching_groups(iter(bodies), axes)]
    starts = list(accumulate((header.shape[0] for header in headers), initial=0))
    stack = np.empty((starts[-1], *headers[0].shape[1:]), headers[0].dtype)
    spare = max(1, threads // len(bodies))

    def fill(index: int) -> None:
        stack[starts[index] : starts[index + 1]] = decode_group(bodies[index], models, spare)

    thread_map(fill, range(len(bodies)), threads)
    return axes.from_stack(stack)


def group_bodies(container: Container) -> Iterator[Bytes]:
    for record in container.records():
        if record.holds != Holds.DATA or record.table:
            raise FormatError("damaged: an array holds nothing but groups")
        yield container.body(record)


def matching_groups(bodies: Iterator[Bytes], axes: Axes) -> Iterator[tuple[GroupHeader, Bytes]]:
    """Each group with its header, once it is known to continue the same array."""
    first, slices = None, 0
    for body in bodies:
        header = describe_group(body)
        first = first or header
        if (header.shape[1:], header.dtype) != (first.shape[1:], first.dtype):
            raise FormatError("damaged: the groups of an array differ in shape or type")
        slices += header.shape[0]
        axes.check(slices, header.shape[1])
        yield header, body


def preview(prefix: Bytes, *, model: ModelLike = None) -> Pixels:
    """A coarser picture from the first bytes of what `encode` returned.

    It needs transform vectors, or pixel vectors with raw paths, and at most one group of slices.
    """
    container = Container.of_bytes(prefix)
    axes, record = Axes.of_kind(container.kind), next(container.records())
    intact = b"".join(container.intact_chunks(record))
    return axes.from_stack(preview_start(intact, record.chunked, ModelStore(as_model(model))))


def preview_start(intact: Bytes, chunked: bool, models: ModelStore) -> Pixels:
    if not chunked:
        raise InputError(
            "no preview: that needs one lossy image, coded with transform vectors"
            " or with pixel vectors and raw paths"
        )
    if not intact:
        raise FormatError("too little of the file is intact for a preview")
    return preview_group(intact, models)
