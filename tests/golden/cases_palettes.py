"""Golden cases for palettes, drawn groups and byte planes."""

import numpy as np

from tests.golden.cases_groups import page
from tests.pictures import scan

# NaN with two payloads, a signalling NaN, minus zero, both infinities and the least subnormal.
ODD_FLOATS = np.array(
    [0x7FC00001, 0xFFC12345, 0x7F800001, 0x80000000, 0x7F800000, 0xFF800000, 1], np.uint32
).view(np.float32)


def doppler(rows=64, columns=80):
    """Grey speckle, with red and blue where something flows."""
    grey = (scan((1, 1, rows, columns), noise=15)[0, 0] // 8 - 70).astype(np.uint8)
    flow = scan((1, 1, columns, rows), seed=1)[0, 0].T - 1000
    speed = (np.abs(flow) // 8 * 6).astype(np.uint8)
    red = np.stack([100 + speed // 2, speed, 0 * speed], -1)
    colours = np.where(flow[..., None] > 0, red, red[..., ::-1])
    return np.where(np.abs(flow[..., None]) > 150, colours, grey[..., None])


def screens():
    """Two pages that differ in a few lines, each with a picture among the text."""
    pages = np.array([page(72, 96) // 2] * 2)
    pages[1, 48:] = pages[0, :24, ::-1]
    pages[:, 12:36, 40:80] = scan((2, 1, 24, 40))[:, 0] // 8
    return pages


def with_odd_floats(values):
    values = values.astype(np.float32)
    values.flat[: len(ODD_FLOATS)] = ODD_FLOATS
    return values


def arrays():
    counts, rng = scan((2, 1, 40, 48))[:, 0], np.random.default_rng(0)
    y, x = np.ogrid[:20, :24]
    yield "palette-colours", doppler(), {"channel_axis": -1}
    yield "palette-reduced", doppler(32, 40).repeat(3, 0).repeat(3, 1), {"channel_axis": -1}
    yield "palette-floats", with_odd_floats(counts // 4 * 0.37 - 300), {}
    yield "palette-slices", counts // 4 * np.array([0.37, 0.4321])[:, None, None], {}
    yield "drawn", screens(), {}
    yield "planes-floats", with_odd_floats(rng.normal(size=(2, 20, 24))), {}
    yield "planes-doubles", np.exp(x / 97 + y / 31 + x * y / 991), {}
    yield "planes-integers", ((x + 9) ** 2 * (y + 30) ** 2).astype(np.uint32), {}
    yield "planes-rows", np.cumsum(rng.integers(999, size=(20, 24)), 1) + (y << 40) * (y % 3), {}
