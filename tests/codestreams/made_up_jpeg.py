"""JPEG codestreams with any structure and any coefficients, written by the reference decoder."""

import io
import struct
from types import SimpleNamespace

import numpy as np
from PIL import Image

from tests.pictures import scan
from tests.reference.coefficients import PLACES
from tests.reference.lossy_jpeg import read_codes, scan_data
from tests.reference.rans import Fields


def pictures(count, rows=40, columns=56):
    """Colour pictures whose left third does not change."""
    grey = scan((count, 1, rows, columns), noise=40)[:, 0] / 6
    colours = np.stack([grey, 0.7 * grey + 30, 200 - 0.5 * grey], axis=-1).clip(0, 255)
    colours[:, :, : columns // 3] = colours[0, :, : columns // 3]
    return colours.astype(np.uint8)


def by_pillow(picture, mode=None, **options):
    image = Image.fromarray(picture)
    image.convert(mode or image.mode).save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def random_table(rng, symbols):
    """Its codes have from 5 to 16 bits."""
    lengths = np.append([5] * 8, rng.integers(9, 17, len(symbols) - 8))
    counts = np.bincount(lengths, minlength=17)[1:]
    return bytes(counts.tolist() + rng.permutation(symbols).tolist())


def random_blocks(rng, rows, columns):
    """Some are copies or end early, and some have the largest values that there are."""
    scale = rng.choice([0.4, 3, 40, 30000]) / (1 + np.sum(PLACES, axis=1)) ** rng.choice([0, 1.5])
    blocks = rng.laplace(0, scale, (rows, columns, 64)).clip(-32767, 32767).astype(int)
    blocks *= np.arange(64) < rng.integers(0, 80, (rows, columns, 1))
    blocks[rng.random((rows, columns)) < 0.3] = blocks[0, 0]
    blocks[..., 0] = blocks[..., 0].clip(-16383, 16383)
    return blocks


def random_stream(rng, form_seed, most_side=40):
    """Streams of one `form_seed` have the same sizes, sampling and scans."""
    form = np.random.default_rng(form_seed)
    rows, columns = form.integers(1, most_side, 2).tolist()
    samplings = form.choice([1, 1, 2, 2, 3, 4], (form.integers(1, 5), 2)).tolist()
    most_down, most_across = np.max(samplings, axis=0).tolist()
    header = struct.pack(">BHHB", 12, rows, columns, len(samplings))
    for number, (down, across) in enumerate(samplings):
        header += bytes([number, 16 * across + down, number])
    stream = b"\xff\xd8" + segment(0xC1, header)
    cuts = sorted({*form.integers(0, len(samplings), 2).tolist()} - {0})
    for numbers in np.split(form.permutation(len(samplings)), cuts):
        components, header = [], bytes([len(numbers)])
        for number in numbers.tolist():
            wide = int(form.integers(2))
            steps = (form if rng.random() < 0.8 else rng).integers(0, 256 << 8 * wide, 64)
            form = np.random.default_rng([form_seed, number])  # whichever gave the steps
            steps = steps.astype(f">u{1 + wide}").tobytes()
            stream += segment(0xDB, bytes([16 * wide + number]) + steps)
            dc, ac = random_table(rng, np.arange(16)), random_table(rng, np.arange(256))
            stream += segment(0xC4, bytes([number]) + dc + bytes([16 + number]) + ac)
            down, across = samplings[number]
            dc, ac = read_codes(Fields(dc)), read_codes(Fields(ac))
            components.append(SimpleNamespace(down=down, across=across, dc=dc, ac=ac))
            header += bytes([number, 17 * number])
        down, across = 1, 1
        if len(components) == 1:
            down, across = components[0].down, components[0].across
            components[0].down = components[0].across = 1
        units = -(-rows * down // (8 * most_down)), -(-columns * across // (8 * most_across))
        restart = int(rng.choice([0, 1, 3]))
        interval = restart or units[0] * units[1]
        paddings = rng.bytes(-(-units[0] * units[1] // interval))
        one = SimpleNamespace(rows=units[0], columns=units[1], interval=interval)
        one.paddings, one.components = paddings, components
        planes = [random_blocks(rng, units[0] * c.down, units[1] * c.across) for c in components]
        stream += segment(0xDD, restart.to_bytes(2)) + segment(0xDA, header + b"\0\x3f\0")
        stream += scan_data(one, planes) + rng.choice(["", "", "junk"]).encode()
    return stream + b"\xff\xd9" + rng.bytes(rng.integers(4))
