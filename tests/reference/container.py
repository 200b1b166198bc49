"""A whole .tsvq file, as docs/format.md describes it. Slow and plain on purpose."""

import hashlib
import zlib
from collections import defaultdict

import numpy as np
import zstandard

from tests.reference.group import decode_group
from tests.reference.rans import Fields

FILE, FOLDER, ARRAY = 0, 1, 32
DATA, MODEL, CONTENTS = range(3)
PNG, PLANAR, BIG_ENDIAN, ALPHA = 1, 2, 4, 8


def decode(data, models):
    """An array, a file's bytes, or a folder's files by name. `models` has files by their hash."""
    assert data[:5] == b"\x89TSV\x01"
    kind, models = data[5], dict(models)
    if kind >= ARRAY:
        return array(kind, [decode_group(body, models) for _, _, body in records(data)])
    pieces = defaultdict(dict)
    for holds, table, body in records(data):
        if holds == MODEL:
            models[table.hex()] = unpack(body).rest()
        elif holds == DATA:
            for name, number, piece in read_pieces(table, body, kind == FOLDER, models):
                pieces[name][number] = piece
    files = {name: b"".join(p[n] for n in range(len(p))) for name, p in pieces.items()}
    return files if kind == FOLDER else files[b""]


def records(data):
    fields, tag, expected = Fields(data), 0, 0
    header = fields.raw(6)
    while not tag & 8:
        start = fields.position
        if header[5] == FOLDER:
            assert fields.raw(8) == b"\x89TSVrec\x1a"
        tag, number, table_bytes, body_bytes = (fields.unsigned() for _ in range(4))
        assert number == expected
        table, body = fields.raw(table_bytes), b""
        covered = header + data[start : fields.position]
        if table:
            check(fields, covered, 4)
        end = 512
        while tag & 4 and end < body_bytes:
            body += fields.raw(end - len(body))
            check(fields, covered + body, 2)
            end += max(512, end // 2)
        body += fields.raw(body_bytes - len(body))
        check(fields, covered + body, 4)
        yield tag & 3, table, body
        expected += 1
    assert not fields.rest()


def check(fields, covered, width):
    assert fields.raw(width) == zlib.crc32(covered).to_bytes(4, "little")[:width]


def unpack(packed):
    return Fields(zstandard.decompress(bytes((byte - 1) % 256 for byte in packed)))


def array(kind, groups):
    pixels = np.concatenate(groups)
    if not kind & 8:
        [pixels] = pixels
    pixels = np.moveaxis(pixels, -3, kind % 8 - 1) if kind % 8 else pixels.squeeze(-3)
    return pixels.astype(pixels.dtype.newbyteorder(">" if kind & 16 else "<"))


def read_pieces(table, body, named, models):
    table, body = Fields(table), Fields(body)
    rows = [([table.unsigned() for _ in range(8)], table.raw(32)) for _ in range(table.unsigned())]
    names = unpack(table.rest()) if named else None
    values, spare = (
        group and decode_group(group, models) for group in (body.counted(), body.counted())
    )
    envelopes = unpack(body.rest())
    for (_, _, number, first, slices, flags, bits, shift), digest in rows:
        name = b""
        if named:
            name, _mode, _nanoseconds = names.counted(), names.unsigned(), names.unsigned()
            _seconds = names.signed()
        head, tail, samples = envelopes.counted(), envelopes.counted(), b""
        if slices:
            rest = spare[first : first + slices] if len(spare) else 0
            samples = stored_samples(values[first : first + slices], rest, flags, bits, shift)
        assert hashlib.sha256(head + samples + tail).digest() == digest
        if flags & PNG:
            samples = image_data_chunk(samples, values.shape[2])
        yield name, number, head + samples + tail


def stored_samples(values, spare, flags, bits, shift):
    width, words = values.itemsize, values.astype(np.int64)
    if flags & ALPHA:
        words = np.concatenate([words, spare], axis=1)
    elif bits:
        words = words % 2**bits * 2**shift | spare
    if not flags & PLANAR:
        words = words.transpose(0, 2, 3, 1)
    order = "big" if flags & BIG_ENDIAN else "little"
    return b"".join((word % 256**width).to_bytes(width, order) for word in words.ravel().tolist())


def image_data_chunk(samples, rows):
    step = len(samples) // rows
    lines = b"".join(b"\0" + samples[row * step : (row + 1) * step] for row in range(rows))
    chunk = b"IDAT" + zlib.compress(lines)
    return (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
