"""Random recipes, and codestreams with habits that no installed encoder has."""

import struct

import numpy as np

from tests.reference import jpeg_lossless as plain_jpeg
from tests.reference import jpeg_ls as plain_jpeg_ls
from tests.reference.rans import Fields
from tsvq_codec.codestreams import jpeg_2000, jpeg_lossless, jpeg_ls
from tsvq_codec.codestreams.recipe import Encoder
from tsvq_codec.wire import Writer

# Codes from 2 to 14 bits long, for all 17 categories.
TABLE = bytes([0, 1, 5, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, *range(17)])


def written(*scans):
    writer = Writer()
    for scan in scans:
        scan.write(writer)
    return bytes(writer.data)


def whole_copy_recipe(encoder, value_bits, parameters):
    """A recipe for one fragment that is the encoder's output."""
    writer = Writer()
    writer.unsigned(encoder, value_bits)
    writer.counted(parameters)
    writer.unsigned(0, 1, 0, 0, 0)
    return bytes(writer.data)


def random_parameters(encoder, samples, rng):
    def up_to(most, least=0):
        return int(rng.integers(least, most + 1))

    channels = tuple(rng.permutation(samples.shape[2]).tolist())
    cut = up_to(len(channels))
    groups = [group for group in (channels[:cut], channels[cut:]) if group]
    if encoder == Encoder.JPEG_LOSSLESS:
        table = TABLE[:16] + bytes(rng.permutation(17).tolist())
        habits = jpeg_lossless.Habits(
            up_to(1), int(rng.choice([8, 16, 16, 17])), up_to(1), jpeg_lossless.Signed(up_to(3))
        )
        fields = up_to(16, 4), up_to(3), up_to(7, 1), up_to(3), habits
        return written(
            *(
                jpeg_lossless.Scan(g, *fields, (table, TABLE, table, TABLE)[: len(g)])
                for g in groups
            )
        )
    if encoder == Encoder.JPEG_LS:
        shift, top = up_to(2), int(samples.view(f"u{samples.itemsize}").max())
        highest = up_to(min(2 * (top >> shift) + 1, 0xFFFF), max(top >> shift, 1))
        thresholds, reset = (up_to(5, 1), up_to(20, 1), up_to(300, 1)), up_to(70, 1)
        fields = shift, up_to(1), up_to(9), highest, thresholds, reset
        return written(*(jpeg_ls.Scan(group, *fields) for group in groups))
    if encoder == Encoder.RLE:
        # An exception is sure to be reached only at a segment's first byte.
        writer = Writer()
        writer.unsigned(samples.itemsize)
        for _ in range(samples.itemsize * len(channels)):
            writer.unsigned(1, 0, int(rng.choice([0, 1, 2, 3, 4, 7, 130])))
        return bytes(writer.data)
    across, down = (jpeg_2000.Axis(up_to(70), up_to(9), up_to(60, 3)) for _ in range(2))
    codings = tuple(
        jpeg_2000.Channel(
            up_to(17, 7),
            up_to(1),
            up_to(5, 2),
            up_to(5, 2),
            up_to(63),
            bytes(up_to(6, 1) + 16 * up_to(6, 1) for _ in range(up_to(6, 1))),
        )
        for _ in channels
    )
    return written(jpeg_2000.Parameters(across, down, len(channels) >= 3 and up_to(1), codings))


def segment(code, content):
    return struct.pack(">BBH", 0xFF, code, len(content) + 2) + content


def codestream(values, precision, scans, between=b""):
    """A JPEG Lossless or JPEG-LS codestream by the reference encoders, with no preset stated."""
    rows, columns, count = values.shape
    is_ls = isinstance(scans[0], jpeg_ls.Scan)
    frame = struct.pack(">BHHB", precision, rows, columns, count)
    frame += b"".join(bytes([k + 1, 0x11, 0]) for k in range(count))
    stream = b"\xff\xd8" + segment(0xF7 if is_ls else 0xC3, frame) + between
    for scan in scans:
        if scan.restart_rows:
            stream += segment(0xDD, (scan.restart_rows * (1 if is_ls else columns)).to_bytes(2))
        if is_ls:
            ending = [0, (len(scan.channels) > 1) + scan.by_sample]
        else:
            stream += segment(0xC4, b"\0" + scan.tables[0])
            ending = [scan.predictor, 0]
        named = [byte for k in scan.channels for byte in (k + 1, 0)]
        stream += segment(0xDA, bytes([len(scan.channels), *named, *ending, scan.point_transform]))
        alone = written(scan._replace(channels=tuple(range(len(scan.channels)))))
        encoder = plain_jpeg_ls if is_ls else plain_jpeg
        stream += encoder.encode(Fields(alone), values[:, :, scan.channels].astype(int))
    return stream + b"\xff\xd9"


def rle_frame(pixels, packets):
    """`packets` codes one row of bytes, or a whole plane if the pixels are one row."""
    planes = pixels.astype(f">u{pixels.itemsize}").view(np.uint8).reshape(*pixels.shape, -1)
    segments = [b"".join(packets(row.tobytes()) for row in p) for p in np.moveaxis(planes, -1, 0)]
    starts = np.cumsum([64, *map(len, segments[:-1])]).tolist()
    return struct.pack("<16I", len(starts), *starts, *[0] * (15 - len(starts))) + b"".join(segments)
