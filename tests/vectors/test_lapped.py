import numpy as np
import pytest
from scipy.fft import dct

from tsvq_codec.vectors import holes_kernel, lapped_kernel, rows_kernel
from tsvq_codec.vectors.lapped import cosines, folded, lapped_bases, plain_lapping


def transform(pixels, low, analysis):
    size = len(analysis)
    down, across = (-(-side // size) for side in pixels.shape)
    bands = np.zeros((size * size, down * across + rows_kernel.CHUNK), np.float32)
    lapped_kernel.analyze(pixels, low, analysis, bands, 0, down, 0)
    return bands, down


def test_without_lapping_it_is_the_dct():
    pixels = np.random.default_rng(0).integers(-999, 999, (8, 16)).astype(np.int16)
    bands, _ = transform(pixels, -999, folded(*lapped_bases(np.eye(4)))[0])
    expected = dct(dct(pixels[:, 8:] + 999, norm="ortho", axis=0), norm="ortho", axis=1)
    assert bands[:, 1].reshape(8, 8) == pytest.approx(expected, abs=1e-2)


def test_the_closed_form_filter_has_its_published_coding_gain():
    analysis = lapped_bases(plain_lapping(8, 1.0))[0]
    covariance = 0.95 ** abs(np.subtract.outer(range(16), range(16)))
    variances = np.diag(analysis @ covariance @ analysis.T)
    assert -10 * np.log10(variances).mean() == pytest.approx(9.22, abs=0.02)


@pytest.mark.parametrize("size", [4, 8, 16, 32])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_synthesis_undoes_analysis_at_any_shape(size, dtype):
    rng, limits = np.random.default_rng(size), np.iinfo(dtype)
    analysis, synthesis = folded(*lapped_bases(plain_lapping(size)))
    for shape in [(1, 1), (size, 17 * size), *rng.integers(1, 90, (6, 2))]:
        pixels = rng.integers(limits.min, limits.max + 1, shape).astype(dtype)
        bands, down = transform(pixels, limits.min, analysis)
        restored = np.zeros_like(pixels)
        lapped_kernel.synthesize(bands, synthesis, 1, limits.min, limits.max, restored, 0, down + 1)
        assert np.array_equal(restored, pixels)


def test_planes_are_mixed_in_place():
    planes = np.random.default_rng(1).normal(size=(3, 560)).astype(np.float32)
    expected = dct(planes, norm="ortho", axis=0)
    rows_kernel.mix_planes(
        planes, np.pad(cosines(3).T, [(0, 0), (0, 1)]).astype("f4", order="C"), 0, 560
    )
    assert planes == pytest.approx(expected, abs=1e-5)


def test_a_hole_is_filled_smoothly_and_nothing_else_changes():
    ramp = np.add.outer(np.arange(50), np.arange(71)).astype(np.int16) * 10 - 500
    hidden = np.zeros(ramp.shape, bool)
    hidden[20:29, 30:41] = True
    filled = np.where(hidden, 30000, ramp).astype(np.int16)
    holes_kernel.fill_holes(filled, hidden.view(np.uint8), -500, filled)
    assert np.array_equal(filled[~hidden], ramp[~hidden])
    assert abs(filled - ramp).max() < 50
