"""Arrays to the bytes of a .tsvq file and back, whole or a slice at a time.

A stack of 8- or 16-bit images is just its groups. Any other array is archived as a .npy file.
"""

import io
import operator
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import fields
from functools import partial
from itertools import accumulate, chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.lib.format import MAGIC_PREFIX
from numpy.typing import ArrayLike, NDArray

from tsvq_codec.archive.array_records import (
    NOT_AN_ARRAY,
    ArrayWriter,
    Axes,
    array_groups,
    is_stack,
    overhead_bytes,
)
from tsvq_codec.archive.model_store import ModelStore
from tsvq_codec.archive.report import Report
from tsvq_codec.codecs.goals import allowed_bytes, group_slices, longest_group, plan_series
from tsvq_codec.codecs.group_decoder import ModelFinder, decode_group, describe_group, preview_group
from tsvq_codec.codecs.group_encoder import CodedGroup, encode_group
from tsvq_codec.codecs.memory import threads_that_fit, working_bytes
from tsvq_codec.codecs.method import has_preview
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.container.framing import ARRAY, RecordType
from tsvq_codec.container.reader import Damage, RecordReader
from tsvq_codec.errors import FormatError, InputError, UsageError
from tsvq_codec.hashing import size_and_hash
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.options import EncodeOptions, ModelLike, as_model
from tsvq_codec.threads import thread_count, thread_map
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes, Reader

