"""The ways to code a group, with their numbers in the format, and the table of lossy codecs.

A codec's modules are imported on first use, so that a command loads only the kernels that it runs.
mypy checks each module against the protocol that its loader returns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Protocol

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

if TYPE_CHECKING:
    from tsvq_codec.codecs.training_set import Training, TrainingGroup


class Method(IntEnum):
    """How a group's pixels are coded. The numbers are part of the file format."""

    STORED = 0
    LOSSLESS = 1
    TRANSFORM = 2
    TREE = 3
    COMPRESSED = 4  # the samples, by a general-purpose compressor
    REDUCED = 5  # another group, with repeated rows and columns left out or its range rotated
    PALETTE = 6  # a table of the different values, and another group with their ranks


class Decoder(Protocol):
    def decode(self, data: Bytes, canvas: Canvas, model: Model, threads: int) -> Pixels:
        """The finished pixels; FormatError if the data or the model is not valid."""

    def preview(self, prefix: Bytes, canvas: Canvas, model: Model) -> Pixels:
        """A coarse picture from the start of the data; InputError if it gives none."""


class Encoder(Protocol):
    def encode(
        self, group_input: GroupInput, model: Model, goal: Goal, paths: str, threads: int
    ) -> Coded | None:
        """The best coding within the goal, or None where the model cannot reach it."""

    def size_curve(
        self, group_input: GroupInput, model: Model, paths: str
    ) -> list[tuple[float, float]]:
        """Estimated (mean squared error, bytes) pairs, over all the rates that the model has."""


class Trainer(Protocol):
    def train(self, groups: "Sequence[TrainingGroup]", training: "Training") -> Model: ...


@dataclass(frozen=True)
class Codec:
    """A method that meets a rate or a PSNR."""

    method: Method
    model_kinds: tuple[str, ...]
    decoder: Callable[[], Decoder]
    encoder: Callable[[], Encoder]
    trainer: Callable[[], Trainer]


def _transform_decoder() -> Decoder:
    from tsvq_codec.codecs.transform import decoder

    return decoder


def _transform_encoder() -> Encoder:
    from tsvq_codec.codecs.transform.encode import encoder

    return encoder


def _transform_trainer() -> Trainer:
    from tsvq_codec.codecs.transform.train import trainer

    return trainer


def _tree_decoder() -> Decoder:
    from tsvq_codec.codecs.tree import decoder

    return decoder


def _tree_encoder() -> Encoder:
    from tsvq_codec.codecs.tree.encode import encoder

    return encoder


def _tree_trainer() -> Trainer:
    from tsvq_codec.codecs.tree.train import trainer

    return trainer


TRANSFORM = Codec(
    Method.TRANSFORM, ("transform",), _transform_decoder, _transform_encoder, _transform_trainer
)
TREE = Codec(Method.TREE, ("pixels", "residuals"), _tree_decoder, _tree_encoder, _tree_trainer)
LOSSY_CODECS = {codec.method: codec for codec in (TRANSFORM, TREE)}


def codec_of(model_kind: str) -> Codec:
    """The codec that trains and uses lossy models of this `Model.kind`."""
    return next(codec for codec in LOSSY_CODECS.values() if model_kind in codec.model_kinds)


def has_preview(settings: Settings) -> bool:
    """Whether the first bytes of a group that is coded with these settings give a picture."""
    kind = settings.model.kind if settings.model else "transform"
    has_raw_pixels = kind == "pixels" and settings.paths == "raw"
    return settings.quantized and (kind == "transform" or has_raw_pixels)
