"""Golden cases for compressed samples and reduced groups, and for text that is stored as a mask."""

import numpy as np

from tests.pictures import scan


def page(rows=120, columns=160):
    """Lines of text in a made-up font of six glyphs, with grey edges."""
    rng = np.random.default_rng(0)
    glyphs = rng.choice([0, 0, 0, 90, 170, 255], (6, 12, 8)).astype(np.uint8)
    glyphs[:, 9:] = 0
    text = rng.integers(6, size=(rows // 12, columns // 8))
    return glyphs[text].swapaxes(1, 2).reshape(rows, columns)


def palette_colours():
    """A noisy picture in 32 colours that are unrelated to one another."""
    colours = np.random.default_rng(1).integers(256, size=(32, 3)).astype(np.uint8)
    return colours[scan((1, 1, 128, 160), noise=25)[0, 0] // 40 % 32]


def enlarged():
    """Two slices, by two down and by one and a half across."""
    return scan((2, 1, 30, 40), noise=20)[:, 0].repeat(2, axis=1)[..., np.arange(60) * 2 // 3]


def labelled_unsigned(bits):
    return ((scan((1, 1, 64, 64), noise=60)[0, 0] - 1000).view(np.uint16)) & (2**bits - 1)


def burnt_in():
    image = (scan((1, 1, 120, 160), noise=10)[0, 0] // 16 - 40).astype(np.uint8)
    image[:48, :96][page(48, 96) > 100] = 255
    return image


def arrays():
    yield "lzma", page().astype(np.int16) * 8 - 1024, {}
    yield "bzip2", palette_colours(), {"channel_axis": -1}
    yield "reduced-enlarged", enlarged(), {}
    yield "reduced-rotated", labelled_unsigned(12), {}
    yield "reduced-compressed", page().repeat(3, axis=0).repeat(3, axis=1), {}
    yield "masked-text", burnt_in(), {}
