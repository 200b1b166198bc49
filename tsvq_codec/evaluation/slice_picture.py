"""Draws a slice, what became of it, their difference and the bits spent, side by side."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tsvq_codec.evaluation.figures import new_figure, png
from tsvq_codec.evaluation.windows import Window, choose_window, shown
from tsvq_codec.formats.reading import Display
from tsvq_codec.trees.tree import Reals
from tsvq_codec.vectors.background import Padding, Pixels

_SMALLEST, _LARGEST = 400, 2048  # a panel's longer side; between them, pixels are not resampled
_GAP, _TOP, _BOTTOM = 16, 36, 136
_CAPTION_TOP = 64  # above the lower edge


def draw_slice(
    original: Pixels,
    other: Pixels,
    bits_per_pixel: Reals | None,
    padding: Padding,
    display: Display,
    asked: Window | None,
    caption: Sequence[str],
) -> bytes:
    """A PNG file, from two arrays of channels x rows x columns."""
    window = choose_window(original, padding, display, asked)
    every = -(-max(original.shape) // _LARGEST)
    original, other = original[:, ::every, ::every], other[:, ::every, ::every]
    units, scale = ("HU", display.rescale[0]) if display.modality == "CT" else ("stored units", 1)
    errors = np.subtract(other, original, dtype=np.float32) * scale
    errors = np.take_along_axis(errors, np.abs(errors).argmax(axis=0)[None], 0)[0]
    reach = max(float(np.percentile(np.abs(errors[errors != 0]), 99.5)) if errors.any() else 1, 1)
    panels: list[tuple[str, Any, dict[str, Any], str]] = [
        ("Original", shown(original, display, window), {}, ""),
        ("Result", shown(other, display, window), {}, ""),
        ("Difference", errors, {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}, units),
    ]
    if bits_per_pixel is not None:
        top = float(np.percentile(bits_per_pixel, 99.7)) or 1
        colours = {"cmap": "magma", "vmin": 0, "vmax": top}
        panels.append(("Bits spent", bits_per_pixel[::every, ::every], colours, "bits a pixel"))

    zoom = -(-_SMALLEST // max(errors.shape))
    height, width = (zoom * side for side in errors.shape)
    pitch = max(width, _SMALLEST * 2 // 3) + _GAP
    size = np.array([len(panels) * pitch + _GAP, height + _TOP + _BOTTOM] * 2)
    figure = new_figure(size[0], size[1], layout=None)
    for index, (title, values, colours, legend) in enumerate(panels):
        left = _GAP + index * pitch
        axes = figure.add_axes(np.array([left, _BOTTOM, width, height]) / size)
        drawn = axes.imshow(values, interpolation="nearest", aspect="auto", **colours)
        axes.set(title=title, xticks=[], yticks=[])
        if legend:
            bar = figure.add_axes(np.array([left + 20, _BOTTOM - 22, pitch - 56, 10]) / size)
            figure.colorbar(drawn, bar, orientation="horizontal", label=legend)
    label = f"{window.name} window: centre {window.centre:.6g}, width {window.width:.6g}"
    figure.text(_GAP / size[0], (_BOTTOM - 24) / size[1], label.strip().capitalize())
    place = _GAP / size[0], _CAPTION_TOP / size[1]
    figure.text(*place, "\n".join(caption), verticalalignment="top", parse_math=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name may be in any script
        return png(figure)
