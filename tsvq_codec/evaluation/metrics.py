"""What became of a slice's structure, mean, noise and small details. Background is left out."""

import math
from dataclasses import dataclass

import numpy as np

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
class Fidelity:
    """Sums for one slice, in stored units. The channels of a colour image count one by one."""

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

    @classmethod
    def of(cls, original: Pixels, other: Pixels, background: Mask | None, peak: int) -> "Fidelity":
        """Of two arrays of channels x rows x columns, which agree in the background."""
        fidelity, common = cls(), np.result_type(original, other)
        masks = np.zeros(original.shape, bool) if background is None else background
        least_contrast = max(math.ceil(_LEAST_DETAIL_CONTRAST * peak), 1)
        for before, after, mask in zip(original, other, masks.view(np.uint8), strict=True):
            planes = np.ascontiguousarray(before, common), np.ascontiguousarray(after, common), mask
            fidelity.error += int(after.sum(dtype=np.int64)) - int(before.sum(dtype=np.int64))
            ssim, windows = metrics_kernel.ssim_sum(*planes, max(peak, 1))
            fidelity.ssim += ssim
            fidelity.windows += windows
            fidelity._add_uniform_regions(metrics_kernel.region_sums(*planes), peak)
            details, contrast_before, contrast_after = metrics_kernel.bright_details(
                *planes, least_contrast, _LEAST_DETAIL_DEVIATIONS
            )
            fidelity.details += details
            fidelity.contrast_before += contrast_before
            fidelity.contrast_after += contrast_after
        return fidelity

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
