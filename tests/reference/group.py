"""A group and its model, as docs/format/groups.md describes them. Slow and plain on purpose."""

import bz2
import hashlib
import lzma
import math
from pathlib import Path

import numpy as np
import zstandard

from tests.reference import drawn, lossless, transform, tree
from tests.reference.background import read_canvas
from tests.reference.rans import Fields

BUILT_IN = Path(__file__).parents[2] / "tsvq_codec/models"
TYPES = ["u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def decode_group(data, models):
    """Slices x channels x rows x columns. `models` has files by their hash."""
    fields = Fields(data)
    kind, counts, rows, columns = (fields.unsigned() for _ in range(4))
    method, dtype = kind % 8, np.dtype("<" + TYPES[kind // 8 % 4 + kind // 64 * 4])
    shape = (counts % 16 + 1, counts // 16 + 1, rows, columns)
    name = fields.raw(8).hex() if method in (1, 2, 3) else None
    for _ in range(1 + 3 * shape[0] if kind & 32 else 0):
        fields.unsigned()
    if method == 0:
        return np.frombuffer(fields.rest(), dtype).reshape(shape)
    if method == 4:
        return compressed_samples(fields, shape, dtype)
    if method == 5:
        return reduced_group(fields, shape, dtype, models)
    if method == 6:
        tables, _ = fields.unsigned(), fields.unsigned()
        table, ranks = decode_group(fields.counted(), models), decode_group(fields.rest(), models)
        return np.array([table[n % tables, :, 0][:, ranks[n, 0]] for n in range(shape[0])])
    model = models.get(name) or next(BUILT_IN.glob(f"*-{name}.model")).read_bytes()
    canvas = read_canvas(fields, shape, dtype)
    return [lossless, transform, tree][method - 1].decode(fields.rest(), canvas, read_arrays(model))


def compressed_samples(fields, shape, dtype):
    compressor = fields.unsigned()
    if compressor == 3:
        return drawn.decode(fields, shape).astype(dtype)
    if compressor == 2:
        return byte_planes(fields, shape, dtype)
    if compressor == 0:
        filters = [{"id": lzma.FILTER_LZMA2, "dict_size": 4 << 20}]
        samples = lzma.decompress(fields.rest(), lzma.FORMAT_RAW, filters=filters)
    else:
        samples = bz2.decompress(fields.rest())
    slices, channels, rows, columns = shape
    by_pixel = np.frombuffer(samples, dtype).reshape(slices, rows, columns, channels)
    return by_pixel.transpose(0, 3, 1, 2)


def byte_planes(fields, shape, dtype):
    differences, width = fields.unsigned(), dtype.itemsize
    data = np.frombuffer(zstandard.decompress(fields.rest()), np.uint8)
    planes = data.reshape(shape[0], width, *shape[1:]).astype(np.uint64)
    words = sum((planes[:, place] - 128) << 8 * place for place in range(width))
    for axis in (3, 2)[:differences]:
        words = words.cumsum(axis)
    return words.astype(f"<u{width}").view(dtype)


def reduced_group(fields, shape, dtype, models):
    low, bits, rotation = fields.signed(), fields.unsigned(), fields.unsigned()
    rows, columns = (sources(fields.counted(), count) for count in shape[2:])
    inner = decode_group(fields.rest(), models).astype(int)
    return (low + (inner[:, :, rows][..., columns] + rotation) % 2**bits).astype(dtype)


def sources(repeated, count):
    """The inner group's row or column for each of the outer one's."""
    bits = "".join(f"{byte:08b}" for byte in repeated).ljust(count, "0")
    return [bits[: index + 1].count("0") - 1 for index in range(count)]


def read_arrays(model):
    assert hashlib.sha256(model[:-32]).digest() == model[-32:]
    fields, arrays = Fields(model[:-32]), {}
    assert fields.raw(4) == b"\x89TSM" and fields.unsigned() in (1, 2, 3)
    fields.unsigned(), fields.counted()
    for _ in range(fields.unsigned()):
        name = fields.counted().decode()
        dtype = np.dtype(["u1", "i1", "<u2", "<i2", "<u4", "<i4", "<f4", "<f8"][fields.unsigned()])
        shape = [fields.unsigned() for _ in range(fields.unsigned())]
        elements = fields.raw(math.prod(shape) * dtype.itemsize)
        arrays[name] = np.frombuffer(elements, dtype).reshape(shape)
    assert not fields.rest()
    return arrays
