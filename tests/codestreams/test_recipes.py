"""The kernels against the reference versions, patches, and limits."""

import numpy as np
import pytest
from pydicom import uid

from tests.codestreams.made_up import random_parameters, whole_copy_recipe, written
from tests.compressed_files import by_imagecodecs, by_openjpeg, by_pydicom_rle, frames_of
from tests.dicom_files import dataset
from tests.pictures import random_group
from tests.reference import recipes as reference
from tests.reference.rans import Fields
from tsvq_codec.codestreams.jpeg_2000 import Axis, Channel, Parameters
from tsvq_codec.codestreams.patch import apply_patch, make_patch
from tsvq_codec.codestreams.recipe import Encoder, rebuild
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.wire import Reader, Writer


@pytest.mark.parametrize("encoder", Encoder, ids=lambda encoder: encoder.name)
def test_the_kernels_agree_with_the_reference(encoder):
    rng = np.random.default_rng(encoder)
    for _ in range(25 if encoder == Encoder.JPEG_2000 else 80):
        longest = {Encoder.JPEG_2000: 24, Encoder.RLE: 150}.get(encoder, 40)
        samples = np.ascontiguousarray(random_group(rng, longest)[0][0].transpose(1, 2, 0))
        parameters = random_parameters(encoder, samples, rng)
        recipe = whole_copy_recipe(encoder, 8 * samples.itemsize, parameters)
        expected = reference.rebuild(recipe, samples)
        if len(expected) > 8:  # a patch cannot copy from nothing
            assert rebuild(recipe, samples) == expected


def test_the_reference_follows_real_recipes():
    long_runs = np.repeat(np.random.default_rng(0).integers(3, size=60), np.arange(60) ** 2 % 301)
    pixels = long_runs[:6000].reshape(10, 600).astype(np.uint8)
    for file in (
        by_openjpeg("12-bit", "-r 9,5,3,1 -n 3 -b 16,16", rows=32, columns=40),
        by_pydicom_rle(dataset(pixels)),
        by_imagecodecs(uid.JPEGLSLossless, pixels, fragments=4),
    ):
        [(stored, samples, recipe)] = frames_of(file)
        assert reference.rebuild(recipe, samples) == stored


def test_threads_do_not_change_the_bytes():
    pixels = np.random.default_rng(0).integers(200, size=(300, 500)).astype(np.uint16)
    [(stored, samples, recipe)] = frames_of(by_imagecodecs(uid.JPEG2000Lossless, pixels))
    assert rebuild(recipe, samples, threads=3) == stored and len(recipe) < 600


def test_a_patch_costs_a_few_bytes_for_each_difference():
    rng = np.random.default_rng(0)
    for _ in range(200):
        encoded = rng.integers(
            rng.choice([2, 256, 256]), size=rng.integers(3000), dtype="u1"
        ).tobytes()
        cuts = np.sort(rng.integers(len(encoded) + 1, size=rng.integers(6)))
        pieces = [encoded[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        original = b"".join(rng.bytes(2) + pieces[n][:-1] for n in rng.permutation(len(pieces)))
        patch = make_patch(encoded, original)
        assert apply_patch(Reader(patch), encoded) == original
        assert reference.patched(Fields(patch), encoded) == original
        assert len(set(encoded)) <= 2 or len(patch) <= 18 * len(pieces)


def test_a_patch_cannot_multiply_its_source():
    patch = Writer()
    patch.unsigned(5, *[0] * 5)
    patch.signed(0, *[-2000] * 4)
    patch.unsigned(*[0] * 5)
    with pytest.raises(LimitError):
        apply_patch(Reader(patch.data), bytes(1000))


@pytest.mark.parametrize(
    ("tile", "precinct", "what"), [(1, 0xFF, "tiles"), (999, 0, "code-blocks")]
)
def test_tiny_parts_of_a_large_frame_are_refused(tile, precinct, what):
    channel = Channel(8, False, 6, 6, 0, bytes([precinct]))
    parameters = Parameters(Axis(0, 0, tile), Axis(0, 0, tile), False, (channel,))
    recipe = whole_copy_recipe(Encoder.JPEG_2000, 8, written(parameters))
    with pytest.raises(LimitError, match=what):
        rebuild(recipe, np.zeros((200, 200, 1), np.uint8))


def test_an_unknown_encoder_is_refused():
    with pytest.raises(FormatError):
        rebuild(whole_copy_recipe(4, 8, b""), np.zeros((2, 2, 1), np.uint8))
