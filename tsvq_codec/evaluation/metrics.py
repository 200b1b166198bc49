"""What became of slices: error, structure, mean, noise and details. Background is left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec.codecs.quality import Quality, pooled_psnr
from tsvq_codec.evaluation import metrics_kernel
from tsvq_codec.vectors.background import Mask, Pixels

_REGION_PIXELS = 16 * 16
_BLOCK_PIXELS = 4 * 4
# In a uniform region the means of 4 x 4 blocks explain little of the variance: a sixteenth with
# white noise, more with a CT kernel's correlated noise, and most of it where there is an edge.
_MOST_BLOCK_SHARE = 0.4
_MOST_REGION_DEVIATION = 0.05  # of the peak
_LEAST_DETAIL_CONTRAST = 0.02  # of the peak
_LEAST_DETAIL_DEVIATIONS = 6  # of its surroundings; noise alone rarely reaches this


@dataclass
class SliceSums:
    """In stored units. The channels of a colour image count one by one."""

    quality: Quality
    error: int = 0  # signed
    ssim: float = 0
    windows: int = 0
    regions: int = 0  # uniform ones
    worst_region_bias: float = 0
    variance_before: float = 0  # within the uniform regions
    variance_after: float = 0
    details: int = 0
    contrast_before: float = 0
    contrast_after: float = 0

    def add_plane(self, before: Pixels, after: Pixels, background: Mask) -> None:
        """The two planes agree in the background."""
        common, peak = np.result_type(before, after), self.quality.peak
        first, second = (np.ascontiguousarray(each, common) for each in (before, after))
        planes = first, second, background.view(np.uint8)
        self.error += int(after.sum(dtype=np.int64)) - int(before.sum(dtype=np.int64))
        ssim, windows = metrics_kernel.ssim_sum(*planes, max(peak, 1))
        self.ssim += ssim
        self.windows += windows
        self._add_uniform_regions(metrics_kernel.region_sums(*planes), peak)
        details, contrast_before, contrast_after = metrics_kernel.bright_details(
            *planes, max(math.ceil(_LEAST_DETAIL_CONTRAST * peak), 1), _LEAST_DETAIL_DEVIATIONS
        )
        self.details += details
        self.contrast_before += contrast_before
        self.contrast_after += contrast_after

    def _add_uniform_regions(self, sums: np.ndarray, peak: int) -> None:
        mean, other_mean, square, other_square, hidden, block_square = sums / _REGION_PIXELS
        variance, other_variance = square - mean**2, other_square - other_mean**2
        block_variance = block_square / _BLOCK_PIXELS - mean**2
        uniform = (hidden == 0) & (block_variance <= _MOST_BLOCK_SHARE * variance)
        uniform &= variance <= (_MOST_REGION_DEVIATION * peak) ** 2
        biases = (other_mean - mean)[uniform].tolist()
        self.regions += len(biases)
        self.worst_region_bias = max([self.worst_region_bias, *biases], key=abs)
        self.variance_before += float(variance[uniform].sum())
        self.variance_after += float(other_variance[uniform].sum())


def figures(slices: Sequence[tuple[float, SliceSums]]) -> dict[str, Any]:
    """Of some slices, each with the factor that turns its stored units into those of the result."""
    samples = max(sum(each.quality.samples for _, each in slices), 1)
    windows = sum(each.windows for _, each in slices)
    squared_error = sum(scale**2 * each.quality.squared_error for scale, each in slices)
    biases = [scale * each.worst_region_bias for scale, each in slices if each.regions]
    noise_before = math.sqrt(sum(scale**2 * each.variance_before for scale, each in slices))
    noise_after = math.sqrt(sum(scale**2 * each.variance_after for scale, each in slices))
    contrast_before = sum(abs(scale) * each.contrast_before for scale, each in slices)
    contrast_after = sum(abs(scale) * each.contrast_after for scale, each in slices)
    return {
        "psnr": pooled_psnr([each.quality for _, each in slices]),
        "peak": max(abs(scale) * each.quality.peak for scale, each in slices),
        "rmse": math.sqrt(squared_error / samples),
        "max_error": max(abs(scale) * each.quality.max_error for scale, each in slices),
        "ssim": sum(each.ssim for _, each in slices) / windows if windows else None,
        "mean_bias": sum(scale * each.error for scale, each in slices) / samples,
        "uniform_regions": sum(each.regions for _, each in slices),
        "worst_region_bias": max(biases, key=abs, default=None),
        "noise_change": noise_after / noise_before - 1 if noise_before else None,
        "details": sum(each.details for _, each in slices),
        "contrast_kept": contrast_after / contrast_before if contrast_before else None,
    }
