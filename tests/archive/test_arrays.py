import io

import numpy as np
import pytest

import tsvq_codec
from tests.dicom_files import ct_pixels
from tsvq_codec.errors import FormatError, InputError, UsageError


def picture(shape, dtype, seed=0):
    random = np.random.default_rng(seed)
    ramp = np.indices(shape).sum(axis=0) % 90
    return (ramp + random.integers(0, 30, shape) - 60 * (np.dtype(dtype).kind == "i")).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", "<i2", ">u2", ">i2"])
@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [
        ((1, 1), None),
        ((1, 9, 7), None),
        ((37, 9, 7), None),
        ((9, 7, 3), -1),
        ((3, 9, 7), 0),
        ((9, 7, 1), 2),
        ((20, 9, 7, 3), 3),
        ((4, 20, 9, 7), 0),
    ],
)
def test_shape_type_and_values_come_back(shape, channel_axis, dtype):
    pixels = picture(shape, dtype)
    back = tsvq_codec.decode(tsvq_codec.encode(pixels, channel_axis=channel_axis))
    assert (back.shape, back.dtype) == (pixels.shape, pixels.dtype)
    assert np.array_equal(back, pixels) and back.flags.writeable and back.flags.c_contiguous


def test_threads_do_not_change_the_bytes():
    pixels = picture((40, 32, 32), "i2")
    assert len({tsvq_codec.encode(pixels, ratio=6, threads=n) for n in (1, 2, 5)}) == 1


@pytest.mark.parametrize("dtype", ["i4", ">u4", "i8", "u8", "f4", ">f8", "u2"])
@pytest.mark.parametrize("shape", [(5, 4, 40, 40), (1, 1, 40, 40)])
def test_wide_types_and_more_axes_are_coded_as_well_as_narrow_ones(shape, dtype):
    narrow = ct_pixels(shape[0] * shape[1], 40)
    pixels = (narrow.astype(int) + (0 if dtype == "u2" else 10**6)).astype(dtype).reshape(shape)
    data = tsvq_codec.encode(pixels)
    back = tsvq_codec.decode(data)
    assert back.dtype == pixels.dtype and np.array_equal(back, pixels) and back.flags.writeable
    assert len(data) < 1.05 * len(tsvq_codec.encode(narrow)) + 500
    bounded = tsvq_codec.decode(tsvq_codec.encode(pixels, max_error=3))
    assert np.abs(bounded.astype(float) - pixels).max() <= 3


@pytest.mark.parametrize("slices", [1, 40])
def test_a_rate_covers_all_the_bytes_of_a_wide_array(slices):
    pixels = ct_pixels(slices, 96).astype("f4")
    assert 0.85 < 8 * len(tsvq_codec.encode(pixels, rate=2)) / (2 * pixels.size) <= 1


@pytest.mark.parametrize("odd", [0.5, np.nan, -0.0, np.inf, 1e6])
@pytest.mark.filterwarnings("ignore:the target is not met")
def test_values_that_do_not_fit_sixteen_bits_are_stored_exactly(odd):
    pixels = ct_pixels(2).astype("f8")
    pixels[1, 2, 3] = odd
    for target in ({}, {"ratio": 10}):
        assert tsvq_codec.decode(tsvq_codec.encode(pixels, **target)).tobytes() == pixels.tobytes()


@pytest.mark.parametrize(
    "pixels", [np.full((4, 4), "a"), np.zeros(4, "u1"), np.zeros((0, 4), "u1"), np.zeros(3)]
)
def test_other_arrays_are_refused(pixels):
    with pytest.raises(InputError, match="pixels must be"):
        tsvq_codec.encode(pixels)


@pytest.mark.parametrize("options", [{"padding": 0.5}, {"padding": (1, 2, 3)}, {"channel_axis": 3}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(UsageError):
        tsvq_codec.encode(np.zeros((3, 4, 4), "u1"), **options)


@pytest.mark.parametrize("channel_axis", [None, 0, -1])
@pytest.mark.parametrize("count", [1, 16, 35])
def test_a_stream_decodes_as_slices_and_as_an_array(count, channel_axis):
    pixels = picture((count, 3, 3) if channel_axis is None else (count, 3, 5, 3), "u2")
    file = io.BytesIO()
    tsvq_codec.encode_slices(iter(pixels), file, channel_axis=channel_axis)
    assert np.array_equal(tsvq_codec.decode(file.getvalue()), pixels)
    file.seek(0)
    assert np.array_equal(list(tsvq_codec.decode_slices(file)), pixels)


def test_a_stream_that_was_cut_short_is_not_taken_for_whole():
    def slices():
        yield from picture((40, 4, 4), "u1")
        yield np.zeros((5, 5), "u1")

    file = io.BytesIO()
    with pytest.raises(InputError, match="differ"):
        tsvq_codec.encode_slices(slices(), file)
    with pytest.raises(FormatError, match="truncated"):
        tsvq_codec.decode(file.getvalue())
