"""Encodes a group exactly, or within a bound on every pixel's error."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.exact import weights
from tsvq_codec.codecs.exact.coding import Coding
from tsvq_codec.codecs.exact.decoder import put_values
from tsvq_codec.codecs.exact.encode import fitting
from tsvq_codec.codecs.exact.encode.estimate import estimate_bytes
from tsvq_codec.codecs.exact.encode.levels import Indices
from tsvq_codec.codecs.exact.encode.planning import less_lowest, plan
from tsvq_codec.codecs.exact.level_kernel import look_up
from tsvq_codec.codecs.exact.scheme import Scheme, Tile, hidden_planes
from tsvq_codec.codecs.exact.taps import weight_set
from tsvq_codec.codecs.exact.tile_kernel import TileCoder
from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.entropy import rans_kernel
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors import background_kernel
from tsvq_codec.vectors.background import Mask
from tsvq_codec.wire import Writer

__all__ = ["TileSource", "encode", "estimate_bytes"]


@dataclass(frozen=True)
class TileSource:
    """A tile's indices, masks and fitted weights."""

    planes: Indices
    hidden: list[Mask | None]
    channels: int
    weight_sets: list[weights.Weights]

    @classmethod
    def of(
        cls, group_input: GroupInput, scheme: Scheme, ranks: Indices | None, tile: Tile
    ) -> "TileSource":
        planes = less_lowest(group_input.pixels[..., tile[0], tile[1]], group_input.canvas)
        planes = planes.reshape(-1, *planes.shape[2:])
        hidden, channels = hidden_planes(group_input.canvas, tile), group_input.canvas.shape[1]
        for plane, mask in zip(planes, hidden, strict=True):
            if ranks is not None:
                look_up(plane.reshape(-1), ranks)
            if mask is not None:
                background_kernel.paint(plane.reshape(-1), mask.ravel().view(np.uint8), scheme.fill)
        sets = [weight_set(number, channels) for number in range(len(planes))]
        members = [[n for n, own in enumerate(sets) if own == s] for s in range(max(sets) + 1)]
        fitted = [fitting.fit(planes, hidden, each, channels, scheme.bound) for each in members]
        return cls(planes, hidden, channels, fitted)

    def arguments(self) -> Iterator[tuple[int, Indices, Mask | None, NDArray[np.float32]]]:
        """The first arguments of `TileCoder.code`, plane by plane."""
        for number, (plane, mask) in enumerate(zip(self.planes, self.hidden, strict=True)):
            fitted = self.weight_sets[weight_set(number, self.channels)]
            yield number, plane, mask, weights.as_floats(fitted)


def model_for(effort: str) -> Model:
    """The built-in model that codes at this effort."""
    return default_model("exact")


def encode(
    group_input: GroupInput, model: Model, max_error: int, threads: int, effort: str = "default"
) -> Coded:
    """No pixel moves by more than `max_error`. Above 0, the group must not be a "lossless" one."""
    canvas, coding = group_input.canvas, model.parsed(Coding.of)
    decoded = np.empty_like(group_input.pixels) if max_error else group_input.pixels
    writer = Writer()
    scheme, ranks = plan(group_input, max_error, threads)

    def encode_tile(tile: Tile) -> bytes:
        source = TileSource.of(group_input, scheme, ranks, tile)
        coder = TileCoder(source.planes.shape, source.channels, scheme, coding, None)
        intervals, count = np.empty(2 * source.planes.size + 1, np.uint32), 0
        for arguments in source.arguments():
            count += coder.code(*arguments, intervals[count:])
        if max_error:
            put_values(decoded, tile, source.planes, scheme, canvas)
        if count == 0:
            return b""
        fields = Writer()
        for fitted in source.weight_sets:
            weights.write_weights(fields, fitted)
        fields.raw(rans_kernel.encode(intervals[:count]))
        return bytes(fields.data)

    if canvas.low < canvas.high:
        scheme.write(writer, canvas)
        for data in thread_map(encode_tile, scheme.tiles(*canvas.shape[2:]), threads):
            writer.counted(data)
    if not max_error:
        return Coded(bytes(writer.data), decoded, None)
    canvas.finish(decoded)
    errors = group_input.errors(decoded)
    return Coded(bytes(writer.data), decoded, errors if errors.largest.any() else None)
