import math

import numpy as np
import pytest

import tsvq_codec
from tests.pictures import scan
from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.errors import UsageError


def series(*noises):
    return np.concatenate([scan((16, 1, 64, 64), noise, noise)[:, 0] for noise in noises])


def slice_errors(pixels, data):
    return np.square(tsvq_codec.decode(data) - pixels.astype(float)).mean(axis=(1, 2))


def test_groups_are_even_and_bounded_in_memory():
    assert group_lengths((33, 1, 512, 512)) == [11, 11, 11]
    assert group_lengths((5, 1, 2000, 2000)) == [2, 2, 1]


@pytest.mark.parametrize("rate", [1, 3])
def test_easy_groups_give_their_bytes_to_hard_ones(rate):
    pixels = series(10, 80, 25)
    data = tsvq_codec.encode(pixels, rate=rate)
    errors = slice_errors(pixels, data)
    assert 0.97 <= 8 * len(data) / pixels.size / rate <= 1
    assert errors.max() < 1.7 * np.median(errors)


def test_large_slices_share_a_budget_by_a_sample_of_their_rows():
    pixels = np.concatenate([scan((9, 1, 400, 48), noise, noise)[:, 0] for noise in (12, 70)])
    errors = slice_errors(pixels, tsvq_codec.encode(pixels, rate=3))
    assert errors.max() < 1.25 * errors.min()


def test_constant_groups_leave_their_share_to_the_rest():
    pixels = series(30, 30)
    pixels[:16] = 1000
    data = tsvq_codec.encode(pixels, rate=1)
    assert 0.97 <= 8 * len(data) / pixels.size <= 1
    assert not slice_errors(pixels, data)[:16].any()


@pytest.mark.parametrize("seed", range(30))
def test_a_series_is_within_its_rate_or_wholly_exact(seed):
    rng = np.random.default_rng(seed)
    pixels = series(*rng.choice([0, 1, 30, 200], 2))[
        :, : rng.integers(8, 65), : rng.integers(8, 65)
    ]
    if seed % 2:
        pixels[:16] = 1000 + (rng.random(pixels[:16].shape) < 0.01)
    rate = 2 ** rng.uniform(-5, 1)
    data = tsvq_codec.encode(pixels, rate=rate)
    assert 8 * len(data) <= rate * pixels.size or not slice_errors(pixels, data).any()


@pytest.mark.parametrize(
    ("name", "number"),
    [("max_error", np.int64(2)), ("max_error", 2.0), ("psnr", np.uint8(45)), ("rate", np.uint8(1))],
)
def test_a_target_may_be_any_kind_of_number(name, number):
    pixels = series(20)[0]
    assert tsvq_codec.encode(pixels, **{name: number}) == tsvq_codec.encode(
        pixels, **{name: int(number)}
    )
    with pytest.raises(UsageError, match="must be"):
        tsvq_codec.encode(pixels, **{name: str(number)})


def test_a_psnr_is_of_the_whole_series_range():
    pixels = series(20, 20)
    pixels[16:] *= 3
    worst = slice_errors(pixels, tsvq_codec.encode(pixels, psnr=60))[:16].max()
    assert 60 <= 10 * math.log10(int(np.ptp(pixels)) ** 2 / worst) <= 60.2


@pytest.mark.parametrize("pixels", [series(3)[0], series(1, 40)])
def test_a_budget_that_lossless_coding_fits_gives_lossless(pixels):
    lossless_rate = 8 * len(tsvq_codec.encode(pixels)) / pixels.size
    assert np.array_equal(
        tsvq_codec.decode(tsvq_codec.encode(pixels, rate=1.01 * lossless_rate)), pixels
    )
    tight = tsvq_codec.encode(pixels, rate=0.95 * lossless_rate)
    assert 0.92 <= 8 * len(tight) / pixels.size / lossless_rate <= 0.95


def test_a_psnr_that_costs_more_than_lossless_gives_lossless():
    assert (
        encode_group(scan((1, 1, 64, 64)), None, Settings(psnr=120), Goal()).header.mode
        == "lossless"
    )


@pytest.mark.parametrize(
    ("shape", "why"), [((1, 1, 4, 4), "too few bytes"), ((1, 4, 64, 64), "alpha")]
)
def test_what_cannot_be_approximated_is_kept_exact_with_the_reason(shape, why):
    pixels = scan(shape)
    group = encode_group(pixels, None, Settings(rate=1), Goal(pixels.size // 8))
    assert np.array_equal(group.pixels, pixels)
    assert why in group.notices[0]


def test_a_bound_costs_no_more_than_lossless():
    rng = np.random.default_rng(1)
    spikes = (rng.random((128, 128)) < 0.02) * rng.integers(2, 900, (128, 128), np.int16)
    for pixels in (spikes, series(9)[:1].repeat(12, axis=0)):
        assert len(tsvq_codec.encode(pixels, max_error=1)) <= len(tsvq_codec.encode(pixels))


def test_noise_grows_by_no_more_than_a_small_header():
    noise = np.random.default_rng(0).integers(0, 65536, (3, 50, 50)).astype(np.uint16)
    assert len(tsvq_codec.encode(noise)) <= noise.nbytes + 24
