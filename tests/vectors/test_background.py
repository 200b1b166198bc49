import numpy as np
import pytest

from tests.pictures import outside_circle, scan
from tsvq_codec.vectors.areas_kernel import keep_long_runs
from tsvq_codec.vectors.background import find_background

OUTSIDE = outside_circle(64, 64)


def test_undeclared_constant_is_found_slice_by_slice():
    pixels = scan((3, 1, 64, 64))
    pixels[0, 0, OUTSIDE], pixels[2, 0, OUTSIDE] = -2000, 0
    found = find_background(pixels, None)
    assert np.array_equal(found[:, 0], [OUTSIDE, np.zeros_like(OUTSIDE), OUTSIDE])


def test_declared_range_and_a_constant_below_the_rest_are_both_found():
    pixels = scan((1, 1, 64, 64))
    pixels[..., OUTSIDE] = -1000
    pixels[0, 0, 30, 30:33] = -3000, -2999, -2998
    assert np.array_equal(find_background(pixels, (-3000, -2990)), pixels <= -1000)


def test_a_rare_or_near_constant_is_not_background():
    rare, near = scan((1, 1, 64, 64)), scan((1, 1, 64, 64))
    rare[0, 0, :3] = 0
    near[..., OUTSIDE] = near.min() - 100
    assert find_background(rare, None) is None
    assert find_background(near, None) is None


@pytest.mark.parametrize(
    ("levels", "dtype"),
    [([0, 255], "u1"), ([0, 250, 251], "u1"), ([0, 4095], "u2"), (range(0, 2570, 257), "u2")],
)
def test_pictures_with_few_levels_have_no_background(levels, dtype):
    pixels = np.random.default_rng(0).choice(levels, (1, 1, 32, 32)).astype(dtype)
    assert find_background(pixels, None) is None


def test_padding_that_the_type_cannot_hold_marks_nothing():
    assert find_background(np.zeros((1, 1, 4, 4), np.uint8), (-2000, -2000)) is None


def test_long_runs_and_those_at_the_sides_are_kept():
    rng = np.random.default_rng(0)
    for columns in range(1, 90):
        mask = rng.random((20, columns)) < rng.choice([0.3, 0.9, 0.97], (20, 1))
        expected = mask.copy()
        for row in expected:
            for start, stop in np.flatnonzero(np.diff(row, prepend=0, append=0)).reshape(-1, 2):
                row[start:stop] = stop - start >= 9 or start == 0 or stop == columns
        plane = np.where(mask, 3, 10).astype(np.uint8)
        ends = np.count_nonzero(np.diff(expected))
        assert keep_long_runs(plane, mask.view(np.uint8), 9) == (expected.sum(), ends, 7 * ends)
        assert np.array_equal(mask, expected)


@pytest.mark.parametrize("seed", range(200))
def test_a_far_constant_follows_the_stated_rule(seed):
    rng = np.random.default_rng(seed)
    limits = np.iinfo(rng.choice(["u2", "i2"]))
    steps = rng.choice([0, 1, 12, 13, 100, 101, 900, 40000], 5)
    values = np.minimum(limits.min + rng.choice([0, 500, 65400]) + np.cumsum(steps), limits.max)
    pixels = rng.choice(values, (1, 1, 90, 70), p=rng.dirichlet([0.5] * 5)).astype(limits.dtype)
    padding = (int(rng.choice(values)),) * 2 if seed % 2 else None
    expected = pixels == padding[0] if padding else np.zeros(pixels.shape, bool)
    used, counts = np.unique(pixels[~expected].astype(int), return_counts=True)
    gaps = np.diff(used)
    if len(used) > 2 and counts[0] > 0.05 * pixels.size and gaps[0] > max(100, 8 * gaps[1]):
        expected |= pixels == used[0]
    found = find_background(pixels, padding)
    assert np.array_equal(found, expected) if expected.any() else found is None