if TYPE_CHECKING:
    from tsvq_codec.archive.archive import Archive
    from tsvq_codec.container.entries import Entry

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
        floats can be approximated if their values are whole and span 16 bits, and else stay exact.
    rate, ratio, psnr, max_error : optional
        At most one target; see `Settings`. A rate or a ratio covers all the bytes returned.
        Pixels that cannot meet their target are kept exact, with a `UserWarning`.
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
    if is_stack(array, channel_axis):
        data, notices = _encode_stack(array, channel_axis, padding, settings, threads)
    else:
        data, notices = _encode_as_npy(array, channel_axis, padding, settings, threads)
    channels = 1 if channel_axis is None else max(array.shape[channel_axis], 1)
    allowed = allowed_bytes((1, channels, 1, array.size // channels), array.itemsize, settings)
    if allowed is not None and len(data) > allowed:
        _warn_of_missed_target(notices)
    return data


def _encode_stack(
    array: Pixels, channel_axis: int | None, padding: PaddingLike, settings: Settings, threads: int
) -> tuple[bytes, list[Notice]]:
    axes, file = Axes.of_array(array, channel_axis), io.BytesIO()
    parts, writer = split_stack(axes.to_stack(array), settings.group), ArrayWriter(file, axes)
    chunked = has_preview(settings) and len(parts) == 1
    groups = _code_groups(parts, padding, settings, threads, chunked, indexed=len(parts) > 1)
    for group in groups:
        writer.write(group.data, len(group.pixels), chunked and group.header.mode == "lossy")
    writer.close()
    return file.getvalue(), [notice for group in groups for notice in group.notices]


def _encode_as_npy(
    array: NDArray[Any],
    channel_axis: int | None,
    padding: PaddingLike,
    settings: Settings,
    threads: int,
) -> tuple[bytes, list[Notice]]:
    """For wide types and many axes, which a .npy header can describe."""
    from tsvq_codec.archive.write.packer import Packer
    from tsvq_codec.archive.write.plan import distinct_files
    from tsvq_codec.formats.npy import describe_array

    bounds = padding_range(padding, array.dtype)
    if array.dtype.kind not in "biufc":
        raise InputError(f"pixels must be numbers, not {array.dtype}")
    info, file = describe_array(array, channel_axis=channel_axis, padding=bounds), io.BytesIO()
    chosen = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    packer = Packer(
        distinct_files([info]), EncodeOptions(**chosen), threads, rate_covers_headers=True
    )
    notices = packer.write(file).notices
    return file.getvalue(), notices


def _warn_of_missed_target(notices: list[Notice]) -> None:
    reason = f": {notices[0].reason}" if notices else ""
    warnings.warn(f"the target is not met, and pixels were kept exact{reason}", stacklevel=3)


def _code_groups(
    parts: list[Pixels],
    padding: PaddingLike,
    settings: Settings,
    threads: int,
    chunked: bool,
    indexed: bool,
) -> list[CodedGroup]:
    """The groups of one series, within a target that also covers what the file adds to them."""
    first = parts[0]
    _, channels, rows, columns = first.shape
    shape = sum(map(len, parts)), channels, rows, columns
    bounds = padding_range(padding, first.dtype)
    budget_bytes = allowed_bytes(shape, first.itemsize, settings) or 0
    side_by_side = threads_that_fit(threads, working_bytes(first.shape, settings))
    native = first.dtype.newbyteorder("=")
    goals = plan_series(
        [partial(np.ascontiguousarray, part, native) for part in parts],
        shape,
        first.itemsize,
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
    return [stack[part] for part in group_slices(stack.shape, most_slices)]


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
    settings, writer = settings or Settings(), ArrayWriter(file, axes)
    length = longest_group(own.to_stack(first).shape[1:], settings.group)
    remaining, count = chain([first], images), 0
    while batch := list(islice(remaining, length)):
        if any((image.shape, image.dtype) != (first.shape, first.dtype) for image in batch):
            raise InputError("the slices differ in shape or type")
        count += len(batch)
        axes.check(count, 1)
        stack = axes.to_stack(np.stack(batch))
        [group] = _code_groups([stack], padding, settings, thread_count(threads), False, True)
        writer.write(group.data, len(stack))
        allowed = allowed_bytes(stack.shape, stack.itemsize, settings)
        if allowed is not None and len(group.data) > allowed:
            _warn_of_missed_target(list(group.notices))
    writer.close()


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
        return _decode_npy(data, models, thread_count(threads))
    return _decode_stack(reader, models, thread_count(threads))


def _decode_stack(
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


def _decode_npy(file: BinaryIO | Bytes, models: ModelStore, threads: int) -> NDArray[Any]:
    from tsvq_codec.archive.archive import Archive
    from tsvq_codec.archive.read.restoration import Restoration
    from tsvq_codec.formats.identify import array_in

    archive = Archive(file, models)
    if archive.is_folder:
        raise InputError(NOT_AN_ARRAY)
    restoration, content = Restoration(archive, threads, [""], whole=True), b""
    for _, parts in restoration.files(deflate=False):
        content = b"".join(parts)
    restoration.raise_if_damaged(strict=True)
    if not content.startswith(MAGIC_PREFIX):
        raise InputError(NOT_AN_ARRAY)
    return array_in(content)


def decode_slices(
    file: BinaryIO, *, model: ModelLike = None, threads: int | None = None
) -> Iterator[Pixels]:
    """Each slice of a file that `encode` or `encode_slices` wrote, a group at a time.

    `file` must be seekable, and is read from its current position to its end.
    """
    reader, models, threads = RecordReader(file), ModelStore(as_model(model)), thread_count(threads)
    if reader.header.kind < ARRAY:
        array = _decode_npy(file, models, threads)
        yield from array if array.ndim > 2 else [array]
        return
    axes = Axes.of_kind(reader.header.kind)
    for _, body in array_groups(reader):
        pixels = axes.from_stack(decode_group(body, models, threads))
        yield from np.moveaxis(pixels, int(axes.channel_axis == 0), 0) if axes.stacked else [pixels]


def read_array(archive: "Archive", threads: int) -> tuple[Pixels, Report, list[str]]:
    """The array of an archive that `is_array`, its report, and the faults that cost no pixel."""
    from tsvq_codec.archive.read.tally import tally_array, zeros_text

    damage = Damage()
    report = tally_array(archive, 0, damage).report(archive.size)
    if damage.zeros_after_end:
        report.notices.append(Notice(NoticeKind.LEFT_OUT, zeros_text(damage.zeros_after_end)))
    return (
        _decode_stack(archive.reader, archive.find_model, threads, Damage()),
        report,
        damage.faults,
    )


def entry_of_array(archive: "Archive") -> "Entry":
    """An array records nothing of the .npy file that it is restored as, so it is decoded."""
    from tsvq_codec.container.entries import Entry

    file, (pixels, report, faults) = io.BytesIO(), read_array(archive, threads=1)
    if faults:
        raise FormatError(faults[0])
    np.save(file, pixels)
    return Entry("", 0, 0, report.mode, *size_and_hash([file.getbuffer()]))


def preview(prefix: Bytes, *, model: ModelLike = None) -> Pixels:
    """A coarser picture from the first bytes of what `encode` returned.

    It needs transform vectors, or pixel vectors with raw paths, and at most one group of slices.
    """
    reader = RecordReader(prefix)
    axes = Axes.of_kind(reader.header.kind)
    return axes.from_stack(preview_group(_intact_start(reader), ModelStore(as_model(model))))


def preview_of(archive: "Archive") -> tuple[Pixels, Report]:
    """A group's worth of pixels from the intact start of an array or of one file."""
    intact = _intact_start(archive.reader)
    pixels, model_id = preview_group(intact, archive.find_model), describe_group(intact).model_id
    remark = Notice(NoticeKind.REMARK, f"a preview from {len(intact)} intact bytes of coded pixels")
    return pixels, Report("", None, "lossy", archive.size, model=model_id, notices=[remark])


def _intact_start(reader: RecordReader) -> Bytes:
    """That of the first group."""
    record = next((r for r in reader.records() if r.type == RecordType.DATA), None)
    if record is None:
        raise FormatError("damaged: it holds no file")
    if not record.chunked:
        raise InputError(
            "no preview: that needs one lossy image, coded with transform vectors"
            " or with pixel vectors and raw paths"
        )
    intact: Bytes = b"".join(reader.intact_chunks(record))
    if intact and reader.header.kind < ARRAY:
        body = Reader(intact)
        group_bytes = body.unsigned()
        intact = body.raw(min(group_bytes, body.remaining))
    if not intact:
        raise FormatError("too little of the file is intact for a preview")
    return intact
