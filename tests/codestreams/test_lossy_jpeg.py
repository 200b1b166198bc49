"""Sequential JPEG comes back byte for byte, and whatever else is given as a frame does too.

TSVQ_FUZZ_RUNS and TSVQ_FUZZ_SEED lengthen and vary the runs on random and damaged input.
"""

import io
import os
import tracemalloc
from contextlib import suppress

import imagecodecs
import numpy as np
import pytest
import zstandard
from PIL import Image

from tests.codestreams.made_up_jpeg import by_pillow, pictures, random_stream, segment
from tests.pictures import mutations, scan
from tests.reference import lossy_jpeg as reference
from tsvq_codec.codecs.coefficients import encoder as plane_encoder
from tsvq_codec.codecs.coefficients.planes import ACROSS, DOWN
from tsvq_codec.codestreams.lossy_jpeg.decoder import GroupFacts, decode_frames, describe_frames
from tsvq_codec.codestreams.lossy_jpeg.encoder import encode_frames, group_lengths
from tsvq_codec.codestreams.parsing.lossy_jpeg import Parser
from tsvq_codec.errors import FormatError, ModelError, TsvqError
from tsvq_codec.models.builtin import default_model
from tsvq_codec.wire import Reader, Writer

RUNS = int(os.environ.get("TSVQ_FUZZ_RUNS", "100"))
SEED = int(os.environ.get("TSVQ_FUZZ_SEED", "0"))
EFFORTS = ("fast", "default", "best")


def coded(frames, effort="default", loop=True, stored=(), **options):
    result = encode_frames(frames, effort, loop=loop, **options)
    assert set(result.stored) == set(stored)
    assert decode_frames(result.data) == frames
    return result.data


def random_frames(rng, most_side=40):
    seeds = rng.integers(1 << 30, size=2).tolist()
    return [random_stream(rng, seeds[rng.random() < 0.2], most_side) for _ in range(4)]


def test_the_coefficients_are_those_that_a_decoder_shows():
    stream = by_pillow(pictures(1)[0], "L", quality=60)
    frame = Parser(stream).parse()
    blocks = np.zeros((5, 7, 8, 8))
    blocks[..., DOWN, ACROSS] = frame.planes[0] * np.array(frame.recipe.forms[0].steps)
    basis = np.cos(np.outer(np.arange(8), np.arange(1, 16, 2)) * np.pi / 16) / 2
    basis[0] /= 2**0.5
    pixels = (basis.T @ blocks @ basis).swapaxes(1, 2).reshape(40, 56) + 128
    assert np.abs(pixels.clip(0, 255) - Image.open(io.BytesIO(stream))).max() <= 1


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "L", "quality": 100},
        {"mode": "CMYK"},
        {"keep_rgb": True, "quality": 30},
        {"subsampling": 1, "optimize": True},
        {"subsampling": 2, "restart_marker_blocks": 1},
        {"subsampling": 0, "restart_marker_rows": 2, "comment": b"\xff\xda"},
    ],
    ids=str,
)
@pytest.mark.parametrize("loop", [False, True])
def test_what_libjpeg_writes_shrinks(options, loop):
    frames = [by_pillow(each, **options) for each in pictures(4, 93, 117)]
    data = coded(frames, loop=loop)
    assert len(data) < 0.9 * sum(map(len, frames))
    channels = len(options.get("mode", "RGB"))
    assert describe_frames(data[:64])[1:5] == (4, sum(map(len, frames)), 43524, 43524 * channels)


def test_twelve_bits_shrink():
    values = scan((1, 1, 128, 128), noise=40)[0, 0].clip(0, 4095).astype(np.uint16)
    frame = bytes(imagecodecs.jpeg8_encode(values, level=90, bitspersample=12))
    data = coded([frame])
    assert len(data) < len(frame)
    assert describe_frames(data).pixel_bytes == values.nbytes


def test_a_loop_pays_once_for_what_is_still_and_a_repeated_frame_costs_a_byte():
    moving = pictures(8, 96, 96)
    moving[:, 16:] = moving[0, 16:]
    frames = [by_pillow(each, quality=90) for each in moving]
    assert len(coded(frames)) < 0.4 * len(coded(frames, loop=False))
    assert len(coded(frames + frames[2:5])) <= len(coded(frames)) + 5


def test_abbreviated_frames_need_their_tables_only_for_encoding():
    frames = [by_pillow(each, streamtype=2) for each in pictures(3)]
    coded(frames, tables=by_pillow(pictures(1)[0], streamtype=1))
    coded(frames, stored=range(3))


def test_frames_that_cannot_be_rebuilt_are_stored_among_the_others():
    picture = pictures(1)[0]
    good, restarting = by_pillow(picture), by_pillow(picture, restart_marker_blocks=2)
    others = {
        "progressive": by_pillow(picture, progressive=True),
        "a scan is missing": b"",
        "damaged": good[:-40],
        "not as encoders write it": restarting.replace(b"\xff\xd1", b"\xff\xd3"),
    }
    frames = [good, *others.values(), b"junk" + restarting[:-2], good + b"\xff\xd8 more"]
    coded(frames, stored=range(1, 5))
    reasons = encode_frames(frames, "fast", loop=False).stored.values()
    assert all(words in reason for words, reason in zip(others, reasons, strict=True))


