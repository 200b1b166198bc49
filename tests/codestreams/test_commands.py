"""Compressed DICOM files shrink by default, and come back byte for byte."""

import json
import shutil
from pathlib import Path

import pydicom
import pytest
from pydicom import uid

import tsvq_codec
from tests.command import SHARED, contents, needs_shared, run, run_json, spawn
from tests.compressed_files import by_imagecodecs, by_pydicom_rle, picture, wrapped
from tests.dicom_files import dataset
from tests.formats.test_other_tools import orthanc  # noqa: F401
from tests.golden import cases_streams
from tests.restored import quiet_pydicom

pytestmark = [pytest.mark.usefixtures("here"), quiet_pydicom]
SYNTAXES = (uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless)
LOOP = picture("12-bit", 96, 160, frames=6)


def compressed(syntax, pixels, **attributes):
    if syntax == uid.RLELossless:
        return by_pydicom_rle(dataset(pixels, **attributes))
    return by_imagecodecs(syntax, pixels, attributes=attributes)


def round_trip(folder, *options):
    [report] = run_json("encode", folder, "-o", "out.tsvq", "-f", *options)
    shutil.rmtree("back", ignore_errors=True)
    run("decode", "out.tsvq", "-o", "back")
    assert contents("back") == contents(folder)
    return report


def modes():
    return {entry.name: entry.mode for entry in tsvq_codec.list_files("out.tsvq")}


def test_every_option_of_every_encoder(here):
    for _, folder, _ in cases_streams.files(here):
        assert not round_trip(folder)["notices"]
        assert set(modes().values()) == {"lossless"}


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_a_damaged_frame_costs_only_its_own_saving(syntax):
    Path("in").mkdir()
    Path("in/loop").write_bytes(file := compressed(syntax, LOOP))
    intact = round_trip("in")
    streams = list(pydicom.encaps.generate_frames(pydicom.dcmread("in/loop").PixelData))
    streams[2] = streams[2][:2000]
    Path("in/loop").write_bytes(wrapped(dataset(LOOP), syntax, streams))
    damaged = round_trip("in", "--no-verify")
    assert damaged["bytes_out"] < intact["bytes_out"] + 2000 and intact["bytes_out"] < len(file)
    assert "cannot be decoded" in " ".join(damaged["notices"])


def test_restoring_needs_no_other_codec(here):
    Path("in").mkdir()
    for syntax in SYNTAXES:
        Path("in", syntax.keyword).write_bytes(compressed(syntax, LOOP))
    round_trip("in")
    assert set(modes().values()) == {"lossless"}
    Path("blocked").mkdir()
    for name in ("imagecodecs", "pydicom", "PIL"):
        Path("blocked", f"{name}.py").write_text("raise ImportError")
    search = f"{here / 'blocked'}:{Path(tsvq_codec.__file__).parents[1]}"
    spawn("decode", "out.tsvq", "-o", "again", env={"PYTHONPATH": search})
    assert contents("again") == contents("in")


@needs_shared
def test_the_odd_real_files():
    Path("in").mkdir()
    for path in SHARED.glob("formats/dicom/*"):
        syntax = pydicom.dcmread(path, force=True).file_meta.get("TransferSyntaxUID")
        if syntax in (*SYNTAXES, uid.JPEGLossless):
            shutil.copyfile(path, Path("in", path.name))
    round_trip("in")
    assert list(modes().values()).count("lossless") >= 8


def test_an_orthanc_store_passes_its_md5_check(orthanc, here):  # noqa: F811
    instances = []
    for syntax in SYNTAXES:
        for number, pixels in enumerate(LOOP):
            series = uid.generate_uid(entropy_srcs=[syntax])
            file = compressed(syntax, pixels, SeriesInstanceUID=series, InstanceNumber=number)
            instances.append((json.loads(orthanc("/instances", file))["Path"], file))
    # The index stays in place, since the server has it open.
    Path("in").mkdir()
    for folder in Path("store").glob("??"):
        folder.rename(Path("in", folder.name))
    report = round_trip("in")
    assert list(modes().values()).count("lossless") == len(instances)
    assert report["bytes_out"] < 0.9 * report["bytes_in"]
    shutil.copytree("back", here / "store", dirs_exist_ok=True)
    spoilt = next(path for path in Path("store").glob("??/??/*") if path.read_bytes() == file)
    spoilt.write_bytes(file[:-20] + bytes(20))
    with pytest.raises(OSError, match="HTTP Error"):  # so the server does read what was restored
        orthanc(f"{instances[-1][0]}/attachments/dicom/verify-md5", b"")
    shutil.copytree("back", here / "store", dirs_exist_ok=True)
    for path, file in instances:
        orthanc(f"{path}/attachments/dicom/verify-md5", b"")
        assert orthanc(f"{path}/file") == file
