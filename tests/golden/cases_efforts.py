"""Golden cases for the fast and the best effort of the exact codec."""

import numpy as np

from tests.pictures import outside_circle, scan


def series():
    """Three bands of lanes, four planes, a mask with holes, a pile at the lowest value, escapes."""
    pixels = np.maximum(scan((4, 1, 70, 44), noise=20)[:, 0], 800)
    pixels[:, 35, 5::7] = 9000
    pixels[:, outside_circle(70, 44)] = pixels[:, 22:25, 8:30] = -2000
    return pixels


def deep_noise():
    """Residuals so wide that only some of their raw bits can be attached to a symbol."""
    return np.random.default_rng(0).normal(30_000, 900, (40, 48)).astype(np.uint16)


def colour():
    return (scan((2, 3, 24, 32), noise=12) // 8).astype(np.uint8).transpose(0, 2, 3, 1)


def arrays():
    for effort in ("fast", "best"):
        for bound in (0, 2):
            keywords = {"effort": effort, "max_error": bound, "padding": -2000}
            yield f"{effort}-series-bound-{bound}", series(), keywords
        yield f"{effort}-deep-noise", deep_noise(), {"effort": effort}
        yield f"{effort}-colour", colour(), {"effort": effort, "channel_axis": -1}
