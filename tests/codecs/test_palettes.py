"""Palettes, drawn groups and byte planes."""

import lzma

import numpy as np
import pytest

import tsvq_codec
from tests.command import SHARED, needs_shared, run
from tests.golden import cases_palettes as cases
from tests.golden.cases_groups import page
from tests.pictures import mutations, random_group, scan
from tests.reference import drawn as reference_drawn
from tests.reference.group import decode_group as reference_decode
from tests.reference.rans import Fields
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.group_header import DTYPES
from tsvq_codec.codecs.method import Method
from tsvq_codec.codecs.settings import EFFORTS, Goal, Settings
from tsvq_codec.codecs.synthetic.drawn import read_drawn, write_drawn
from tsvq_codec.codecs.synthetic.encode.ranking import Ranking
from tsvq_codec.errors import FormatError, TsvqError
from tsvq_codec.wire import Reader, Writer

GROUPS = {
    name: np.moveaxis(pixels, 2, 0)[None] if options else pixels.reshape(-1, 1, *pixels.shape[-2:])
    for name, pixels, options in cases.arrays()
}


def coded(pixels, **settings):
    return encode_group(pixels, None, Settings(**settings), Goal()).data


def methods(data):
    """Of a group, and of its ranks if it has a palette."""
    fields = Fields(data)
    method, *_ = (fields.unsigned() for _ in range(6))
    if method % 8 != Method.PALETTE:
        return (method % 8,)
    fields.counted()
    return Method.PALETTE, fields.unsigned() % 8


def same_bits(decoded, pixels):
    form = decoded.shape, decoded.dtype
    return form == (pixels.shape, pixels.dtype) and decoded.tobytes() == pixels.tobytes()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("palette-colours", (Method.PALETTE, Method.LOSSLESS)),
        ("palette-reduced", (Method.REDUCED,)),
        ("palette-floats", (Method.PALETTE, Method.LOSSLESS)),
        ("palette-slices", (Method.PALETTE, Method.LOSSLESS)),
        ("drawn", (Method.PALETTE, Method.COMPRESSED)),
        ("planes-floats", (Method.COMPRESSED,)),
        ("planes-doubles", (Method.COMPRESSED,)),
        ("planes-integers", (Method.COMPRESSED,)),
        ("planes-rows", (Method.COMPRESSED,)),
    ],
)
def test_each_kind_beats_xz_and_both_decoders_agree(name, expected):
    pixels = GROUPS[name]
    data = coded(pixels)
    assert methods(data) == expected
    assert len(data) < len(lzma.compress(np.moveaxis(pixels, 1, 3).tobytes()))
    assert same_bits(decode_group(data, {}.get), pixels)
    assert same_bits(reference_decode(data, {}), pixels)


@pytest.mark.parametrize("seed", range(60))
def test_any_bits_of_any_type_come_back(seed):
    rng = np.random.default_rng(seed)
    pixels, dtype = random_group(rng)[0], DTYPES[seed % len(DTYPES)]
    count = rng.choice([1, 3, 300, 70_000])
    values = np.frombuffer(rng.bytes(4 * count * dtype.itemsize), dtype).reshape(4, count)
    pixels = values[np.arange(pixels.shape[1])[:, None, None], pixels[:, :1].astype(int) % count]
    data = coded(pixels, effort=EFFORTS[seed % 3])
    assert same_bits(decode_group(data, {}.get), pixels)


@pytest.mark.parametrize("seed", range(12))
def test_both_decoders_agree_on_any_drawn_group(seed):
    pixels, writer = np.tile(random_group(np.random.default_rng(seed), 20)[0][:, :1], 2), Writer()
    write_drawn(writer, pixels)
    assert same_bits(read_drawn(Reader(writer.data), pixels.shape, pixels.dtype), pixels)
    decoded = reference_drawn.decode(Fields(writer.data), pixels.shape)
    assert same_bits(decoded.astype(pixels.dtype), pixels)


