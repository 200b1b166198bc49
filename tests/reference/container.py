"""A whole .tsvq file of any version, as docs/format.md describes it. Plain on purpose."""

import gzip
import hashlib
import lzma
import struct
import zlib
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import zstandard

from tests.reference.group import decode_group
from tests.reference.rans import Fields

FILE, FOLDER, LONG_FILE, ARRAY = 0, 1, 2, 32
DATA, MODEL, CONTENTS, DICTIONARY, INDEX_PAGE, INDEX = range(6)
CHUNKED, LAST, SKIPPABLE = 4, 8, 16
PNG, PLANAR, BIG_ENDIAN, ALPHA, SHORT_HASH, REBUILT, BY_FRAMES, GZIP = (2**n for n in range(8))
WIDE, RESIZED, SOURCE_HASH, FILE_HASH, COPIES = (2**n for n in range(8, 13))
TARGET, POSITION, JPEG = (2**n for n in range(13, 16))
WIDE_TYPES = ["i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def decode(data, models):
    """An array, a file's bytes, or a folder's files by name. `models` has files by their hash."""
    assert data[:4] == b"\x89TSV" and data[4] in (1, 2, 3)
    kind, models, dictionaries = data[5], dict(models), {}
    if kind >= ARRAY:
        bodies = [body for holds, _, body in records(data) if holds == DATA]
        return array(kind, [decode_group(body, models) for body in bodies])
    pieces = defaultdict(dict)
    for holds, table, body in records(data):
        if holds == MODEL:
            models[table.hex()] = unpack(body).rest()
        elif holds == DICTIONARY:
            dictionaries[table] = unpack(body).rest()
        elif holds == DATA:
            for piece in read_pieces(table, body, kind == FOLDER, models, dictionaries):
                for name in piece.names:
                    pieces[name][piece.number] = piece
    files = {name: join(numbered) for name, numbered in pieces.items()}
    return files if kind == FOLDER else files[b""]


def join(pieces):
    content, number, first = b"", 0, pieces[0]
    while number < first.out_of:
        piece = pieces[number]
        if piece.flags & POSITION:
            assert len(content) == len(first.content) + piece.position
        content += piece.content
        number += max(piece.slices, 1) if piece.flags & BY_FRAMES else 1
    if first.flags & FILE_HASH and not first.flags & (PNG | GZIP):
        assert hashlib.sha256(content).digest() == first.file_hash
    return gzip.compress(content) if first.flags & GZIP else content


def records(data):
    fields, tag, expected = Fields(data), 0, 0
    header = fields.raw(6)
    while not tag & LAST:
        start = fields.position
        if header[5] in (FOLDER, LONG_FILE):
            assert fields.raw(8) == b"\x89TSVrec\x1a"
        tag, number, table_bytes, body_bytes = (fields.unsigned() for _ in range(4))
        assert number == expected
        table, body = fields.raw(table_bytes), b""
        covered = header + data[start : fields.position]
        if table:
            check(fields, covered, 4)
        end = 512
        while tag & CHUNKED and end < body_bytes:
            body += fields.raw(end - len(body))
            check(fields, covered + body, 2)
            end += max(512, end // 2)
        body += fields.raw(body_bytes - len(body))
        check(fields, covered + body, 4)
        holds = tag % 4 + 4 * (tag // 32)
        assert holds <= INDEX or tag & SKIPPABLE
        yield holds, table, body
        expected += 1
    assert not fields.rest()


def check(fields, covered, width):
    assert fields.raw(width) == zlib.crc32(covered).to_bytes(4, "little")[:width]


def unpack(packed, dictionaries=None):
    fields = Fields(bytes((byte - 1) % 256 for byte in packed))
    if fields.data[0] == 0:
        _form, size = fields.raw(1), fields.unsigned()
        filters = [{"id": lzma.FILTER_LZMA2, "dict_size": max(size, 4096)}]
        return Fields(lzma.decompress(fields.rest(), lzma.FORMAT_RAW, filters=filters))
    if fields.data[0] == 1:
        _form, content = fields.raw(1), dictionaries[fields.raw(8)]
        raw = zstandard.ZstdCompressionDict(content, zstandard.DICT_TYPE_RAWCONTENT)
        return Fields(zstandard.ZstdDecompressor(raw).decompress(fields.rest()))
    return Fields(zstandard.decompress(fields.rest()))


def array(kind, groups):
    pixels = np.concatenate(groups)
    if not kind & 8:
        [pixels] = pixels
    pixels = np.moveaxis(pixels, -3, kind % 8 - 1) if kind % 8 else pixels.squeeze(-3)
    return pixels.astype(pixels.dtype.newbyteorder(">" if kind & 16 else "<"))


def read_row(table):
    row = SimpleNamespace()
    _size, row.out_of, row.number, row.first, row.slices = (table.unsigned() for _ in range(5))
    row.flags, row.bits, row.shift = (table.unsigned() for _ in range(3))
    row.hash = table.raw(8 if row.flags & SHORT_HASH else 32)
    if row.flags & WIDE:
        row.type, row.offset = WIDE_TYPES[table.unsigned()], table.signed()
    if row.flags & RESIZED:
        table.unsigned()
    if row.flags & SOURCE_HASH:
        table.raw(8)
    if row.flags & FILE_HASH:
        row.file_hash = table.raw(32)
    row.copies = table.unsigned() if row.flags & COPIES else 1
    if row.flags & TARGET:
        table.counted()
    if row.flags & POSITION:
        row.position = table.unsigned()
    return row


def read_name(names):
    path, _mode, _nanoseconds = names.counted(), names.unsigned(), names.unsigned()
    _seconds = names.signed()
    return path


def read_pieces(table, body, named, models, dictionaries):
    table, body = Fields(table), Fields(body)
    rows = [read_row(table) for _ in range(table.unsigned())]
    names = unpack(table.rest()) if named else None
    values, spare = body.counted(), body.counted()
    if any(row.flags & JPEG for row in rows):
        from tests.reference.lossy_jpeg import decode_frames

        values = decode_frames(values)
    else:
        values, spare = (group and decode_group(group, models) for group in (values, spare))
    envelopes = unpack(body.rest(), dictionaries)
    for row in rows:
        row.names = [read_name(names) for _ in range(row.copies)] if named else [b""]
        head, tail, frames = envelopes.counted(), envelopes.counted(), b""
        for index in range(row.first, row.first + row.slices):
            if row.flags & JPEG:
                stream = values[index]
                frames += items(envelopes.counted(), stream) if row.flags & REBUILT else stream
                continue
            samples = samples_of(values[index], spare[index] if len(spare) else 0, row)
            frames += (
                rebuilt(envelopes.counted(), samples, values) if row.flags & REBUILT else samples
            )
        assert hashlib.sha256(head + frames + tail).digest().startswith(row.hash)
        if row.flags & PNG:
            frames = image_data_chunk(frames, values.shape[2])
        row.content = head + frames + tail
        yield row


def samples_of(values, spare, row):
    """The bytes of one slice."""
    if values.dtype.kind == "f":
        values = values.view(f"u{values.itemsize}")  # Each bit counts, in a NaN too.
    width, words = values.itemsize, values.astype(object)
    if row.flags & ALPHA:
        words = np.concatenate([words, spare])
    elif row.bits:
        words = words % 2**row.bits * 2**row.shift | spare
    if not row.flags & PLANAR:
        words = words.transpose(1, 2, 0)
    numbers = words.ravel().tolist()
    if row.flags & WIDE:
        width, numbers = int(row.type[1]), [number + row.offset for number in numbers]
        if row.type[0] == "f":
            return np.array(numbers, (">" if row.flags & BIG_ENDIAN else "<") + row.type).tobytes()
    order = "big" if row.flags & BIG_ENDIAN else "little"
    return b"".join((number % 256**width).to_bytes(width, order) for number in numbers)


def rebuilt(recipe, samples, values):
    from tests.reference.recipes import rebuild

    _, channels, rows, columns = values.shape
    return rebuild(recipe, np.frombuffer(samples, values.dtype).reshape(rows, columns, channels))


def items(recipe, stream):
    lengths, stream, fragments = Fields(recipe), Fields(stream), []
    while lengths.position < len(recipe):
        fragments.append(stream.raw(lengths.unsigned()))
    fragments.append(stream.rest())
    return b"".join(b"\xfe\xff\0\xe0" + struct.pack("<I", len(f)) + f for f in fragments)


def image_data_chunk(samples, rows):
    step = len(samples) // rows
    lines = b"".join(b"\0" + samples[row * step : (row + 1) * step] for row in range(rows))
    chunk = b"IDAT" + zlib.compress(lines)
    return (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")


def read_index(data):
    """What a folder archive's index says of each file, by name, from the end of the file alone."""
    root = unpack(body_at(data, int.from_bytes(data[-12:-4], "little"))[:-8])
    pages = [(root.counted(), root.unsigned())[1] for _ in range(root.unsigned())]
    for _ in range(root.unsigned()):
        _type, _start, _length = root.unsigned(), root.unsigned(), root.unsigned()
        _hash = root.raw(8)
    series = []
    for _ in range(root.unsigned()):
        series.append(root.counted().decode().split("\0"))
        _files, _bytes = root.unsigned(), root.unsigned()
    targets = [None]
    if data[4] > 2:
        targets += [read_target(root.counted()) for _ in range(root.unsigned())]
    files = {}
    for start in pages:
        body = Fields(body_at(data, start))
        page = unpack(body.counted())
        names, instances = page.counted().split(b"\0"), page.counted().decode().split("\0")
        planes = page.rest()
        for index, (name, instance) in enumerate(zip(names, instances, strict=True)):
            own = planes[index :: len(names)]
            numbers = struct.unpack("<12q" if data[4] > 2 else "<11q", own)
            if numbers[0] != 4:
                patient, _date, accession, _modality, study, series_uid, *person = series[
                    numbers[7]
                ]
                files[name] = {
                    "mode": ["stored", "lossless", "bounded", "lossy"][numbers[0]],
                    "bytes": numbers[4],
                    "sha256": body.raw(32).hex(),
                    "identifiers": [patient, accession, study, series_uid, instance],
                    "person": person,
                    "target": targets[numbers[11]] if data[4] > 2 else None,
                }
    return files


def read_target(data):
    kind, value = struct.unpack("<Bd", data[:9])
    name = ["unknown", "max_error", "psnr", "ratio", "rate", "model"][kind % 8]
    return name, value, data[9:].hex(), kind >= 8


def body_at(data, start):
    fields = Fields(data[start + 8 :])
    _tag, _number, table_bytes, body_bytes = (fields.unsigned() for _ in range(4))
    fields.raw(table_bytes + 4)
    return fields.raw(body_bytes)
