"""Grey-level windows: from stored values to what a reader sees."""

import math
import re
from typing import NamedTuple

import numpy as np

from tsvq_codec.errors import UsageError
from tsvq_codec.formats.reading import Display
from tsvq_codec.trees.tree import Reals
from tsvq_codec.vectors.background import Padding, Pixels, find_background


class Window(NamedTuple):
    centre: float  # in rescaled units
    width: float
    name: str = ""  # a named window is in Hounsfield units


NAMED = {"lung": (-600, 1500), "soft-tissue": (40, 400), "bone": (400, 1800), "brain": (40, 80)}


def parse_window(text: str | None) -> Window | None:
    if text is None:
        return None
    if (name := re.sub(r"[\s_]+", "-", text.strip().lower())) in NAMED:
        return Window(*NAMED[name], name)
    try:
        centre, width = map(float, text.split(","))
    except ValueError:
        centre = width = math.nan
    if not (math.isfinite(centre) and 0 < width < math.inf):
        raise UsageError(f"the window must be {', '.join(NAMED)}, or CENTRE,WIDTH")
    return Window(centre, width)


def choose_window(
    image: Pixels, padding: Padding, display: Display, asked: Window | None = None
) -> Window:
    """The one asked for, else the file's, else one that holds nearly all the values."""
    if asked and asked.name and display.modality != "CT":
        raise UsageError(f"the {asked.name} window is for CT; give CENTRE,WIDTH for other images")
    if asked:
        return asked
    if len(image) > 1:
        top = int(np.iinfo(image.dtype).max if image.itemsize == 1 else max(image.max(), 1))
        return Window(top / 2, top)
    if display.window and display.window[1] > 0:
        return Window(*display.window)
    background = find_background(image[None], padding)
    values = image if background is None or background.all() else image[~background[0]]
    low, high = np.percentile(values, [0.1, 99.9]) * display.rescale[0] + display.rescale[1]
    return Window((low + high) / 2, abs(high - low) or 1)


def shown(image: Pixels, display: Display, window: Window) -> Reals:
    """Rows x columns x RGB, from 0 to 1."""
    values = image * np.float32(display.rescale[0]) + np.float32(display.rescale[1])
    light = np.moveaxis((values - window.centre) / window.width + 0.5, 0, -1)
    if display.photometric == "MONOCHROME1":
        light = 1 - light
    if len(image) == 3 and display.photometric.startswith("YBR_FULL"):
        to_rgb = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
        light = (light - [0, 128 / 255, 128 / 255]) @ to_rgb
    return np.broadcast_to(light.clip(0, 1), (*light.shape[:2], 3))
