"""A fault that only costs bytes passes every round trip, so the sizes themselves are pinned."""

import numpy as np
import pydicom
import pytest
from PIL import Image

from tests.command import SAMPLES
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.method import Method
from tsvq_codec.codecs.settings import Goal, Settings


def sample(name):
    if name.endswith(".png"):
        return np.array(Image.open(SAMPLES / "png" / name))[None, None], None
    slices = [pydicom.dcmread(path).pixel_array for path in sorted(SAMPLES.glob(name))]
    return np.array(slices)[:, None], (-2000, -2000)


@pytest.mark.parametrize(
    ("name", "psnr", "size", "rmse"),
    [
        ("ct/001.dcm", 44, 3874, 10.89),
        ("ct/*.dcm", 44, 17736, 10.89),
        ("ct/*.dcm", 54, 78148, 3.521),
        ("mr-16bit.png", 38, 6487, 32.82),
        ("mr-8bit.png", 38, 6553, 2.958),
        ("xray-16bit.png", 46, 3029, 81.16),
        ("xray-8bit.png", 44, 1739, 1.593),
    ],
)
def test_the_transform_codec_keeps_its_size_at_a_psnr_and_its_error_at_that_size(
    name, psnr, size, rmse
):
    pixels, padding = sample(name)
    at_psnr = encode_group(pixels, padding, Settings(psnr=psnr), Goal())
    assert at_psnr.header.method == Method.TRANSFORM
    assert len(at_psnr.data) == pytest.approx(size, rel=0.01)
    at_size = encode_group(pixels, padding, Settings(rate=1), Goal(size))
    errors = at_size.pixels - pixels.astype(float)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(rmse, rel=0.01)
