"""The ways in which a group's pixels can be coded, and what each one's module provides."""

from enum import IntEnum
from importlib import import_module
from typing import Protocol, cast

from tsvq_codec.codecs.group_input import Canvas, Coded, GroupInput
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes


class Method(IntEnum):
    """The numbers are part of the file format."""

    STORED = 0
    EXACT = 1
    TRANSFORM = 2
    BLOCKS = 3

    @classmethod
    def of(cls, model: Model) -> "Method":
        return {"exact": cls.EXACT, "transform": cls.TRANSFORM}.get(model.kind, cls.BLOCKS)


class Decoding(Protocol):
    def decode(self, data: Bytes, canvas: Canvas, model: Model, threads: int) -> Pixels:
        """The finished pixels; FormatError if the data or the model is not valid."""

    def preview(self, prefix: Bytes, canvas: Canvas, model: Model) -> Pixels:
        """A coarse picture from the start of the data; InputError if the method has none."""


class Encoding(Protocol):
    def encode(
        self, group_input: GroupInput, model: Model, goal: Goal, paths: str, threads: int
    ) -> Coded | None:
        """The best coding within the goal, or None where the model cannot reach it."""

    def size_curve(
        self, group_input: GroupInput, model: Model, paths: str
    ) -> list[tuple[float, float]]:
        """Estimated (mean squared error, bytes) pairs, over all the rates that the model has."""


def decoder(method: Method) -> Decoding:
    return cast(Decoding, import_module(f"tsvq_codec.codecs.{method.name.lower()}.decoder"))


def encoder(method: Method) -> Encoding:
    package = "blocks.encode" if method == Method.BLOCKS else method.name.lower()
    return cast(Encoding, import_module(f"tsvq_codec.codecs.{package}.encoder"))
