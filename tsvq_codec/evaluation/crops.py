"""Cuts the small pictures that a report shows, where they cannot hold a patient's name."""

from io import BytesIO

import numpy as np
from PIL import Image as Pillow

from tsvq_codec.evaluation.sample import Sample
from tsvq_codec.evaluation.windows import choose_window, shown
from tsvq_codec.formats.reading import may_show_text
from tsvq_codec.vectors.background import Pixels

SIDE = 128
_MOST_FLAT = 0.5  # the share of equal neighbours; drawn text and graphics have more


class Cropper:
    """Takes the middle of a sample's middle slice, and at most half its width and height."""

    def __init__(self, sample: Sample, pixels: Pixels) -> None:
        self._display, self._slice = sample.display, len(pixels) // 2
        image = pixels[self._slice]
        sides = [(side, max(1, min(SIDE, side // 2))) for side in image.shape[1:]]
        rows, columns = (slice((side - cut) // 2, (side + cut) // 2) for side, cut in sides)
        self._where = self._slice, slice(None), rows, columns
        self._window = choose_window(image, sample.image.padding, sample.display)
        middle = pixels[self._where]
        flat = (middle[..., 1:] == middle[..., :-1]).all(axis=0)
        self.safe = not (
            flat.sum() >= _MOST_FLAT * flat.size
            or any(may_show_text(run.image) for run in sample.runs)
        )

    def png(self, pixels: Pixels) -> bytes:
        light = shown(pixels[self._where], self._display, self._window)
        picture, file = Pillow.fromarray(np.rint(255 * light).astype(np.uint8)), BytesIO()
        (picture if pixels.shape[1] > 1 else picture.convert("L")).save(file, "PNG")
        return file.getvalue()
