"""Seeded synthetic groups of pixels, and damage to their coded bytes."""

import numpy as np

DTYPES = ("u1", "i1", "u2", "i2")


def outside_circle(rows, columns):
    y, x = np.ogrid[:rows, :columns]
    return (2 * y - rows + 1) ** 2 + (2 * x - columns + 1) ** 2 > min(rows, columns) ** 2


def scan(shape, noise=3.0, seed=0):
    """Smooth waves with noise, around 1,000."""
    z, c, y, x = np.ogrid[tuple(map(slice, shape))]
    waves = 1000 + 300 * np.sin(x / 9 + z / 5) * np.cos(y / 13) + 20 * c
    return np.rint(waves + np.random.default_rng(seed).normal(0, noise, shape)).astype(np.int16)


def random_group(rng, longest=40):
    """Pixels of a random shape, type and character, and padding that may lie anywhere."""
    sides = (int(rng.choice([1, 2, *rng.integers(3, longest, 4)])) for _ in range(2))
    shape = (int(rng.choice([1, 1, 2, 4])), int(rng.choice([1, 1, 1, 2, 3, 4])), *sides)
    limits = np.iinfo(rng.choice(DTYPES))
    spread = int(rng.choice([0, 3, 40, 2 * limits.max]))
    middle = rng.choice([limits.min, limits.max, rng.integers(limits.min, limits.max)])
    if rng.random() < 0.5:
        pixels = rng.integers(-spread, spread + 1, shape)
    else:
        pixels = (scan(shape, seed=rng.integers(99)).astype(int) - 1000) * spread // 300
    pixels = np.clip(middle + pixels * rng.choice([1, 1, 3, 17]), limits.min, limits.max)
    value = int(rng.choice([limits.min, rng.choice(pixels.ravel())]))
    if rng.random() < 0.4:
        pixels[..., outside_circle(*shape[2:])] = value
    padding = [None, (value, value), (value, min(value + int(rng.integers(9)), limits.max))]
    return pixels.astype(limits.dtype), padding[rng.integers(3)]


def mutations(data, rng, count):
    """Copies with a few bytes changed, mostly near the start, and some cut short or extended."""
    for _ in range(count):
        damaged = bytearray(data)
        for _ in range(rng.integers(1, 4)):
            damaged[int(len(data) * rng.random() ** 3)] = rng.choice(
                [0, 127, 255, rng.integers(256)]
            )
        if rng.random() < 0.2:
            damaged = damaged[: rng.integers(len(data))] + rng.bytes(rng.integers(30))
        yield bytes(damaged)
