"""A group of JPEG codestreams, as docs/format/lossy-jpeg.md describes it."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import zstandard

from tests.reference.coefficients import PLACES, Planes, wrapped
from tests.reference.group import read_arrays
from tests.reference.rans import Fields, Stream

MODELS = Path(__file__).parents[2] / "tsvq_codec/models"
ZIGZAG = sorted(range(64), key=lambda p: (sum(PLACES[p]), PLACES[p][1 - sum(PLACES[p]) % 2]))


def decode_frames(data):
    fields = Fields(data)
    (model,) = MODELS.glob(f"*-{fields.raw(8).hex()}.model")
    count, size, _pixels, _pixel_bytes, _largest = (fields.unsigned() for _ in range(5))
    distances = [fields.unsigned() for _ in range(count)]
    recipes = Fields(zstandard.decompress(fields.counted()))
    planes = Planes(read_arrays(model.read_bytes()), fields.unsigned(), fields.unsigned())
    new, stream = [], None
    while len(new) < distances.count(0):
        stack = [read_recipe(recipes) for _ in range(recipes.unsigned())]
        if coded := fields.counted():
            if stream:
                stream.finish()
            stream = Stream(coded)
        forms = [
            (scan.rows * each.down, scan.columns * each.across, each.steps)
            for scan in stack[0].scans
            for each in scan.components
        ]
        values = planes.decode(stream, len(stack), forms)
        new += [codestream(each, [plane[n] for plane in values]) for n, each in enumerate(stack)]
    stream.finish()
    frames = []
    for distance in distances:
        frames.append(frames[-distance] if distance else new.pop(0))
    assert not fields.rest() + recipes.rest()
    assert sum(map(len, frames)) == size
    return frames


def read_recipe(fields):
    count = fields.unsigned()
    literals = [fields.counted() for _ in range(count + 1)]
    return SimpleNamespace(literals=literals, scans=[read_scan(fields) for _ in range(count)])


def read_scan(fields):
    rows, columns, restart, count = (fields.unsigned() for _ in range(4))
    components = []
    for _ in range(count):
        down, across, width = (fields.unsigned() for _ in range(3))
        steps = [0] * 64
        for place in ZIGZAG:
            steps[place] = max(1, int.from_bytes(fields.raw(width)))
        dc, ac = read_codes(fields), read_codes(fields)
        components.append(SimpleNamespace(down=down, across=across, steps=steps, dc=dc, ac=ac))
    interval = restart or rows * columns
    paddings = fields.raw(-(-rows * columns // interval))
    return SimpleNamespace(
        rows=rows, columns=columns, interval=interval, components=components, paddings=paddings
    )


def read_codes(fields):
    """Each symbol's code, as text."""
    codes, code = {}, 0
    for length, count in enumerate(fields.raw(16), start=1):
        for symbol in fields.raw(count):
            codes.setdefault(symbol, f"{code:0{length}b}")
            code += 1
        code *= 2
    return codes


def codestream(recipe, planes):
    stream = recipe.literals[0]
    for scan, literal in zip(recipe.scans, recipe.literals[1:], strict=True):
        own, planes = planes[: len(scan.components)], planes[len(scan.components) :]
        stream += scan_data(scan, own) + literal
    return stream


def scan_data(scan, planes):
    units, data = list(np.ndindex(scan.rows, scan.columns)), b""
    for number, padding in enumerate(scan.paddings):
        bits, last_dc = [], [0] * len(planes)
        for row, column in units[number * scan.interval :][: scan.interval]:
            for channel, each in enumerate(scan.components):
                for y, x in np.ndindex(each.down, each.across):
                    block = planes[channel][row * each.down + y, column * each.across + x].tolist()
                    bits += block_bits(block, last_dc[channel], each)
                    last_dc[channel] = block[0]
        text = "".join(bits)
        text += f"{255 - padding:08b}"[8 - -len(text) % 8 :]
        if number:
            data += bytes([0xFF, 0xD0 + (number - 1) % 8])
        data += int(text, 2).to_bytes(len(text) // 8).replace(b"\xff", b"\xff\0")
    return data


def block_bits(block, last_dc, component):
    yield value_bits(component.dc, 0, wrapped(block[0] - last_dc))
    zeros = 0
    for value in (block[place] for place in ZIGZAG[1:]):
        if value:
            yield component.ac[0xF0] * (zeros // 16) if zeros > 15 else ""
            yield value_bits(component.ac, zeros % 16, value)
        zeros = 0 if value else zeros + 1
    if zeros:
        yield component.ac[0]


def value_bits(codes, zeros, value):
    size = abs(value).bit_length()
    extra = value if value > 0 else value + 2**size - 1
    return codes[16 * zeros + size] + (f"{extra:0{size}b}" if size else "")
