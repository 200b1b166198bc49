"""`tsvq_codec.open`: reads single files, slices and volumes from an archive."""

import gzip
import io
import operator
import os
from collections import defaultdict
from typing import TYPE_CHECKING, Any, BinaryIO

from numpy.typing import NDArray

from tsvq_codec.archive.archive import Archive, archive_in, own_name
from tsvq_codec.archive.lazy_array import LazyArray, array_of_groups, array_of_npy
from tsvq_codec.archive.model_store import ModelStore
from tsvq_codec.archive.read.cache import CACHE_BYTES, GroupCache
from tsvq_codec.archive.read.files import Assembler, completed
from tsvq_codec.archive.read.images import frame_bytes, frame_pixels, pixels_of, volume_of
from tsvq_codec.container.entries import FOLDER_MODE, Entry
from tsvq_codec.errors import FormatError, InputError, NotInArchiveError, UsageError
from tsvq_codec.formats import gzipped
from tsvq_codec.formats.dicom.header import is_dicom
from tsvq_codec.options import ModelLike, as_model
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.store import StoredFile, StrPath
from tsvq_codec.threads import thread_count

if TYPE_CHECKING:
    import pydicom

_START_BYTES = 1 << 15  # enough to tell a DICOM file


def open(
    source: StrPath | BinaryIO,
    *,
    model: ModelLike = None,
    cache_bytes: int = CACHE_BYTES,
    cache: GroupCache | None = None,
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
    cache : GroupCache, optional
        One that several open archives share, in place of `cache_bytes`.
    threads : int, optional
        For decoding one group; all cores by default.
    """
    cache = cache or GroupCache(cache_bytes)
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "seek"):
            raise UsageError("source must be a path, a URL or a binary file")
        return OpenArchive(source, False, model, cache, threads)
    file = locate(source).open()
    try:
        return OpenArchive(file, True, model, cache, threads)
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
        cache: GroupCache,
        threads: int | None,
    ) -> None:
        self._file, self._owns_file, self._model = file, owns_file, as_model(model)
        self._settings = (cache, threads)
        if isinstance(file, StoredFile):
            self._archive, self._own_name = archive_in(file, self._model), own_name(file.location)
        else:
            self._archive, self._own_name = Archive(file, ModelStore(self._model)), ""
        self._assembler = Assembler(self._archive, thread_count(threads), cache)
        self._names: list[str] | None = None
        self._series: dict[str, list[str]] | None = None
        self._array: LazyArray | None = None

    @property
    def names(self) -> list[str]:
        """The files, sorted. In an archive of one file it is the archive's name without .tsvq."""
        if self._names is None:
            if self._archive.is_folder:
                self._names = sorted(self._archive.names)
            else:
                self._names = [] if self._archive.is_array else [self._own_name]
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

    def entry(self, name: str) -> Entry:
        """What the archive lists of a file: its size, mode and identifiers."""
        entry = self._archive.find(self._path(name))
        if entry is None or entry.mode == FOLDER_MODE:
            raise NotInArchiveError(f"the archive holds no {name}")
        return completed(self._archive, [entry], hashes=False)[0]

    def read(self, name: str) -> bytes:
        """The bytes of the restored file."""
        return b"".join(self._assembler.parts(self._path(name)))

    def stream(self, name: str) -> BinaryIO:
        """The restored file, for one thread to read and to seek in. It is decoded as it is read."""
        return self._assembler.stream(self._path(name))

    def head(self, name: str) -> bytes:
        """The bytes before the file's pixels; of a stored file, up to its first 16 MiB."""
        return self._assembler.head(self._path(name))

    def dataset(self, name: str) -> "pydicom.Dataset":
        """The restored DICOM file, as pydicom reads it."""
        return _dataset(io.BytesIO(self.read(name)), name, stop_before_pixels=False)

    def header(self, name: str) -> "pydicom.Dataset":
        """The elements of a DICOM file that come before its pixels. No pixels are decoded."""
        is_stored = not self._assembler.file(self._path(name)).frame_count
        with self.stream(name) if is_stored else io.BytesIO(self.head(name)) as file:
            return _dataset(file, name, stop_before_pixels=True)

    def pixels(self, name: str) -> NDArray[Any]:
        """The file's stored values, shaped as pydicom, Pillow, nibabel or NumPy gives them."""
        return pixels_of(self._assembler, self._path(name))

    def frame(self, name: str, index: int, raw: bool = False) -> NDArray[Any]:
        """One frame of `pixels`, counted from 0. Only its group is decoded.

        With `raw`, a DICOM file's YCbCr stays as it is, unless it is lossy JPEG.
        """
        return frame_pixels(self._assembler, self._path(name), operator.index(index), raw)

    def frame_bytes(self, name: str, index: int) -> bytes:
        """One frame as the file has it: its samples, or its codestream without item tags."""
        return frame_bytes(self._assembler, self._path(name), operator.index(index))

    def volume(self, series_uid: str) -> NDArray[Any]:
        """A series' stored values as slices x rows x columns, in the order of `series`.

        The frames of a multi-frame file keep their order, and colour adds a last axis. An image
        that the archive holds twice is taken once.

        Raises
        ------
        InputError
            If the images are not parallel, or differ in size or spacing.
        """
        if series_uid not in self.series:
            raise NotInArchiveError(f"the archive holds no series {series_uid}")
        return volume_of(self._assembler, list(map(self._path, self.series[series_uid])))

    @property
    def array(self) -> LazyArray:
        """The array that `encode` was given, or the pixels of an archive of one file."""
        if self._array is None:
            if self._archive.is_folder:
                raise InputError("this .tsvq file holds files, not an array: use pixels")
            lazy_array = array_of_groups if self._archive.is_array else array_of_npy
            self._array = lazy_array(self._assembler)
        if self._array is None:
            whole = self.pixels(self._own_name)
            self._array = LazyArray(whole.shape, whole.dtype, None, lambda _: whole.copy())
        return self._array

    def close(self) -> None:
        self._assembler.forget()
        if self._owns_file:
            self._file.close()

    def __enter__(self) -> "OpenArchive":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        file, owns_file = self._file, self._owns_file
        if isinstance(file, io.BufferedReader | io.FileIO) and isinstance(file.name, str):
            file, owns_file = locate(file.name).open(), True
        return OpenArchive, (file, owns_file, self._model, *self._settings)

    def _path(self, name: str) -> str:
        """The archive of one file has no name for it."""
        return "" if name == self._own_name and not self._archive.is_folder else name


def _position(entry: Entry) -> tuple[int, int, str]:
    return entry.identifiers.position_um, entry.identifiers.number, entry.name


def _dataset(file: BinaryIO, name: str, stop_before_pixels: bool) -> "pydicom.Dataset":
    from pydicom import dcmread

    start = file.read(_START_BYTES)
    file.seek(0)
    if not is_dicom(start):
        raise InputError(f"{name} is not a DICOM file")
    if start.startswith(gzipped.SIGNATURE):
        file = io.BytesIO(gzip.decompress(file.read()))
    return dcmread(file, force=True, stop_before_pixels=stop_before_pixels)
