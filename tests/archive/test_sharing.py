"""What files have in common is stored once, and no coding is chosen that takes more bytes."""

import hashlib
import io
import lzma
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import JPEGBaseline8Bit, RLELossless

import tsvq_codec
from tests.command import SAMPLES, contents, run, run_json
from tests.dicom_files import ct_pixels, dataset, save, write_dicom, write_png, write_series
from tsvq_codec.container import packed

pytestmark = pytest.mark.usefixtures("here")


def size_of(source, *options):
    [report] = run_json("encode", source, "-f", "-o", "a.tsvq", *options)
    return report["bytes_out"]


def write_rle(path, pixels):
    data = dataset(pixels)
    data.compress(RLELossless, generate_instance_uid=False)
    return save(data, path)


@pytest.mark.parametrize("target", [(), ("--ratio", 6)], ids=str)
def test_identical_files_are_stored_once(target):
    write_series("in/a", 4, side=64)
    write_dicom("in/a/loop", ct_pixels(20, 32))
    once = size_of("in", *target)
    shutil.copytree("in/a", "in/b")
    shutil.copytree("in/a", "in/c")
    Path("in/c/loop").chmod(0o600)
    assert size_of("in", *target) < once + 700
    run("decode", "a.tsvq", "-o", "out")
    assert contents("out/a") == contents("out/b") == contents("out/c")
    assert target or contents("out") == contents("in")
    assert [Path(f"out/{top}/loop").stat().st_mode & 0o044 > 0 for top in "bc"] == [True, False]
    assert Path("out/a/loop").stat().st_nlink == 1


def test_more_copies_than_one_piece_can_name():
    Path("in").mkdir()
    for number in range(600):
        Path(f"in/{number}").touch()
    size_of("in")
    run("decode", "a.tsvq", "-o", "out")
    assert contents("out") == contents("in")


def test_what_a_series_headers_share_is_paid_for_twice_and_not_in_every_group():
    words = np.random.default_rng(0).integers(10**6, size=1400)
    comments = " ".join(map(str, words))
    write_series("plain", 160, side=8)
    write_series("wordy", 160, side=8, ImageComments=comments)
    one_copy = len(lzma.compress(comments.encode()))
    assert size_of("wordy") - size_of("plain") < 3 * one_copy


def test_a_single_slice_grows_by_at_most_sixteen_bytes_over_its_group_and_header():
    pixels = ct_pixels(side=512)
    data = write_dicom("a", pixels).read_bytes()
    header_bytes = len(packed.pack(data[: -pixels.nbytes]))
    # Version 1 added 56 bytes to these, for the table, its check, and the body's lengths.
    assert size_of("a") <= len(tsvq_codec.encode(pixels)) + header_bytes + 56 + 16


def test_stored_files_come_close_to_xz_and_noise_is_not_given_its_time(monkeypatch):
    Path("in").mkdir()
    text = b"".join(path.read_bytes() for path in sorted(Path(packed.__file__).parent.glob("*.py")))
    Path("in/text").write_bytes(text)
    assert size_of("in") < 1.02 * len(lzma.compress(text)) + 300
    Path("in/text").write_bytes(np.random.default_rng(0).bytes(3_000_000))
    sizes, compress = [], lzma.compress
    monkeypatch.setattr(
        lzma, "compress", lambda d, *a, **k: sizes.append(len(d)) or compress(d, *a, **k)
    )
    assert size_of("in") < 3_000_600 and sum(sizes) < 200_000


def test_a_repeat_from_far_back_is_found():
    Path("in").mkdir()
    Path("in/twice").write_bytes(np.random.default_rng(0).bytes(1_200_000) * 2)
    assert size_of("in") < 1_230_000


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
def test_every_effort_gives_everything_back(effort):
    shutil.copytree(SAMPLES / "ct", "in")
    write_rle("in/rle", ct_pixels(2, 64))
    Path("in/notes").write_text("stored " * 999)
    [report] = run_json("encode", "in", "--effort", effort, "--group", 2)
    run("decode", "in.tsvq", "-o", "out")
    assert report["files"] == {"lossless": 9, "stored": 1} and contents("out") == contents("in")


@pytest.mark.parametrize("frames", [5, 40])
def test_one_odd_frame_does_not_cost_a_loop_its_saving(frames):
    pixels = ct_pixels(frames, 64)
    whole = size_of(write_rle("loop", pixels))
    data = pydicom.dcmread("loop")
    streams = list(generate_frames(data.PixelData, number_of_frames=frames))
    streams[3] = b"\xff" * 64 + streams[3][64:]
    data.PixelData = encapsulate(streams)
    data.save_as("odd")
    [report] = run_json("encode", "odd")
    run("decode", "odd.tsvq", "-o", "back")
    assert Path("back").read_bytes() == Path("odd").read_bytes()
    assert report["mode"] == "lossless" and "1 of its frames stored" in report["notices"][0]
    assert report["bytes_out"] < whole + len(streams[3])


def write_baseline_jpeg(path):
    pixels, stream = (ct_pixels(side=128) // 6).astype("u1"), io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG", quality=60)
    data = dataset(pixels)
    data.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
    data.PixelData = encapsulate([stream.getvalue()])
    return save(data, path)


@pytest.mark.parametrize(
    "options",
    [
        "--transcode",
        "--recompress --max-error 1",
        "--recompress --ratio 1.5",
        "--psnr 70",
        "--rate 1",
    ],
)
def test_no_option_gives_more_bytes_than_the_default(options):
    sources = [
        write_baseline_jpeg("jpeg"),
        write_rle("rle", ct_pixels(side=64)),
        write_rle("loop", ct_pixels(20, 32)),
        write_dicom("tiny", ct_pixels(side=12)),
        write_png("png"),
    ]
    for source in sources:
        # A transcoded file also records the hash of its original, which takes a few bytes.
        assert size_of(source, *options.split()) <= size_of(source) + 8, source


def test_a_compressed_file_that_needs_no_loss_comes_back_byte_for_byte():
    [report] = run_json("encode", write_rle("rle", ct_pixels(side=64)), "--ratio", 1.1)
    run("decode", "rle.tsvq", "-o", "back")
    assert Path("back").read_bytes() == Path("rle").read_bytes()
    assert report["mode"] == "lossless" and "kept exact" in report["notices"][0]


@pytest.mark.parametrize("options", [(), ("--transcode",), ("--ratio", 6)], ids=str)
def test_every_command_gives_the_size_and_hash_of_what_is_restored(options):
    write_rle("in/rle", ct_pixels(side=64))
    write_rle("in/loop", ct_pixels(20, 48))
    write_png("in/png", compress_level=0)
    run("encode", "in", *options)
    run("decode", "in.tsvq", "-o", "out")
    restored = contents("out")
    for command in ("verify", "info"):
        assert run_json(command, "in.tsvq")[0]["bytes_out"] == sum(map(len, restored.values()))
    assert {f["name"]: (f["bytes"], f["sha256"]) for f in run_json("list", "in.tsvq")} == {
        name: (len(data), hashlib.sha256(data).hexdigest()) for name, data in restored.items()
    }


@pytest.mark.parametrize("target", ["--ratio 1.2", "--psnr 90"])
def test_a_series_of_plain_and_compressed_files_is_paid_for_once(target):
    for file in write_series("in", 6, side=64)[1:]:
        data = pydicom.dcmread(file)
        data.compress(RLELossless, generate_instance_uid=False)
        data.save_as(file)
    assert size_of("in", *target.split()) == size_of("in")
