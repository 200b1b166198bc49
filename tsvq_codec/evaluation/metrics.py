"""The error of any approximation, by the encoder's rule: the background is left out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.quality import Quality
from tsvq_codec.vectors.background import Mask, Pixels

_WINDOW = 7  # scikit-image's default
_BAND_PIXELS = 1 << 19  # frames are measured a band at a time, which bounds memory


def slice_quality(original: Pixels, other: Pixels, background: Mask | None, peak: int) -> Quality:
    """Of channels x rows x columns."""
    rows = _band_rows(original)
    squared = largest = 0
    for top in range(0, original.shape[1], rows):
        band = np.s_[:, top : top + rows]
        errors = np.subtract(original[band], other[band], dtype=np.int64)
        if background is not None:
            errors[background[band]] = 0
        squared += int(np.vdot(errors, errors))
        largest = max(largest, int(errors.max()), -int(errors.min()))
    left_out = 0 if background is None else int(np.count_nonzero(background))
    return Quality(squared, original.size - left_out, largest, peak)


def ssim(original: Pixels, other: Pixels, background: Mask | None, peak: int) -> float | None:
    """The mean over the 7x7 windows whose centres count; None if there are none."""
    from skimage.metrics import structural_similarity

    if min(original.shape[1:]) < _WINDOW:
        return None
    rows, inner = _band_rows(original), np.s_[_WINDOW // 2 : -(_WINDOW // 2)]
    total, count = 0.0, 0
    for channel in range(len(original)):
        for top in range(0, original.shape[1] - _WINDOW + 1, rows):
            band = np.s_[channel, top : top + rows + _WINDOW - 1]
            first, second = original[band].astype(np.float64), other[band].astype(np.float64)
            counts = np.ones(first.shape, bool) if background is None else ~background[band]
            _, scores = structural_similarity(  # type: ignore[no-untyped-call]
                first, np.where(counts, second, first), data_range=max(peak, 1), full=True
            )
            scores = scores[inner, inner][counts[inner, inner]]
            total, count = total + float(scores.sum()), count + scores.size
    return total / count if count else None


def _band_rows(image: NDArray[Any]) -> int:
    return max(16, _BAND_PIXELS // int(image.shape[2]))
