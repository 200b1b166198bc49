"""What all pictures share."""

from io import BytesIO
from typing import Any

from tsvq_codec.evaluation.extras import require

Figure = Any  # matplotlib is optional
Axes = Any

DPI = 100
# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")


def new_figure(
    width_pixels: float, height_pixels: float, layout: str | None = "constrained"
) -> Figure:
    require("matplotlib")
    from matplotlib.figure import Figure as Canvas

    return Canvas((width_pixels / DPI, height_pixels / DPI), DPI, layout=layout)  # type: ignore[arg-type]


def style_plot(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def png(figure: Figure) -> bytes:
    file = BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()
