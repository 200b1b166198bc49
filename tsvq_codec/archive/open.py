"""`tsvq_codec.open`: reads single files, slices and volumes from an archive, all in memory."""

import io
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.archive.access.group_cache import GroupCache
from tsvq_codec.archive.access.lazy_array import LazyArray, array_of_groups
from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.deflating import gzipped
from tsvq_codec.archive.model_store import ModelLike, ModelStore, as_model
from tsvq_codec.archive.read.catalogue import ArchivedFile, Catalogue, PiecePlace
from tsvq_codec.archive.read.opening import archive_in, own_name
from tsvq_codec.archive.read.records import (
    DecodedRecord,
    checked_as_a_whole,
    decode_record,
    open_record,
)
from tsvq_codec.container.index import FOLDER_MODE, Entry
from tsvq_codec.errors import FormatError, InputError, NotInArchiveError, UsageError
from tsvq_codec.formats.dicom.header import is_dicom
from tsvq_codec.formats.identify import array_in, shape_frames
from tsvq_codec.formats.png import png_data
from tsvq_codec.storage.location import StrPath
from tsvq_codec.storage.stored_file import StoredFile
from tsvq_codec.threads import thread_count
from tsvq_codec.wire import Bytes

if TYPE_CHECKING:
    import pydicom

    from tsvq_codec.formats.array_format import ArrayHeader

_CACHE_BYTES = 1 << 28


def open(
    source: StrPath | BinaryIO,
    *,
    model: ModelLike = None,
    cache_bytes: int = _CACHE_BYTES,
    threads: int | None = None,
) -> "OpenArchive":
    """Open a .tsvq file for reading. Only what is asked for is read and decoded.

    Parameters
    ----------
    source : path, URL or binary file
        A binary file must be seekable, and stays the caller's to close.
    model : Model or path, optional
        A custom model that is neither in the archive nor beside it.
    cache_bytes : int
        The most memory that decoded groups may keep, 256 MiB by default.
    threads : int, optional
        For decoding one group; all cores by default.
    """
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "seek"):
            raise UsageError("source must be a path, a URL or a binary file")
        return OpenArchive(source, False, model, cache_bytes, threads)
    file = StoredFile(source)
    try:
        return OpenArchive(file, True, model, cache_bytes, threads)
    except BaseException:
        file.close()
        raise


