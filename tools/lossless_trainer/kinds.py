"""Makes kinds of image that a corpus may lack, so that no network meets them unprepared."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.sampling import random_window
from tsvq_codec.vectors.background import Pixels

Values = NDArray[np.float64]  # slices x channels x rows x columns, from 0 up

_SHAPE = 3, 3, 64, 64
_HIGHEST = 65535


def of_another_kind(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """A small part of the pixels, changed in one of several ways."""
    if rng.random() < 0.3:  # as from a coarser scan
        pixels = pixels[..., ::2, ::2]
    part = pixels[random_window(pixels.shape, _SHAPE, rng)]
    values = part.astype(np.float64) - float(part.min())
    changed = _CHANGES[rng.integers(len(_CHANGES))](values, rng)
    return np.clip(changed, 0, _HIGHEST).astype(np.uint16, order="C")


def _deeper(values: Values, rng: np.random.Generator) -> Values:
    return np.asarray((values + rng.random(values.shape)) * (_HIGHEST / (values.max() + 1)))


def _shallower(values: Values, rng: np.random.Generator) -> Values:
    """Down to a few levels, as in a map of labels."""
    return np.asarray(values * 2 ** rng.uniform(2, 8) / (values.max() + 1))


def _windowed(values: Values, rng: np.random.Generator) -> Values:
    """Eight bits for display, which pile up at both ends."""
    low, high = np.quantile(values, [rng.uniform(0, 0.6), rng.uniform(0.7, 1)])
    return np.asarray(np.clip((values - low) * min(255 / (high - low + 1), 1), 0, 255))


def _repeated(values: Values, rng: np.random.Generator) -> Values:
    """A frame that is given again, as grey stored in three channels is."""
    return values[:1, :1].repeat(3, axis=0)


def _nearly_repeated(values: Values, rng: np.random.Generator) -> Values:
    """A frame that repeats, except where it is bright."""
    return np.where(values[0] > np.quantile(values[0], rng.uniform(0.7, 1)), values, values[0])


def _noisier(values: Values, rng: np.random.Generator) -> Values:
    """Some of the noise may be cut off at zero."""
    deviation = 2 ** rng.uniform(-2, 12)
    noise = rng.normal(deviation * rng.uniform(0, 5), deviation, values.shape)
    return values * rng.integers(2) + noise


_CHANGES: list[Callable[[Values, np.random.Generator], Values]] = [
    _deeper,
    _shallower,
    _windowed,
    _repeated,
    _nearly_repeated,
    _noisier,
]
