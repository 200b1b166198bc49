"""A group and its model, as docs/format/groups.md describes them. Slow and plain on purpose."""

import hashlib
import math
from pathlib import Path

import numpy as np

from tests.reference import blocks, exact, transform
from tests.reference.background import read_canvas
from tests.reference.rans import Fields

BUILT_IN = Path(__file__).parents[2] / "tsvq_codec/models"


def decode_group(data, models):
    """Slices x channels x rows x columns. `models` has files by their hash."""
    fields = Fields(data)
    kind, counts, rows, columns = (fields.unsigned() for _ in range(4))
    method, dtype = kind % 8, np.dtype(["u1", "i1", "<u2", "<i2"][kind // 8 % 4])
    shape = (counts % 16 + 1, counts // 16 + 1, rows, columns)
    name = fields.raw(8).hex() if method else None
    for _ in range(1 + 3 * shape[0] if kind & 32 else 0):
        fields.unsigned()
    if method == 0:
        return np.frombuffer(fields.rest(), dtype).reshape(shape)
    model = models.get(name) or next(BUILT_IN.glob(f"*-{name}.model")).read_bytes()
    canvas = read_canvas(fields, shape, dtype)
    return [exact, transform, blocks][method - 1].decode(fields.rest(), canvas, read_arrays(model))


def read_arrays(model):
    assert hashlib.sha256(model[:-32]).digest() == model[-32:]
    fields, arrays = Fields(model[:-32]), {}
    assert fields.raw(5) == b"\x89TSM\x01"
    fields.unsigned(), fields.counted()
    for _ in range(fields.unsigned()):
        name = fields.counted().decode()
        dtype = np.dtype(["u1", "i1", "<u2", "<i2", "<u4", "<i4", "<f4", "<f8"][fields.unsigned()])
        shape = [fields.unsigned() for _ in range(fields.unsigned())]
        elements = fields.raw(math.prod(shape) * dtype.itemsize)
        arrays[name] = np.frombuffer(elements, dtype).reshape(shape)
    assert not fields.rest()
    return arrays
