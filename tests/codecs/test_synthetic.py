import lzma

import numpy as np
import pydicom
import pytest

import tsvq_codec
from tests.command import SAMPLES, SHARED, needs_shared, run
from tests.golden import cases_groups as cases
from tests.pictures import mutations, random_group, scan
from tests.reference.group import decode_group as reference_decode
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.method import Method
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.codecs.synthetic.encode.patterns import Patterns
from tsvq_codec.errors import FormatError, NewerFormatError, TsvqError

GROUPS = {
    name: np.moveaxis(pixels, 2, 0)[None] if options else pixels.reshape(-1, 1, *pixels.shape[-2:])
    for name, pixels, options in cases.arrays()
}


def coded(pixels, **settings):
    return encode_group(pixels, None, Settings(**settings), Goal())


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("lzma", Method.PALETTE),
        ("bzip2", Method.PALETTE),
        ("reduced-enlarged", Method.REDUCED),
        ("reduced-rotated", Method.REDUCED),
        ("reduced-compressed", Method.REDUCED),
        ("masked-text", Method.LOSSLESS),
    ],
)
def test_each_kind_beats_prediction_and_xz_and_both_decoders_agree(name, method):
    pixels = GROUPS[name]
    group, predicted = coded(pixels), coded(pixels, effort="fast")
    assert group.header.method == method
    assert len(group.data) < 0.95 * len(predicted.data)
    assert len(group.data) < len(lzma.compress(np.moveaxis(pixels, 1, 3).tobytes()))
    assert np.array_equal(decode_group(group.data, {}.get), pixels)
    assert np.array_equal(reference_decode(group.data, {}), pixels)


def test_repeats_among_too_many_colours_for_a_palette_go_through_lzma():
    pixels = np.random.default_rng(0).integers(256, size=(1, 3, 64, 100), dtype=np.uint8)
    pixels[..., 60:] = pixels[..., :40]
    group = coded(pixels)
    assert group.header.method == Method.COMPRESSED and len(group.data) < 0.65 * pixels.nbytes
    assert np.array_equal(decode_group(group.data, {}.get), pixels)


@pytest.mark.parametrize("bits", [12, 16])
def test_a_wrong_label_of_sign_costs_a_few_bytes(bits):
    signed = len(tsvq_codec.encode(cases.labelled_unsigned(16).view(np.int16)))
    assert len(tsvq_codec.encode(cases.labelled_unsigned(bits))) <= signed + 16


@pytest.mark.parametrize("target", [{"max_error": 2}, {"ratio": 8}, {"psnr": 35}, {"ratio": 12}])
def test_a_page_of_text_is_kept_exact_where_that_meets_a_lossy_target(target):
    page = cases.page(240, 320)
    assert tsvq_codec.encode(page, **target) == tsvq_codec.encode(page)


@needs_shared
@pytest.mark.parametrize(
    "name", ["cases/dose-page.dcm", "cases/enlarged.dcm", "formats/dicom/US1_UNCR.dcm"]
)
def test_a_whole_file_takes_no_more_than_xz(name, tmp_path):
    run("encode", SHARED / name, "-o", tmp_path / "a.tsvq")
    assert (tmp_path / "a.tsvq").stat().st_size <= len(lzma.compress((SHARED / name).read_bytes()))


def test_ordinary_scans_get_no_trial():
    slices = [pydicom.dcmread(path).pixel_array for path in (SAMPLES / "ct").iterdir()]
    for pixels in (np.array(slices)[:, None], slices[0][None, None], scan((3, 1, 80, 80))):
        assert not Patterns.of(pixels, len(coded(pixels).data))


@pytest.mark.parametrize("seed", range(60))
def test_any_group_comes_back_when_enlarged_tiled_or_wrapped(seed):
    rng = np.random.default_rng(seed)
    pixels, _ = random_group(rng)
    for axis in (2, 3):
        pixels = pixels.repeat(rng.integers(1, rng.integers(2, 5), pixels.shape[axis]), axis)
    pixels = np.tile(pixels, rng.integers(1, 4, 2))
    if seed % 2:
        pixels = (pixels - int(np.median(pixels))).view(
            rng.choice(["i", "u"]) + pixels.dtype.str[2]
        )
    data = coded(pixels).data
    decoded = decode_group(data, {}.get)
    assert decoded.dtype == pixels.dtype
    assert np.array_equal(decoded, pixels)


@pytest.mark.parametrize("name", GROUPS)
def test_damaged_data_is_refused_or_has_the_shape_that_it_claims(name):
    pixels, refused = GROUPS[name], 0
    data = coded(pixels).data
    for damaged in mutations(data[4:], np.random.default_rng(0), 150):
        try:
            assert decode_group(data[:4] + damaged, {}.get).shape[:2] == pixels.shape[:2]
        except TsvqError:
            refused += 1
    assert refused > 75


def test_what_a_later_release_may_add_asks_for_it():
    for data in (bytes([7, 0, 1, 1]), bytes([0xC4, 1, 0, 1, 1]), bytes([4, 0, 1, 1, 4])):
        with pytest.raises(NewerFormatError, match="newer tsvq"):
            decode_group(data, {}.get)


def test_reduced_groups_do_not_nest():
    wrapper, stored = bytes([5, 0, 1, 1, 0, 8, 3, 0, 0]), bytes([0, 0, 1, 1, 254])
    assert decode_group(wrapper + stored, {}.get).item() == 1
    with pytest.raises(FormatError, match="wrong kind"):
        decode_group(2 * wrapper + stored, {}.get)