class OpenArchive:
    """What `open` returns. It may be shared by threads, pickled, and used after a fork."""

    def __init__(
        self,
        file: BinaryIO,
        owns_file: bool,
        model: ModelLike,
        cache_bytes: int,
        threads: int | None,
    ) -> None:
        self._file, self._owns_file, self._model = file, owns_file, as_model(model)
        self._settings = (cache_bytes, threads)
        self._cache, self._threads = GroupCache(cache_bytes), thread_count(threads)
        if isinstance(file, StoredFile):
            self._archive, self._own_name = archive_in(file, self._model), own_name(file.location)
        else:
            self._archive, self._own_name = Archive(file, ModelStore(self._model)), ""
        self._names: list[str] | None = None
        self._series: dict[str, list[str]] | None = None
        self._array: LazyArray | None = None

    @property
    def names(self) -> list[str]:
        """The files, sorted. In an archive of one file it is the archive's name without .tsvq."""
        if self._names is None:
            archive = self._archive
            if not archive.is_folder:
                self._names = [] if archive.is_array else [self._own_name]
            else:
                self._names = sorted(archive.listed_names)
        return self._names

    @property
    def series(self) -> dict[str, list[str]]:
        """For each SeriesInstanceUID, its files in order of position along the slices' normal."""
        if self._series is None:
            if self._archive.hides_files:
                raise FormatError(f"{self._archive.faults[0]}, so a series may lack slices")
            found: dict[str, list[str]] = defaultdict(list)
            for entry in sorted(self._archive.entries.values(), key=_position):
                if entry.identifiers.series:
                    found[entry.identifiers.series].append(entry.name or self._own_name)
            self._series = dict(found)
        return self._series

    def read(self, name: str) -> bytes:
        """The bytes of the restored file."""
        file = self._find(name)
        parts = checked_as_a_whole(self._content(file), file.first_piece)
        return b"".join(gzipped(parts) if file.first_piece.layout.gzip else parts)

    def dataset(self, name: str) -> "pydicom.Dataset":
        """The restored DICOM file, as pydicom reads it."""
        from pydicom import dcmread

        data = self.read(name)
        if not is_dicom(data):
            raise InputError(f"{name} is not a DICOM file")
        return dcmread(io.BytesIO(data), force=True)

    def pixels(self, name: str) -> NDArray[Any]:
        """The file's stored values, shaped as pydicom, Pillow, nibabel or NumPy gives them."""
        file = self._find(name)
        head, frames, layout = b"", [], file.first_piece.layout
        for decoded, index in self._pieces(file):
            piece = decoded.pieces[index]
            if piece.number == 0:
                head = bytes(decoded.envelopes[index].head)
            if decoded.values is not None and piece.slices:
                frames.append(decoded.values[piece.in_group])
                layout = piece.layout
        pixels = shape_frames(head, np.concatenate(frames), layout) if frames else None
        return array_in(self.read(name)) if pixels is None else pixels

    def volume(self, series_uid: str) -> NDArray[Any]:
        """A series' stored values as slices x rows x columns, in the order of `series`.

        The frames of a multi-frame file keep their order, and colour adds a last axis.
        """
        if series_uid not in self.series:
            raise NotInArchiveError(f"the archive holds no series {series_uid}")
        stacks = []
        for name in self.series[series_uid]:
            pixels = self.pixels(name)
            stacks.append(pixels if pixels.ndim > self._frame_axes(name) else pixels[None])
        if len({stack.shape[1:] for stack in stacks}) > 1:
            raise InputError(f"the images of the series {series_uid} differ in size")
        return np.concatenate(stacks)

    @property
    def array(self) -> LazyArray:
        """The array that `encode` was given, or the pixels of an archive of one file."""
        if self._array is None:
            if self._archive.is_folder:
                raise InputError("this .tsvq file holds files, not an array: use pixels")
            if self._archive.is_array:
                self._array = array_of_groups(self._archive, self._cache, self._threads)
            else:
                self._array = self._array_of_file()
        return self._array

    def close(self) -> None:
        if self._owns_file:
            self._file.close()

    def __enter__(self) -> "OpenArchive":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        file, owns_file = self._file, self._owns_file
        if isinstance(file, io.BufferedReader | io.FileIO) and isinstance(file.name, str):
            file, owns_file = StoredFile(file.name), True
        return OpenArchive, (file, owns_file, self._model, *self._settings)

    def _find(self, name: str) -> ArchivedFile:
        archive = self._archive
        path = name if archive.is_folder or name != self._own_name else ""
        entry = archive.find(path) if archive.index else None
        catalogue: Catalogue | None = None
        if archive.index is None or archive.has_scanned:
            catalogue = archive.catalogue
        elif entry and entry.mode != FOLDER_MODE:
            # Files that share their records share a catalogue, which holds those records' bytes.
            span, find = (entry.start, entry.end), partial(archive.catalogue_of, [path])
            catalogue = self._cache.get(span, find, lambda _: entry.end - entry.start)
        if catalogue and path in catalogue.files:
            return catalogue.files[path]
        if catalogue and (entry or path in archive.names):
            raise FormatError(f"damaged: {name} is lost")
        raise NotInArchiveError(f"the archive holds no {name}")

    def _decoded(self, copies: Sequence[PiecePlace]) -> tuple[DecodedRecord, int]:
        """The first intact copy of a piece: its record, and its place there."""
        place, *spares = copies

        def decode() -> DecodedRecord:
            return decode_record(self._archive, open_record(place.record), self._threads)

        try:
            decoded = self._cache.get(place.record.record.start, decode, _held_bytes)
        except FormatError:
            if not spares:
                raise
            return self._decoded(spares)
        return decoded, place.index_in_record

    def _pieces(self, file: ArchivedFile) -> Iterator[tuple[DecodedRecord, int]]:
        chain = file.in_order()
        if chain is None:
            raise FormatError("damaged: a record is missing")
        return map(self._decoded, chain)

    def _content(self, file: ArchivedFile) -> Iterator[Bytes]:
        for decoded, index in self._pieces(file):
            head, frames, tail = decoded.content(index, self._threads)
            if decoded.pieces[index].layout.png and decoded.values is not None:
                frames = png_data(frames, rows=decoded.values.shape[2])
            yield from (head, frames, tail)

    def _frame_axes(self, name: str) -> int:
        """2, or 3 for a colour image."""
        for decoded, index in self._pieces(self._find(name)):
            if decoded.values is not None and decoded.pieces[index].slices:
                return 2 if decoded.values.shape[1] == 1 else 3
        return 2 if self.dataset(name).get("SamplesPerPixel", 1) == 1 else 3

    def _array_of_file(self) -> LazyArray:
        """A .npy file is read a few frames at a time, if its first axis is the slowest."""
        file = self._find(self._own_name)
        chain = file.in_order() or []
        slabs = [copies for copies in chain if copies[0].piece.slices]
        if slabs and slabs[0][0].piece.by_frames:
            decoded, index = self._decoded(chain[0])
            head = bytes(decoded.envelopes[index].head)
            if header := _plain_npy_header(head, frames=file.out_of - 2):
                read = partial(self._read_npy, slabs, header.shape, header.dtype, file.out_of - 2)
                return LazyArray(header.shape, header.dtype, 0, read)
        whole = self.pixels(self._own_name)
        return LazyArray(whole.shape, whole.dtype, None, lambda _: whole.copy())

    def _read_npy(
        self,
        slabs: list[list[PiecePlace]],
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        frames: int,
        positions: Sequence[int],
    ) -> NDArray[Any]:
        frames_a_position, data = frames // shape[0], bytearray()
        for position in positions:
            for frame in range(position * frames_a_position, (position + 1) * frames_a_position):
                copies = slabs[bisect_right(slabs, frame, key=_first_frame) - 1]
                decoded, index = self._decoded(copies)
                data += decoded.samples(index, frame - _first_frame(copies))
        return np.frombuffer(data, dtype).reshape(len(positions), *shape[1:])


def _first_frame(copies: Sequence[PiecePlace]) -> int:
    return copies[0].piece.number - 1


def _position(entry: Entry) -> tuple[int, int, str]:
    return entry.identifiers.position_um, entry.identifiers.number, entry.name


def _held_bytes(decoded: DecodedRecord) -> int:
    pixels = sum(part.nbytes for part in (decoded.values, decoded.spare) if part is not None)
    return pixels + sum(len(part) for e in decoded.envelopes for part in (*e[:2], *e.recipes))


def _plain_npy_header(head: bytes, frames: int) -> "ArrayHeader | None":
    """That of a .npy file in which each position along the first axis is some whole frames."""
    from tsvq_codec.formats.npy import Npy

    if not Npy().recognises(head):
        return None
    header = Npy().parse(head)
    return None if header.fortran_order or frames % header.shape[0] else header