def test_the_golden_case_of_a_drawn_group_is_one():
    ranks, writer = Ranking.of(GROUPS["drawn"]).ranks, Writer()
    write_drawn(writer, ranks)
    assert coded(GROUPS["drawn"]).endswith(writer.data)


def test_a_drawn_slice_of_pure_noise_takes_several_streams():
    pixels, writer = (
        np.random.default_rng(0).integers(65536, size=(1, 1, 9, 6000), dtype="u2"),
        Writer(),
    )
    write_drawn(writer, pixels)
    assert Reader(writer.data).unsigned() < 9
    assert same_bits(read_drawn(Reader(writer.data), pixels.shape, pixels.dtype), pixels)


@pytest.mark.parametrize(("count", "method"), [(65536, Method.PALETTE), (65537, Method.COMPRESSED)])
def test_ranks_reach_as_far_as_sixteen_bits(count, method):
    values = np.sort(np.random.default_rng(0).normal(size=count))
    pixels = values[np.arange(1 << 19).reshape(1, 1, -1, 1024) % count]
    data = coded(pixels, effort="fast")
    assert methods(data)[0] == method
    assert same_bits(decode_group(data, {}.get), pixels)


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8", "i4"])
@pytest.mark.parametrize("slopes", [[1234.567], [1234.567, 345.1, 999.3, 501.7]])
def test_a_rescaled_scan_costs_what_the_scan_does(slopes, dtype):
    counts = scan((4, 1, 256, 256), noise=20)
    rescaled = (counts * np.reshape(slopes, (-1, 1, 1, 1)) - 1e5).astype(dtype)
    assert len(coded(rescaled)) < 1.03 * len(coded(counts))


@pytest.mark.parametrize("target", [{"max_error": 2}, {"ratio": 8}, {"psnr": 35}])
def test_floats_stay_exact_under_any_target(target):
    assert coded(GROUPS["palette-floats"], **target) == coded(GROUPS["palette-floats"])


def test_ultrasound_and_text_need_neither_lzma_nor_bzip2(monkeypatch):
    monkeypatch.delattr("lzma.compress")
    monkeypatch.delattr("bz2.compress")
    for pixels in (cases.doppler(256, 256), np.stack([page(), page() // 2, 255 - page()], -1)):
        assert same_bits(tsvq_codec.decode(tsvq_codec.encode(pixels, channel_axis=-1)), pixels)


@needs_shared
def test_a_doppler_file_takes_less_than_xz(tmp_path):
    run("encode", SHARED / "cases/open/doppler.dcm", "-o", tmp_path / "a.tsvq")
    assert (tmp_path / "a.tsvq").stat().st_size < 14_428


@pytest.mark.parametrize("name", GROUPS)
def test_damaged_data_is_refused_or_has_the_shape_that_it_claims(name):
    pixels, refused = GROUPS[name], 0
    data = coded(pixels)
    start = 4 + (data[0] >= 128)
    for damaged in mutations(data[start:], np.random.default_rng(0), 150):
        try:
            assert decode_group(data[:start] + damaged, {}.get).shape == pixels.shape
        except TsvqError:
            refused += 1
    assert refused > 30


def test_a_palette_is_checked():
    palette, table = bytes([6, 0, 1, 1, 1, 2]), bytes([6, 0, 0, 1, 2, 70, 80])
    ranks = bytes([0, 0, 1, 1])
    assert decode_group(palette + table + ranks + b"\1", {}.get).item() == 80
    with pytest.raises(FormatError, match="beyond its palette"):
        decode_group(palette + table + ranks + b"\2", {}.get)
    with pytest.raises(FormatError, match="wrong kind"):
        decode_group(2 * (palette + table) + ranks + b"\1", {}.get)
    with pytest.raises(FormatError, match="does not suit its type"):
        decode_group(bytes([64 + 5, 0, 1, 1]), {}.get)
