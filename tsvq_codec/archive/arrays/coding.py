"""Arrays to the bytes of a .tsvq file, and back.

A stack of 8- or 16-bit images is just its groups. Any other array is archived as a .npy file.
"""

import io
import operator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsvq_codec.archive.arrays.axes import Axes, is_stack
from tsvq_codec.archive.arrays.groups import ArrayWriter, array_groups, overhead_bytes
from tsvq_codec.archive.model_store import ModelLike, ModelStore, as_model
from tsvq_codec.codecs.goals import allowed_bytes, group_lengths, plan_series
from tsvq_codec.codecs.group_decoder import ModelFinder, decode_group, preview_group
from tsvq_codec.codecs.group_encoder import CodedGroup, encode_group
from tsvq_codec.codecs.memory import threads_that_fit, working_bytes
from tsvq_codec.codecs.method import has_preview
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.container.framing import ARRAY
from tsvq_codec.container.reader import Damage, RecordReader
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
    group: int | None = None,
    padding: PaddingLike = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> bytes:
    """Compress an image or a series. With no target and no model, nothing is lost.

    Parameters
    ----------
    pixels : array_like
        Numbers whose last two axes, but for any channels, are rows and columns. Wider integers and
        floats are coded if their values are whole and span 16 bits, and otherwise stored exactly.
    rate, ratio, psnr, max_error : optional
        At most one target; see `Settings`. A rate or a ratio covers all the bytes returned.
        Pixels that cannot meet their target are kept exact.
    model : Model or path, optional
        Takes the built-in model's place, and is needed again to decode.
    paths : {"entropy", "raw"}
    effort : {"fast", "default", "best"}
        How hard lossless and bounded coding tries.
    group : int, optional
        The most slices in a group, up to 16. 1 gives the quickest random access.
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
    settings = Settings(rate, ratio, psnr, max_error, as_model(model), paths, effort, group)
    array, threads = np.asarray(pixels), thread_count(threads)
    if not is_stack(array, channel_axis):
        from tsvq_codec.archive.arrays.as_npy import encode_as_npy

        bounds = padding_range(padding, array.dtype)
        return encode_as_npy(array, channel_axis, bounds, settings, threads)
    axes, file = Axes.of_array(array, channel_axis), io.BytesIO()
    stack = axes.to_stack(array)
    several = len(group_lengths(stack.shape, settings.group)) > 1
    chunked, writer = has_preview(settings) and not several, ArrayWriter(file, axes)
    for coded in code_stack(stack, padding, settings, threads, chunked, indexed=several):
        writer.write(coded, chunked and coded.header.mode == "lossy")
    writer.close()
    return file.getvalue()


def code_stack(
    stack: Pixels,
    padding: PaddingLike,
    settings: Settings,
    threads: int,
    chunked: bool,
    indexed: bool,
) -> list[CodedGroup]:
    """The groups of one series, within a target that also covers what the file adds to them."""
    bounds, parts = padding_range(padding, stack.dtype), split_stack(stack, settings.group)
    budget_bytes = allowed_bytes(stack.shape, stack.itemsize, settings) or 0
    side_by_side = threads_that_fit(threads, working_bytes(parts[0].shape, settings))
    native = stack.dtype.newbyteorder("=")
    goals = plan_series(
        [partial(np.ascontiguousarray, part, native) for part in parts],
        stack.shape,
        stack.itemsize,
        bounds,
        settings,
        overhead_bytes(len(parts), budget_bytes, chunked, indexed),
        partial(thread_map, threads=side_by_side),
    )
    within = threads // min(side_by_side, len(parts))

    def code(index: int) -> CodedGroup:
        return encode_group(parts[index], bounds, settings, goals[index], within)

    return thread_map(code, range(len(parts)), side_by_side)


def split_stack(stack: Pixels, most_slices: int | None = None) -> list[Pixels]:
    """A view for each group."""
    ends = pairwise(accumulate(group_lengths(stack.shape, most_slices), initial=0))
    return [stack[start:end] for start, end in ends]


def padding_range(padding: Any, dtype: np.dtype[Any]) -> Padding:
    """The caller's padding as a range of the values that this type has."""
    if padding is None:
        return None
    try:
        pair = padding if isinstance(padding, tuple | list) or np.ndim(padding) else [padding] * 2
        low, high = sorted(map(operator.index, pair))
    except (TypeError, ValueError):
        raise UsageError("padding must be a whole number, or a pair of them") from None
    if dtype.kind in "iu":
        low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
    return (low, high) if low <= high else None


def decode(data: Bytes, *, model: ModelLike = None, threads: int | None = None) -> NDArray[Any]:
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
    reader, models = RecordReader(data), ModelStore(as_model(model))
    if reader.header.kind < ARRAY:
        from tsvq_codec.archive.arrays.as_npy import decode_npy

        return decode_npy(data, models, thread_count(threads))
    return decode_array(reader, models, thread_count(threads))


def decode_array(
    reader: RecordReader, find_model: ModelFinder, threads: int, damage: Damage | None = None
) -> Pixels:
    axes, groups = Axes.of_kind(reader.header.kind), list(array_groups(reader, damage))
    first, first_body = groups[0]
    if len(groups) == 1:
        return axes.from_stack(decode_group(first_body, find_model, threads))
    starts = list(accumulate((header.shape[0] for header, _ in groups), initial=0))
    stack = np.empty((starts[-1], *first.shape[1:]), first.dtype)
    side_by_side = threads_that_fit(threads, working_bytes(first.shape))
    within = threads // min(side_by_side, len(groups))

    def fill(index: int) -> None:
        pixels = decode_group(groups[index][1], find_model, within)
        stack[starts[index] : starts[index + 1]] = pixels

    thread_map(fill, range(len(groups)), side_by_side)
    return axes.from_stack(stack)


def preview(prefix: Bytes, *, model: ModelLike = None) -> Pixels:
    """A coarser picture from the first bytes of what `encode` returned.

    It needs transform vectors, or pixel vectors with raw paths, and at most one group of slices.
    """
    reader = RecordReader(prefix)
    axes, record = Axes.of_kind(reader.header.kind), next(reader.records())
    intact = b"".join(reader.intact_chunks(record))
    return axes.from_stack(preview_start(intact, record.chunked, ModelStore(as_model(model))))


def preview_start(intact: Bytes, chunked: bool, find_model: ModelFinder) -> Pixels:
    if not chunked:
        raise InputError(
            "no preview: that needs one lossy image, coded with transform vectors"
            " or with pixel vectors and raw paths"
        )
    if not intact:
        raise FormatError("too little of the file is intact for a preview")
    return preview_group(intact, find_model)
