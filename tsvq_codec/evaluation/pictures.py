"""Draws slices, crops and plots as PNG files. All but the crops need matplotlib."""

import math
import re
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from tsvq_codec.errors import TsvqError, UsageError
from tsvq_codec.formats.png import png_file
from tsvq_codec.formats.reading import Display, may_show_text
from tsvq_codec.formats.series import Run
from tsvq_codec.trees.tree import Reals
from tsvq_codec.vectors.background import Padding, Pixels, find_background

Figure = Any  # matplotlib is optional
Axes = Any

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
_MARKERS = "os^Dv"
_DPI = 100
_SMALLEST, _LARGEST = 400, 2048  # a panel's longer side; between them, pixels are not resampled
_GAP, _TOP, _BOTTOM = 16, 36, 136
_CAPTION_TOP = 64  # above the lower edge
_CROP_SIDE = 128
_MOST_FLAT = 0.5  # the share of equal neighbours in a crop; drawn text and graphics have more
_WINDOWS = {"lung": (-600, 1500), "soft-tissue": (40, 400), "bone": (400, 1800), "brain": (40, 80)}


class Window(NamedTuple):
    centre: float  # in rescaled units
    width: float
    name: str = ""  # a named window is in Hounsfield units


def parse_window(text: str | None) -> Window | None:
    if text is None:
        return None
    if (name := re.sub(r"[\s_]+", "-", text.strip().lower())) in _WINDOWS:
        return Window(*_WINDOWS[name], name)
    try:
        centre, width = map(float, text.split(","))
    except ValueError:
        centre = width = math.nan
    if not (math.isfinite(centre) and 0 < width < math.inf):
        raise UsageError(f"the window must be {', '.join(_WINDOWS)}, or CENTRE,WIDTH")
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
    """Rows x columns x RGB, from 0 to 1. A second or a fourth channel is alpha, and is left out."""
    image = image[:3] if len(image) > 2 else image[:1]
    values = image * np.float32(display.rescale[0]) + np.float32(display.rescale[1])
    light = np.moveaxis((values - window.centre) / window.width + 0.5, 0, -1)
    if display.photometric == "MONOCHROME1":
        light = 1 - light
    if len(image) == 3 and display.photometric.startswith("YBR_FULL"):
        to_rgb = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
        light = (light - [0, 128 / 255, 128 / 255]) @ to_rgb
    return np.broadcast_to(light.clip(0, 1), (*light.shape[:2], 3))


class Cropper:
    """Takes the middle of a sample's middle slice, and at most half its width and height."""

    def __init__(self, runs: Sequence[Run], display: Display, pixels: Pixels) -> None:
        self._display, self._slice = display, len(pixels) // 2
        image = pixels[self._slice]
        sides = [(side, max(1, min(_CROP_SIDE, side // 2))) for side in image.shape[1:]]
        rows, columns = (slice((side - cut) // 2, (side + cut) // 2) for side, cut in sides)
        self._where = self._slice, slice(None), rows, columns
        self._window = choose_window(image, runs[0].image.padding, display)
        middle = pixels[self._where]
        flat = (middle[..., 1:] == middle[..., :-1]).all(axis=0)
        self.safe = not (
            flat.sum() >= _MOST_FLAT * flat.size or any(may_show_text(run.image) for run in runs)
        )

    def png(self, pixels: Pixels) -> bytes:
        light = shown(pixels[self._where], self._display, self._window)
        channels = np.moveaxis(light, -1, 0)[: 3 if pixels.shape[1] > 2 else 1]
        return png_file(np.rint(255 * channels).astype(np.uint8))


def require_matplotlib() -> None:
    if not find_spec("matplotlib"):
        raise TsvqError("this needs matplotlib; install it with: pip install 'tsvq[evaluate]'")


def new_figure(
    width_pixels: float, height_pixels: float, layout: str | None = "constrained"
) -> Figure:
    require_matplotlib()
    from matplotlib.figure import Figure as Canvas

    return Canvas((width_pixels / _DPI, height_pixels / _DPI), _DPI, layout=layout)  # type: ignore[arg-type]


def style_plot(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def png(figure: Figure) -> bytes:
    file = BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()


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


def rate_distortion(rows: list[dict[str, Any]], title: str = "") -> bytes:
    figure = new_figure(720, 420)
    axes = figure.subplots()
    codecs = dict.fromkeys(row["codec"] for row in rows)
    lossy = [row for row in rows if row["target"].startswith("ratio") and row["psnr"] is not None]
    for codec, colour, marker in zip(codecs, COLOURS, _MARKERS, strict=False):
        points = sorted((row["bpp"], row["psnr"]) for row in lossy if row["codec"] == codec)
        width = 2.5 if codec == "tsvq" else 1.2
        line = {"color": colour, "marker": marker, "markersize": 4, "linewidth": width}
        axes.plot(*np.reshape(points, (-1, 2)).T, label=codec, **line)
    style_plot(axes, "Bits a pixel", "PSNR (dB)")
    axes.set(title=title, xlim=(0, None))
    axes.legend(frameon=False, loc="lower right")
    return png(figure)


def learning_curve(check: dict[str, Any]) -> bytes:
    curve, trained_on = check["learning_curve"], check["training_vectors"]
    figure = new_figure(720, 280)
    axes = figure.subplots()
    ends = min(curve["vectors"][0], trained_on), max(curve["vectors"][-1], 4 * trained_on)
    sizes = np.geomspace(*ends, 100)
    fitted = curve["limit"] + curve["scale"] * sizes ** -curve["exponent"]
    axes.semilogx(curve["vectors"], curve["distortions"], "o", color=COLOURS[0], label="Measured")
    axes.semilogx(sizes, fitted, color=COLOURS[0], linewidth=1, label="Fitted")
    axes.axvline(trained_on, color=COLOURS[1], linestyle=":", label="The model's training set")
    style_plot(axes, "Training vectors", "Held-out distortion")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend(frameon=False)
    return png(figure)
