"""The JPEG tiles and strips of TIFF files are found, and every TIFF file comes back."""

import io
import struct
from contextlib import suppress
from itertools import accumulate, pairwise

import numpy as np
import pytest
import tifffile
from PIL import Image

import tsvq_codec
from tests.codestreams.made_up_jpeg import by_pillow, pictures
from tests.command import SHARED, spawn
from tests.pictures import mutations
from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.formats.tiff import find_runs
from tsvq_codec.storage.source import Source

PICTURE = pictures(1, 128, 192)[0]
JPEG = {"compression": "jpeg", "photometric": "rgb"}


def by_tifffile(*, levels=False, **options):
    with tifffile.TiffWriter(file := io.BytesIO(), **options) as tiff:
        tiff.write(PICTURE, tile=(64, 64), subifds=int(levels), **JPEG)
        if levels:
            tiff.write(PICTURE[::2, ::2], tile=(64, 64), subfiletype=1, **JPEG)
    return file.getvalue()


def by_libtiff(compression="jpeg"):
    """Strips of 32 rows, whose tables are in the tag JPEGTables."""
    image = Image.fromarray(PICTURE)
    image.save(file := io.BytesIO(), "TIFF", compression=compression, strip_size=32 * 192 * 3)
    return file.getvalue()


def with_tiles(change):
    """`change` edits the lists of offsets and of sizes."""
    with tifffile.TiffFile(file := io.BytesIO(by_tifffile())) as tiff:
        page = tiff.pages[0]
        offsets, sizes = list(page.dataoffsets), list(page.databytecounts)
        change(offsets, sizes)
        page.tags["TileOffsets"].overwrite(offsets)
        page.tags["TileByteCounts"].overwrite(sizes)
    return file.getvalue()


def shared_and_missing(offsets, sizes):
    offsets[1], sizes[1] = offsets[0], sizes[0]
    offsets[3], sizes[3] = 0, 0
    offsets[5] += 1 << 20


def backwards_with_gaps(offsets, sizes):
    offsets.reverse()
    sizes[:] = [size - 1 for size in reversed(sizes)]


def frames_in(data):
    return [
        data[start:end]
        for run in find_runs(Source.of_bytes(data))
        for start, end in pairwise(accumulate(run.sizes, initial=run.start))
    ]


def coded_size(data, tmp_path):
    (tmp_path / "in").write_bytes(data)
    tsvq_codec.encode_file(tmp_path / "in", tmp_path / "a.tsvq")
    tsvq_codec.decode_file(tmp_path / "a.tsvq", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data
    return (tmp_path / "a.tsvq").stat().st_size


FILES = {
    "tiles": (by_tifffile, 6),
    "big-endian BigTIFF": (lambda: by_tifffile(bigtiff=True, byteorder=">"), 6),
    "SubIFDs": (lambda: by_tifffile(levels=True), 8),
    "strips with tables": (by_libtiff, 4),
    "shared and missing tiles": (lambda: with_tiles(shared_and_missing), 3),
    "tiles out of order": (lambda: with_tiles(backwards_with_gaps), 6),
}


@pytest.mark.parametrize("name", FILES)
def test_the_frames_are_found_and_the_file_shrinks(name, tmp_path):
    make, count = FILES[name]
    data = make()
    assert [frame[:2] for frame in frames_in(data)] == [b"\xff\xd8"] * count
    assert coded_size(data, tmp_path) < 0.85 * len(data)


def test_a_plain_jpeg_file_shrinks(tmp_path):
    data = by_pillow(pictures(1, 256, 256)[0], quality=90)
    assert coded_size(data, tmp_path) < 0.85 * len(data)


def test_a_real_slide_shrinks(tmp_path):
    path = SHARED / "cine-and-slides/train/slides/aperio-cmu-1.svs"
    if not path.exists():
        pytest.skip("../shared is absent")
    assert len(frames_in(path.read_bytes())) == 205
    assert coded_size(path.read_bytes(), tmp_path) < 0.65 * path.stat().st_size


@pytest.mark.parametrize("data", [by_libtiff("tiff_lzw"), b"II*\0"], ids=["LZW", "cut short"])
def test_any_other_tiff_is_stored(data, tmp_path):
    with pytest.raises(Unmodelled, match="TIFF"):
        frames_in(data)
    coded_size(data, tmp_path)


@pytest.mark.parametrize("target", ["itself", "beyond the end"])
def test_a_wrong_link_to_the_next_page_ends_the_search_silently(target, tmp_path):
    data = bytearray(by_tifffile())
    link = 10 + 12 * struct.unpack_from("<H", data, 8)[0]
    struct.pack_into("<I", data, link, 8 if target == "itself" else 1 << 30)
    assert len(frames_in(bytes(data))) == 6
    (tmp_path / "a.tif").write_bytes(data)
    assert spawn("encode", tmp_path / "a.tif", "--quiet") == (b"", b"")


def test_the_runs_of_a_damaged_file_lie_in_order_within_it():
    rng, found = np.random.default_rng(0), 0
    for data in mutations(by_tifffile(levels=True), rng, 300):
        with suppress(Unmodelled):
            runs = find_runs(Source.of_bytes(data))
            ends = [end for run in runs for end in (run.start, run.start + sum(run.sizes))]
            assert [0, *ends, len(data)] == sorted([0, *ends, len(data)])
            found += 1
    assert 0 < found < 300
