"""Encodes a group exactly, or within a bound on every pixel's error."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.lossless.coding import Coding
from tsvq_codec.codecs.lossless.decoder import put_values
from tsvq_codec.codecs.lossless.encode import fitting
from tsvq_codec.codecs.lossless.encode.estimate import estimate_bytes
from tsvq_codec.codecs.lossless.encode.scheme_choice import Indices, less_lowest, plan
from tsvq_codec.codecs.lossless.level_kernel import look_up
from tsvq_codec.codecs.lossless.scheme import Scheme, Tile, Weights, hidden_in, write_weights
from tsvq_codec.codecs.lossless.stages import Stages
from tsvq_codec.codecs.lossless.taps import weight_set
from tsvq_codec.codecs.lossless.tile_kernel import TileCoder
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors import background_kernel
from tsvq_codec.vectors.background import Mask
from tsvq_codec.wire import Bytes, Writer

__all__ = ["TileSource", "encode", "estimate_bytes"]


class TileSource(NamedTuple):
    """A tile's indices, masks and fitted weights."""

    planes: Indices
    hidden: Mask | None
    channels: int
    weight_sets: list[Weights]

    @classmethod
    def of(
        cls,
        group_input: GroupInput,
        scheme: Scheme,
        ranks: Indices | None,
        tile: Tile,
        stages: Stages,
    ) -> "TileSource":
        planes = less_lowest(group_input.pixels[..., tile[0], tile[1]], group_input.canvas)
        planes = planes.reshape(-1, *planes.shape[2:])
        hidden, channels = hidden_in(group_input.canvas, tile), group_input.canvas.shape[1]
        if ranks is not None:
            look_up(planes.reshape(-1), ranks)
        if hidden is not None:
            background_kernel.paint(planes.reshape(-1), hidden.ravel().view(np.uint8), scheme.fill)
        sets = [weight_set(number, channels) for number in range(len(planes))]
        members = [[n for n, own in enumerate(sets) if own == s] for s in range(max(sets) + 1)]
        fitted = [
            fitting.fit(planes, hidden, numbers, channels, scheme.bound, stages)
            for numbers in members
        ]
        return cls(planes, hidden, channels, fitted)

    def coder(self, scheme: Scheme, coding: Coding) -> TileCoder:
        return TileCoder(self.planes, self.hidden, self.channels, self.weight_sets, scheme, coding)


def model_for(effort: str) -> Model:
    """The built-in model that codes at this effort."""
    return default_model("exact" if effort == "default" else f"exact-{effort}")


def encode(group_input: GroupInput, model: Model, max_error: int, threads: int) -> Coded:
    """No pixel moves by more than `max_error`. Above 0, the group must not be a "lossless" one."""
    canvas, coding = group_input.canvas, model.parsed(Coding.of)
    decoded = np.empty(canvas.shape, canvas.dtype) if max_error else group_input.pixels
    writer = Writer()
    scheme, ranks = plan(group_input, max_error, threads, coding.stages.effort)

    def encode_tile(tile: Tile) -> list[Bytes]:
        source = TileSource.of(group_input, scheme, ranks, tile, coding.stages)
        stream = source.coder(scheme, coding).encode()
        if max_error:
            put_values(decoded, tile, source.planes, scheme, canvas)
        fields, length = Writer(), Writer()
        if stream:
            for fitted in source.weight_sets:
                write_weights(fields, fitted)
        length.unsigned(len(fields.data) + len(stream))
        return [length.data, fields.data, stream]

    tiles: list[list[Bytes]] = []
    if canvas.low < canvas.high:
        scheme.write(writer, canvas)
        tiles = thread_map(encode_tile, scheme.tiles(*canvas.shape[2:]), threads)
    data = b"".join(chain([writer.data], *tiles))
    if not max_error:
        return Coded(data, decoded, None)
    canvas.finish(decoded)
    errors = group_input.errors(decoded)
    return Coded(data, decoded, errors if errors.largest.any() else None)
