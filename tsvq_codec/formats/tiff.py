"""Finds the JPEG tiles and strips of TIFF files, such as the SVS files of slide scanners."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tsvq_codec.codestreams.lossy_jpeg.decoder import MAX_GROUP_BYTES
from tsvq_codec.formats.image import JpegRun, Unmodelled
from tsvq_codec.formats.jpeg import frame_samples
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import StoredFile

_JPEG_COMPRESSION = 7
_MOST_GAP_BYTES = 16  # between two tiles of a run. Writers align tiles, or put sizes around them
_MOST_PAGES = 1 << 16
_MOST_TILES = 1 << 22
_TRIED_TILES = 3  # a page is stored if its first few tiles cannot be rebuilt


class _Tile(NamedTuple):
    start: int
    size: int
    tables: bytes
    samples: int


class _OpenSource(StoredFile):
    def __init__(self, source: Source) -> None:
        self._source, self.size = source, source.size

    def _read(self, start: int, count: int) -> bytes:
        return self._source.read(start, count)


def find_runs(source: Source) -> list[JpegRun]:
    """In the file's order, without overlaps. Raises `Unmodelled` if the file is to be stored."""
    runs: list[JpegRun] = []
    sizes: list[int] = []
    end = 0
    for tile in sorted(_tiles(source)):
        if tile.start < end:  # blank tiles often share their bytes
            continue
        gap = tile.start - end
        if runs and gap <= _MOST_GAP_BYTES and runs[-1][2:] == tile[2:]:
            sizes[-1] += gap
            sizes.append(tile.size)
        else:
            sizes = [tile.size]
            runs.append(JpegRun(tile.start, sizes, tile.tables, tile.samples))
        end = tile.start + tile.size
    if not runs:
        raise Unmodelled("a TIFF file without sequential JPEG tiles or strips")
    return runs


def _tiles(source: Source) -> list[_Tile]:
    import logging

    import tifffile

    # Without a handler, what tifffile logs about an odd file would go to standard error.
    if not (logger := logging.getLogger("tifffile")).hasHandlers():
        logger.addHandler(logging.NullHandler())
    tiles: list[_Tile] = []
    claimed = 0
    try:
        # The flags keep tifffile from reading the pages of these kinds in ways of their own.
        with tifffile.TiffFile(
            _OpenSource(source), name="", is_lsm=False, is_ndpi=False, is_scanimage=False
        ) as tiff:
            for page in _pages(tiff):
                claimed += len(page.dataoffsets)
                if claimed > _MOST_TILES:
                    raise Unmodelled(f"more TIFF tiles than the limit of {_MOST_TILES}")
                if page.compression == _JPEG_COMPRESSION:
                    tiles += _page_tiles(source, page)
    except (Unmodelled, OSError):
        raise
    except Exception as error:  # tifffile raises errors of many kinds on damaged files
        raise Unmodelled("a TIFF file whose directories cannot be read") from error
    return tiles


def _pages(tiff: Any) -> Iterator[Any]:
    """With those of SubIFDs, in which OME-TIFF has a pyramid's smaller levels."""
    seen: set[int] = set()
    waiting = [tiff.pages]
    while waiting:
        for page in waiting.pop():
            if page.offset in seen:
                break
            seen.add(page.offset)
            if len(seen) > _MOST_PAGES:
                raise Unmodelled(f"more TIFF pages than the limit of {_MOST_PAGES}")
            yield page
            if page.subifds:
                waiting.append(page.pages)


def _page_tiles(source: Source, page: Any) -> list[_Tile]:
    tables = bytes(page.jpegtables or b"")
    spans = [
        (int(start), int(size))
        for start, size in zip(page.dataoffsets, page.databytecounts, strict=False)
        if 0 < size <= MAX_GROUP_BYTES - _MOST_GAP_BYTES and 0 < start <= source.size - size
    ]
    for start, size in spans[:_TRIED_TILES]:
        try:
            samples = frame_samples(source, start, size, tables)
        except Unmodelled:
            continue
        return [_Tile(start, size, tables, samples) for start, size in spans]
    return []
