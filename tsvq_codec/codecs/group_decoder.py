"""Decodes one group: up to 16 slices that depend on nothing but a model."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from tsvq_codec.codecs.canvas import Canvas, Shape
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.memory import MOST_THREADS_A_GROUP
from tsvq_codec.codecs.method import LOSSY_CODECS, Method
from tsvq_codec.errors import FormatError, InputError, ModelError
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes, Reader

# Looks for a model that is not built in, by its content hash.
ModelFinder = Callable[[str], Model | None]


def describe_group(data: Bytes) -> GroupHeader:
    """Shape, type, mode, model and error, without decoding."""
    return GroupHeader.read(Reader(data))


def decode_group(
    data: Bytes, find_model: ModelFinder, threads: int = 1, within: tuple[Method, ...] = ()
) -> Pixels:
    """The pixels, as slices x channels x rows x columns.

    `within` has the methods of the groups that hold this one.
    """
    reader = Reader(data)
    header = GroupHeader.read(reader)
    threads = min(threads, MOST_THREADS_A_GROUP)
    if header.model_id is None:

        def decode_inner(inner: Bytes, shape: Shape, *dtypes: DTypeLike) -> Pixels:
            found, holders = describe_group(inner), (*within, header.method)
            is_exact = not (found.errors or found.quantized)
            fits = found.shape == shape and found.dtype in dtypes
            if not (is_exact and fits) or found.method in holders:
                raise FormatError("damaged: a group holds the wrong kind of group")
            return decode_group(inner, find_model, threads, holders)

        return _decode_without_model(reader, header, decode_inner)
    data, canvas, model = codec_input(reader, header, find_model)
    if header.quantized:
        return LOSSY_CODECS[header.method].decoder().decode(data, canvas, model, threads)
    from tsvq_codec.codecs.lossless import decoder

    return decoder.decode(data, canvas, model, threads)


def preview_group(prefix: Bytes, find_model: ModelFinder) -> Pixels:
    """A coarser picture from the first bytes of a group."""
    reader = Reader(prefix)
    header = GroupHeader.read(reader)
    if not header.quantized:
        raise InputError("a preview needs transform vectors, or pixel vectors with raw paths")
    return LOSSY_CODECS[header.method].decoder().preview(*codec_input(reader, header, find_model))


def codec_input(
    reader: Reader, header: GroupHeader, find_model: ModelFinder
) -> tuple[Bytes, Canvas, Model]:
    """What follows a header that names a model: the codec's bytes, the canvas and that model."""
    model_id = header.model_id or ""
    model = builtin_model(model_id) or find_model(model_id)
    if model is None:
        raise ModelError(f"model {model_id} is needed and was not found")
    if model.id != model_id:
        raise ModelError(f"wrong model: {model_id} is needed, and {model.id} was given")
    kinds = LOSSY_CODECS[header.method].model_kinds if header.quantized else ("exact",)
    if model.kind not in kinds:
        raise FormatError("damaged: the model is not of the kind that the data needs")
    canvas = Canvas.read(reader, header.shape, header.dtype)
    return reader.rest(), canvas, model


def _decode_without_model(
    reader: Reader, header: GroupHeader, decode_inner: Callable[..., Pixels]
) -> Pixels:
    shape, dtype = header.shape, header.dtype
    slices, channels, rows, columns = shape
    if header.method == Method.COMPRESSED:
        from tsvq_codec.codecs.synthetic.compressed import read_compressed

        return read_compressed(reader, shape, dtype)
    if header.method == Method.REDUCED:
        from tsvq_codec.codecs.synthetic.reduction import Reduction

        reduction = Reduction.read(reader, shape, dtype)
        reduced_shape = (slices, channels, *reduction.reduced_sides)
        return reduction.undo(
            decode_inner(reader.rest(), reduced_shape, f"u{dtype.itemsize}"), dtype
        )
    if header.method == Method.PALETTE:
        from tsvq_codec.codecs.synthetic.palette import MOST_VALUES, look_up

        tables, values = reader.unsigned(slices, least=1), reader.unsigned(MOST_VALUES, least=1)
        table = decode_inner(reader.counted(), (tables, channels, 1, values), dtype)
        return look_up(table, decode_inner(reader.rest(), (slices, 1, rows, columns), "u1", "u2"))
    stored = reader.raw(math.prod(shape) * dtype.itemsize)
    reader.end()
    return np.frombuffer(stored, dtype.newbyteorder("<")).astype(dtype).reshape(shape)
