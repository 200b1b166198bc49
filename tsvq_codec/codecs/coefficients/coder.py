"""What the encoder and the decoder share: which network and which references each plane has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.coefficients.network_kernel import Network
from tsvq_codec.codecs.coefficients.pixel_kernel import to_blocks, to_pixels
from tsvq_codec.codecs.coefficients.planes import FINE, Blocks, Plane, PlaneForm
from tsvq_codec.codecs.coefficients.symbol_kernel import Symbols, curve_tables
from tsvq_codec.codecs.coefficients.walk_kernel import Walk
from tsvq_codec.models.model import Model

NETWORKS = 6  # for each of three channels of a picture by itself, and then of a loop's next frame
MOST_SHIFT = 4

Shifts = NDArray[np.int8]


def _curves(model: Model) -> Any:
    return curve_tables(model.array("curves", "<u2", None, None))


class PlaneCoder:
    """Codes the stacks of one group in turn."""

    def __init__(self, model: Model, loop: bool, pause: int) -> None:
        self.model, self.loop, self.pause = model, loop, pause
        self.symbols = Symbols(*model.parsed(_curves))
        self.networks: dict[int, Network] = {}
        self._walk = Walk(self.symbols, model.array("edges", "<f4", 3, 2, 8))
        self._basis = model.array("basis", "<f4", 8, 8)
        self._earlier: list[list[Plane]] = []  # the last frame of a loop, and the one before

    def shifts(self, plane: Plane, before: Plane, pixels: Any) -> Shifts | None:
        return None

    def code(self, forms: Sequence[PlaneForm], values: Sequence[Blocks]) -> None:
        if not forms:
            return
        shapes = [each.shape for each in values]
        if self._earlier and shapes != [each.values.shape for each in self._earlier[0]]:
            self._earlier = []
        planes: list[Plane] = []
        first = None
        for channel, (form, own) in enumerate(zip(forms, values, strict=True)):
            plane = Plane(form, own, np.empty_like(own), np.empty(own.shape[:3], np.uint8))
            copied = None
            if self._earlier:
                before = self._earlier[0][channel]
                copied = before if before.form == form else None
                second = self._earlier[-1][channel]
                if planes and planes[-1].form[:2] == form[:2]:
                    second = planes[-1]
                references = [self._converted(before, form), self._converted(second, form)]
                if channel == 0 and MC:
                    references = MC(self, plane, references)
            elif planes:
                if first is None or first.form != form:
                    first = self._converted(planes[0], form)
                references = [first if channel == 1 else self._converted(planes[-1], form), first]
            else:
                references = []
            number = min(channel, 2) + 3 * bool(self._earlier)
            self._walk.code(plane, references, copied, self.network(number))
            planes.append(plane)
        if self.loop:
            self._earlier = [planes, *self._earlier[:1]]

    def network(self, number: int) -> Network:
        if number not in self.networks:
            weights = self.model.array(f"weights {number}", "<f4", None)
            chances = self.model.array("chances", "<i4", NETWORKS, None)[number]
            self.networks[number] = Network(weights, chances, number > 0, self.pause)
        return self.networks[number]

    def _converted(self, plane: Plane, form: PlaneForm) -> Plane:
        """A reference with the size and the steps of `form`."""
        if plane.form == form:
            return plane
        down, across = (
            self._reduced_basis(own, wanted)
            for own, wanted in zip(plane.form[:2], form[:2], strict=True)
        )
        values = np.empty((len(plane.values), form.rows, form.columns, 64), np.int16)
        shifts = np.zeros((form.rows, form.columns, 2), np.int8)
        for blocks, out in zip(plane.values, values, strict=True):
            pixels = to_pixels(blocks, plane.form.steps, down, across)
            padded = np.zeros((8 * form.rows, 8 * form.columns), np.int16)
            padded[: len(pixels), : pixels.shape[1]] = pixels[: len(padded), : padded.shape[1]]
            to_blocks(padded, 0, shifts, form.steps, self._basis, out)
        if values.shape == plane.values.shape:
            return Plane(form, values, plane.residuals, plane.still, 1 / FINE)
        return Plane(form, values, values, np.zeros(values.shape[:3], np.uint8), 1 / FINE)

    def _reduced_basis(self, blocks: int, wanted_blocks: int) -> NDArray[np.float32]:
        basis = self._basis
        while 2 * blocks >= 3 * wanted_blocks and basis.shape[1] > 1:
            basis, wanted_blocks = (basis[:, ::2] + basis[:, 1::2]) / 2, 2 * wanted_blocks
        return basis


MC: Any = None
