import math

import numpy as np
import pydicom
import pytest

from tests.command import SAMPLES, run
from tests.pictures import random_group
from tsvq_codec.codecs.peak import Extremes, robust_peak
from tsvq_codec.vectors.background import find_background

SLICES = sorted((SAMPLES / "ct").iterdir())
CT = np.array([pydicom.dcmread(path).pixel_array for path in SLICES])


def errors_after_the_command(folder, pixels):
    """Each slice's RMSE at 50 dB, with the pixels as one multi-frame file."""
    folder.mkdir()
    dataset = pydicom.dcmread(SLICES[0])
    dataset.NumberOfFrames, dataset.PixelData = len(pixels), pixels.tobytes()
    dataset.save_as(folder / "a.dcm")
    run("encode", folder / "a.dcm", "--psnr", 50, "-o", folder / "a.tsvq")
    run("decode", folder / "a.tsvq", "-o", folder / "b.dcm")
    squares = (pydicom.dcmread(folder / "b.dcm").pixel_array - pixels.astype(float)) ** 2
    return np.sqrt(squares.mean(axis=(1, 2), where=pixels != -2000))


@pytest.mark.parametrize("slices", [4, 20])
def test_a_spot_of_metal_does_not_coarsen_the_other_slices(tmp_path, slices):
    clean = CT[np.arange(slices) % len(CT)]
    spotted = clean.copy()
    spotted[0, 125:131, 125:131] = 30000
    before = errors_after_the_command(tmp_path / "clean", clean)
    after = errors_after_the_command(tmp_path / "spotted", spotted)
    assert np.abs(after[1:] / before[1:] - 1).max() < 0.1
    true_range = 30000 - int(clean[clean != -2000].min())
    assert 20 * math.log10(true_range / after.max()) >= 50


def peak(pixels, padding=(-2000, -2000)):
    return robust_peak([Extremes.of(pixels, find_background(pixels, padding))])


@pytest.mark.parametrize("value", [-30000, 3000, 30000])
def test_one_image_keeps_its_true_range_with_or_without_a_blurred_spot(value):
    image = CT[:1, None].copy()
    true_range = int(np.ptp(image[image != -2000]))
    assert peak(image) == true_range
    bell = np.outer(*[np.hanning(8)] * 2)
    image[0, 0, 124:132, 124:132] += (value * bell).astype(np.int16)
    assert peak(image) == pytest.approx(true_range, rel=0.1)


@pytest.mark.parametrize("seed", range(40))
def test_the_peak_is_within_the_true_range(seed):
    pixels, padding = random_group(np.random.default_rng(seed), 90)
    background = find_background(pixels, padding)
    shown = pixels if background is None else pixels[~background]
    true_range = int(np.ptp(shown.astype(int))) if shown.size else 0
    assert min(true_range, 1) <= peak(pixels, padding) <= true_range
