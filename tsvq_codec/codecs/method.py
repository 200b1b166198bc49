"""The table of codecs: each way to code a group, its number in the format, and its modules.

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


class LossyDecoder(Decoder, Protocol):
    def preview(self, prefix: Bytes, canvas: Canvas, model: Model) -> Pixels:
        """A coarse picture from the start of the data; InputError if it gives none."""


class LossyEncoder(Protocol):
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
    """A method that codes with a model."""

    method: Method
    model_kinds: tuple[str, ...]
    decoder: Callable[[], Decoder]


@dataclass(frozen=True)
class LossyCodec(Codec):
    """A codec that meets a rate or a PSNR."""

    decoder: Callable[[], LossyDecoder]
    trainer: Callable[[], Trainer]
    encoder: Callable[[], LossyEncoder]
    previews: Callable[[str, str], bool]  # for this kind of model and this coding of paths


def _lossless_decoder() -> Decoder:
    from tsvq_codec.codecs.lossless import decoder

    return decoder


def _transform_decoder() -> LossyDecoder:
    from tsvq_codec.codecs.transform import decoder

    return decoder


def _transform_encoder() -> LossyEncoder:
    from tsvq_codec.codecs.transform.encode import encoder

    return encoder


def _transform_trainer() -> Trainer:
    from tsvq_codec.codecs.transform.train import trainer

    return trainer


def _tree_decoder() -> LossyDecoder:
    from tsvq_codec.codecs.tree import decoder

    return decoder


def _tree_encoder() -> LossyEncoder:
    from tsvq_codec.codecs.tree.encode import encoder

    return encoder


def _tree_trainer() -> Trainer:
    from tsvq_codec.codecs.tree.train import trainer

    return trainer


LOSSLESS = Codec(Method.LOSSLESS, ("exact",), _lossless_decoder)
TRANSFORM = LossyCodec(
    Method.TRANSFORM,
    ("transform",),
    _transform_decoder,
    _transform_trainer,
    _transform_encoder,
    previews=lambda kind, paths: True,
)
TREE = LossyCodec(
    Method.TREE,
    ("pixels", "residuals"),
    _tree_decoder,
    _tree_trainer,
    _tree_encoder,
    previews=lambda kind, paths: kind == "pixels" and paths == "raw",
)

# The methods that are not here need no model; `group_decoder` reads them itself.
CODECS = {codec.method: codec for codec in (LOSSLESS, TRANSFORM, TREE)}


def codec_of(model_kind: str) -> LossyCodec:
    """The codec that trains and uses lossy models of this `Model.kind`."""
    return next(codec for codec in (TRANSFORM, TREE) if model_kind in codec.model_kinds)


def lossy_codec(settings: Settings) -> LossyCodec:
    """The codec that meets these settings' rate or PSNR."""
    return codec_of(settings.model.kind) if settings.model else TRANSFORM


def has_preview(settings: Settings) -> bool:
    """Whether the first bytes of a group that is coded with these settings give a picture."""
    kind = settings.model.kind if settings.model else "transform"
    return settings.quantized and lossy_codec(settings).previews(kind, settings.paths)