@pytest.mark.parametrize(("bits", "stored"), [("00 00", ()), ("00 01 00", [0]), ("00 10", [0])])
def test_a_block_must_end_as_the_writer_ends_it(bits, stored):
    """The AC codes are the end of a block, sixteen zeros, and one zero, which has no meaning."""
    table = bytes([0, 3] + [0] * 14) + b"\0\xf0\x10"
    frame = segment(0xC0, b"\x08\0\x08\0\x08\1\1\x11\0") + segment(0xDB, bytes(65))
    frame += segment(0xC4, b"\0" + table + b"\x10" + table) + segment(0xDA, b"\1\1\0\0\x3f\0")
    coded([frame + bytes([int(bits.replace(" ", "").ljust(8, "1"), 2)])], stored=stored)


@pytest.mark.parametrize(("side", "reason"), [(65535, "more than"), (8000, "too short")])
def test_huge_dimensions_are_refused_before_anything_is_allocated(side, reason):
    frame = by_pillow(pictures(1)[0]).replace(b"\0\x28\0\x38", 2 * side.to_bytes(2), 1)
    tracemalloc.start()
    with pytest.raises(FormatError, match=reason):
        Parser(frame).parse()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_a_long_group_has_several_streams(monkeypatch):
    frames = [by_pillow(each) for each in pictures(4, 16, 24)]
    whole = coded(frames)
    monkeypatch.setattr(plane_encoder, "_STREAM_SYMBOLS", 1)
    data = coded(frames)
    assert len(data) > len(whole) + 3 * 10
    assert reference.decode_frames(data) == frames


def test_groups_are_even_and_within_their_limits():
    assert group_lengths([100_000] * 50, loop=True) in ([25, 25], [27, 23], [28, 22])
    assert group_lengths([10] * 600, loop=False) == [256, 256, 88]
    assert group_lengths([10] * 7, loop=True, most_frames=3) == [3, 3, 1]
    assert group_lengths([10, 1 << 28, 10], loop=False) == [1, 1, 1]
    assert group_lengths([], loop=False) == []


def test_an_encoder_whose_arithmetic_differs_refuses(monkeypatch):
    monkeypatch.setitem(default_model("jpeg").facts, "self_test", 0)
    with pytest.raises(TsvqError, match="self-test"):
        encode_frames([b""], "default", loop=False)


@pytest.mark.parametrize("effort", EFFORTS)
def test_the_reference_decoder_agrees(effort):
    rng = np.random.default_rng([SEED, len(effort)])
    frames = [by_pillow(each, quality=60) for each in pictures(3)] + random_frames(rng, 20)
    for loop in (False, True):
        assert reference.decode_frames(coded(frames, effort, loop)) == frames


def test_any_structure_and_any_coefficients_come_back():
    rng = np.random.default_rng(SEED)
    for run in range(RUNS // 5):
        coded(random_frames(rng), EFFORTS[run % 3], loop=bool(run % 2))


def test_damaged_frames_come_back():
    rng, rebuilt = np.random.default_rng(SEED), 0
    for _ in range(RUNS // 20):
        real = by_pillow(pictures(1)[0], optimize=True, restart_marker_blocks=int(rng.integers(3)))
        for frame in (real, random_stream(rng, int(rng.integers(1 << 30)))):
            frames = [bytes(each) for each in mutations(frame, rng, 50)]
            result = encode_frames(frames, "fast", loop=True)
            assert decode_frames(result.data) == frames
            rebuilt += len(frames) - len(result.stored)
    assert rebuilt


def with_recipes(data, change):
    """Groups whose recipes are changed before they are packed."""
    reader = Reader(data)
    for _ in range(GroupFacts.read(reader).frames):
        reader.unsigned()
    head, recipes, rest = data[: reader.position], reader.counted(), reader.rest()
    for changed in change(zstandard.decompress(recipes)):
        writer = Writer()
        writer.counted(zstandard.compress(changed))
        yield head + writer.data + rest


def test_damaged_groups_get_frames_or_an_error():
    rng, refused = np.random.default_rng(SEED), 0
    for run in range(RUNS // 20):
        frames = [by_pillow(each, optimize=True) for each in pictures(3)]
        data = coded(random_frames(rng) if run % 2 else frames, loop=run % 3 > 0)
        damaged = [*mutations(data, rng, 40), *with_recipes(data, lambda r: mutations(r, rng, 40))]
        for each in damaged:
            refused += 1
            with suppress(FormatError, ModelError):
                assert sum(map(len, decode_frames(each))) == describe_frames(each).stream_bytes
                refused -= 1
    assert refused
