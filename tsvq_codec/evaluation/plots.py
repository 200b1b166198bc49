"""The plots of an evaluation, as PNG files."""

from typing import Any

import numpy as np

from tsvq_codec.evaluation.figures import COLOURS, new_figure, png, style_plot

_MARKERS = "os^Dv"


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
