"""A recipe, as docs/format/recipes.md describes it. Slow and plain on purpose."""

from tests.reference import jpeg_2000, jpeg_lossless, jpeg_ls, rle
from tests.reference.rans import Fields


def rebuild(recipe, samples):
    """A frame's stored bytes. `samples` is an array of rows x columns x channels."""
    fields = Fields(recipe)
    encoder = [jpeg_lossless, jpeg_ls, jpeg_2000, rle][fields.unsigned()]
    values = samples.astype(int) % 2 ** fields.unsigned()
    parameters = Fields(fields.counted())
    encoded = encoder.encode(parameters, values)
    assert not parameters.rest()
    runs = [(fields.unsigned(), fields.unsigned()) for _ in range(fields.unsigned())]
    stream, stored = patched(fields, encoded), b""
    for count, length in runs:
        for _ in range(count):
            stored, stream = stored + fragment(stream[:length]), stream[length:]
    return stored + fragment(stream)


def fragment(content):
    return b"\xfe\xff\x00\xe0" + len(content).to_bytes(4, "little") + content


def patched(fields, encoded):
    count = fields.unsigned()
    gaps = [fields.unsigned() for _ in range(count)]
    places = [fields.signed() for _ in range(count)]
    lengths = [fields.unsigned() for _ in range(count)]
    stream, ends, counter = bytearray(), [], 0
    for gap, place, length in zip(gaps, places, lengths, strict=True):
        step, resumes = divmod(place, 2)
        if resumes:
            counter += step
            start = ends[counter]
        else:
            start = (ends[-1] if ends else 0) + step
        ends.append(start + length if length else len(encoded))
        stream += fields.raw(gap) + encoded[start : ends[-1]]
    return bytes(stream + fields.rest())
