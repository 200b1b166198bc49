# mypy: ignore-errors
"""Passes over a plane and its approximation. The two planes and the mask have one shape.

The mask marks the background, where the two planes must agree.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t, int32_t)
Index = cython.typedef(cython.Py_ssize_t)
Reals = cython.typedef(cython.pointer[cython.double])


def ssim_sum(
    original: cython.const[sample][:, ::1],
    other: cython.const[sample][:, ::1],
    mask: cython.const[uint8_t][:, ::1],
    peak: cython.double,
) -> tuple[float, int]:
    """The sum of SSIM over the 7 x 7 windows whose centres are not marked, and their number.

    The constants and the sample covariance are those of Wang, Bovik, Sheikh and Simoncelli (2004).
    """
    columns: Index = original.shape[1]
    # Sums down each column of the window's rows. They are whole numbers, so they do not drift.
    scratch: cython.double[:, ::1] = np.zeros((5, columns))
    firsts: Reals = cython.address(scratch[0, 0])
    seconds: Reals = cython.address(scratch[1, 0])
    squares: Reals = cython.address(scratch[2, 0])
    products: Reals = cython.address(scratch[3, 0])
    scores: Reals = cython.address(scratch[4, 0])
    luminance_floor: cython.double = (0.01 * peak) ** 2 * 49 * 49
    contrast_floor: cython.double = (0.03 * peak) ** 2 * 49 * 48
    count: int64_t = 0
    y: Index
    x: Index
    with cython.nogil:
        for y in range(original.shape[0]):
            top: Index = max(y - 7, 0)
            leaving: cython.double = y >= 7
            for x in range(columns):
                a: cython.double = original[y, x]
                b: cython.double = other[y, x]
                old_a: cython.double = original[top, x] * leaving
                old_b: cython.double = other[top, x] * leaving
                firsts[x] += a - old_a
                seconds[x] += b - old_b
                squares[x] += a * a + b * b - (old_a * old_a + old_b * old_b)
                products[x] += a * b - old_a * old_b
            if y < 6:
                continue
            centres: cython.pointer[cython.const[uint8_t]] = cython.address(mask[y - 3, 0])
            for x in range(columns - 6):
                a, b = _seven(firsts + x), _seven(seconds + x)
                luminance: cython.double = a * a + b * b
                covariance: cython.double = 49 * _seven(products + x) - a * b
                variances: cython.double = 49 * _seven(squares + x) - luminance
                scores[x] += (
                    (1 - centres[x + 3])
                    * (2 * a * b + luminance_floor)
                    * (2 * covariance + contrast_floor)
                    / ((luminance + luminance_floor) * (variances + contrast_floor))
                )
            for x in range(columns - 6):
                count += 1 - centres[x + 3]
    return float(np.sum(scratch[4])), count


@cython.cfunc
@cython.inline
@cython.nogil
def _seven(values: Reals) -> cython.double:
    return values[0] + values[1] + values[2] + values[3] + values[4] + values[5] + values[6]


def region_sums(
    original: cython.const[sample][:, ::1],
    other: cython.const[sample][:, ::1],
    mask: cython.const[uint8_t][:, ::1],
) -> np.ndarray:
    """Six numbers for each whole region of 16 x 16 pixels, as 6 x rows x columns of regions.

    They are the sums of the original, of the other, of the squares of each, and of the mask, and
    the sum of the squared sums of the original's 4 x 4 blocks.
    """
    down: Index = original.shape[0] // 16
    across: Index = original.shape[1] // 16
    result = np.zeros((6, down, across))
    out: cython.double[:, :, ::1] = result
    strip: cython.double[:, ::1] = np.zeros((5, 16 * across + 1))  # sums down four rows
    band: Index
    kind: Index
    block: Index
    row: Index
    x: Index
    with cython.nogil:
        for band in range(4 * down):
            strip[:, :] = 0
            for row in range(4 * band, 4 * band + 4):
                for x in range(16 * across):
                    a: cython.double = original[row, x]
                    b: cython.double = other[row, x]
                    strip[0, x] += a
                    strip[1, x] += b
                    strip[2, x] += a * a
                    strip[3, x] += b * b
                for x in range(16 * across):
                    strip[4, x] += mask[row, x]
            for block in range(4 * across):
                for kind in range(5):
                    four: Reals = cython.address(strip[kind, 4 * block])
                    total: cython.double = four[0] + four[1] + four[2] + four[3]
                    out[kind, band >> 2, block >> 2] += total
                    if kind == 0:
                        out[5, band >> 2, block >> 2] += total * total
    return result


def bright_details(
    original: cython.const[sample][:, ::1],
    other: cython.const[sample][:, ::1],
    mask: cython.const[uint8_t][:, ::1],
    least_contrast: int32_t,
    least_deviations: cython.double,
) -> tuple[int, float, float]:
    """The number of small bright details, and the sum of their contrasts before and after.

    A detail is the brightest pixel of a 9 x 9 square that has no background. Its contrast is its
    height above the mean of the square's rim. In the original it must stand `least_contrast` above
    the middles of the four sides, and `least_deviations` of the rim's own spread above its mean.
    """
    count: Index = 0
    before: cython.double = 0
    after: cython.double = 0
    y: Index
    x: Index
    i: Index
    j: Index
    with cython.nogil:
        for y in range(4, original.shape[0] - 4):
            for x in range(4, original.shape[1] - 4):
                centre: int32_t = original[y, x]
                beside: int32_t = max(original[y, x - 4], original[y, x + 4])
                upright: int32_t = max(original[y - 4, x], original[y + 4, x])
                if centre - max(beside, upright) < least_contrast:
                    continue
                if centre < max(original[y, x - 1], original[y, x + 1], original[y - 1, x]):
                    continue
                rim: cython.double = 0
                squares: cython.double = 0
                other_rim: cython.double = 0
                rivals: Index = 0
                for i in range(-4, 5):
                    for j in range(-4, 5):
                        value: int32_t = original[y + i, x + j]
                        # Of several equally bright pixels, the first counts.
                        rivals += (value + (9 * i + j < 0) > centre) + mask[y + i, x + j]
                        if i * i == 16 or j * j == 16:
                            rim += value
                            squares += cython.cast(cython.double, value) * value
                            other_rim += other[y + i, x + j]
                    if rivals:
                        break
                contrast: cython.double = centre - rim / 32
                variance: cython.double = (squares - rim * rim / 32) / 31
                if not rivals and contrast * contrast >= least_deviations**2 * variance:
                    count += 1
                    before += contrast
                    after += other[y, x] - other_rim / 32
    return count, before, after
