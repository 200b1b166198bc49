"""What the encoder and the decoder share: which network and which references each plane has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tsvq_codec.codecs.coefficients.network_kernel import Network
from tsvq_codec.codecs.coefficients.planes import Blocks, Plane, PlaneForm
from tsvq_codec.codecs.coefficients.shrink_kernel import shrink
from tsvq_codec.codecs.coefficients.symbol_kernel import Symbols, curve_tables
from tsvq_codec.codecs.coefficients.walk_kernel import Walk
from tsvq_codec.models.model import Model

NETWORKS = 6  # for each of three channels of a picture by itself, and then of a loop's next frame
MOST_PACE = 1 << 30


def _curves(model: Model) -> Any:
    return curve_tables(model.array("curves", "<u2", None, None))


class PlaneCoder:
    """Codes the stacks of one group in turn. A stack is one or more pictures of the same forms."""

    def __init__(self, model: Model, loop: bool, pace: int) -> None:
        self.model, self.loop, self.pace = model, loop, pace
        self.symbols = Symbols(*model.parsed(_curves))
        self.networks: dict[int, Network] = {}
        self._walk = Walk(self.symbols, model.array("edges", "<f4", 3, 2, 8))
        self._earlier: list[list[Plane]] = []  # the last frame of a loop, and the one before

    def code(self, forms: Sequence[PlaneForm], values: Sequence[Blocks]) -> None:
        """A decoder fills `values`, which are pictures x rows x columns x 64 for each form."""
        shapes = [each.shape for each in values]
        if self._earlier and shapes != [each.values.shape for each in self._earlier[0]]:
            self._earlier = []
        planes: list[Plane] = []
        references: list[Plane] = []
        for channel, (form, own) in enumerate(zip(forms, values, strict=True)):
            if self._earlier:
                references = [self._earlier[0][channel], self._earlier[-1][channel]]
                if channel and shapes[channel - 1] == own.shape:
                    references[1] = planes[-1]
            elif channel and shapes[channel - 1] != own.shape:
                references = [self._resized(planes[0], form)] * 2
            elif channel:
                references = [planes[-1], (references or planes)[0]]
            planes.append(Plane(form, own, np.empty_like(own), np.empty(own.shape[:3], np.uint8)))
            copying = bool(self._earlier) and references[0].form == form
            network = self.network(min(channel, 2) + 3 * bool(self._earlier))
            self._walk.code(planes[-1], references, copying, network)
        if self.loop:
            self._earlier = [planes, *self._earlier[:1]]

    def network(self, number: int) -> Network:
        if number not in self.networks:
            weights = self.model.array(f"weights {number}", "<f4", None)
            chances = self.model.array("chances", "<u2", NETWORKS, None)[number]
            self.networks[number] = Network(weights, chances, number > 0, self.pace)
        return self.networks[number]

    def _resized(self, plane: Plane, form: PlaneForm) -> Plane:
        """A dequantized reference of another size. Nothing predicted it, so all of it is missed."""
        values = shrink(plane, form.rows, form.columns, self.model.array("merges", "<f4", 3, 8, 8))
        misses, marks = np.minimum(np.abs(values), 2047), np.zeros(values.shape[:3], np.uint8)
        return Plane(form._replace(steps=(1,) * 64), values, misses, marks)
