"""The restoration's terms at single pixels, from which its weights and gains are fitted."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.restoration_kernel import MARGIN, TAPS


def tap_differences(
    raster: Floats, y: NDArray[np.intp], x: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """The values at these pixels, and their taps' curvatures and slopes (2 x 6 x pixels)."""
    places = (y + MARGIN) * raster.shape[1] + x + MARGIN
    offsets = (np.array(TAPS) @ [raster.shape[1], 1])[:, None]
    centre, ahead, behind = (raster.take(places + shift) for shift in (0, offsets, -offsets))
    return centre, np.array([ahead + behind - 2 * centre, ahead - behind])


def responses(differences: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The six filters' outputs, and what the first four are divided by."""
    values = np.vstack([weights[:4] @ differences[0], weights[4:6] @ differences[1]])
    return values, 1 + weights[6:] @ values**2
