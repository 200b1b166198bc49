"""Looks inside lossy models and coded groups, whichever method they belong to."""

from importlib import import_module
from typing import Protocol, cast

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.group_decoder import ModelFinder
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.method import Method, codec_of
from tsvq_codec.errors import UsageError
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.models.model import Model
from tsvq_codec.tree.tree import Reals, Tree, Vectors
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes, Reader


class Inspecting(Protocol):
    def bits_per_pixel_map(self, method_bytes: Bytes, canvas: Canvas, model: Model) -> Reals:
        """Slices x rows x columns."""

    def trees(self, model: Model) -> list[tuple[str, Tree]]:
        """Each with a label, and the counts and distortions of training."""

    def sample_vectors(
        self, pixels: Pixels, padding: Padding, model: Model, bits_per_pixel: float
    ) -> list[Vectors]:
        """What each of the trees meets in a group."""


def inspector(model: Model) -> Inspecting:
    if (method := codec_of(model.kind).method) == Method.EXACT:
        raise UsageError("this needs a model with transform, residuals or pixels vectors")
    return cast(Inspecting, import_module(f"tsvq_codec.codecs.{method.name.lower()}.inspection"))


def group_bits(group: Bytes, find_model: ModelFinder) -> Reals | None:
    """Bits a pixel, as slices x rows x columns; None for a lossless or bounded group."""
    reader = Reader(group)
    header = GroupHeader.read(reader)
    if header.model_id is None or not header.quantized:
        return None
    model = builtin_model(header.model_id) or find_model(header.model_id)
    assert model, "the group has been decoded"
    canvas = Canvas.read(reader, header.shape, header.dtype)
    data = reader.rest()
    bits = inspector(model).bits_per_pixel_map(data, canvas, model)
    return bits * (8 * len(data) / max(float(bits.sum()), 1e-9))
