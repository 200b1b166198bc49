"""What `decode` writes must suit dicom3tools, DCMTK, GDCM and an Orthanc server."""

import io
import json
import os
import re
import shutil
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pydicom
import pytest
from pydicom.pixels import pixel_array

from tests.command import SHARED, run, run_json
from tests.dicom_files import save
from tests.formats.test_odd_files import ODD
from tests.restored import quiet_pydicom
from tests.servers import orthanc_server

pytestmark = quiet_pydicom
# An original's invalid UID is the same error where the restored file quotes it as its source.
OWN_OR_SOURCE_UID = re.compile(r"\(0x0008,0x(0018|1155)\)( UI)? (Referenced )?SOP Instance UID")
# PS3.3 C.8.13.4 says "may be present otherwise" of these, but dciodvfy allows them only if the
# image is ORIGINAL.
ALLOWED_IF_DERIVED = re.compile(
    r"condition unsatisfied.*Module=<(MRPulseSequence|\w+Synchronization)>"
)


def tool(name, package):
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    return found or pytest.skip(f"{name} is missing: install the Debian package {package}")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Each original, with what was restored after loss or transcoding where that differs."""
    top = tmp_path_factory.mktemp("tools")
    for number, make in enumerate(ODD.values()):
        save(make(), top / f"in/{number}")
    for file in SHARED.glob("formats/dicom/*"):
        if file.stat().st_size < 200_000:
            shutil.copyfile(file, top / "in" / file.name)
    options = ("--max-error", 2, "--transcode", "--each", "--output-dir", top / "coded")
    reports = run_json("encode", top / "in", *options)
    run("decode", top / "coded/in", "--output-dir", top / "out")
    found = [(top / "in" / file.name, file) for file in sorted((top / "out/in").iterdir())]
    found = [pair for pair in found if pair[0].read_bytes() != pair[1].read_bytes()]
    assert len(found) >= sum(report["mode"] == "bounded" for report in reports) >= len(ODD)
    return found


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return done.returncode, done.stdout + done.stderr


def test_dciodvfy_finds_no_new_error(pairs):
    dciodvfy = tool("dciodvfy", "dicom3tools")

    def errors(path):
        found = re.findall(r"Error - .*", output(dciodvfy, path)[1])
        return {
            OWN_OR_SOURCE_UID.sub("", error)
            for error in found
            if not ALLOWED_IF_DERIVED.search(error)
        }

    # It cannot read a deflated file, so has no verdict on that original.
    readable = [pair for pair in pairs if pair[0].stem != "image_dfl"]
    new = {old.name: errors(restored) - errors(old) for old, restored in readable}
    assert {name: found for name, found in new.items() if found} == {}


@pytest.mark.parametrize(("name", "package"), [("dcmdump", "dcmtk"), ("gdcminfo", "libgdcm-tools")])
def test_it_is_read_by(name, package, pairs):
    reader = tool(name, package)
    slow = name == "gdcminfo" and os.environ.get("TSVQ_TEST_CORPUS") != "all"
    for original, restored in pairs[:: 4 if slow else 1]:
        assert output(reader, restored)[0] == 0 or output(reader, original)[0] != 0, original.name


@pytest.fixture
def orthanc(tmp_path):
    direct = build_opener(ProxyHandler({}))
    with orthanc_server(tmp_path / "store") as address:

        def call(path, data=None):
            request = Request(f"{address}{path}", data)
            request.add_header("Content-Type", "application/dicom")
            with direct.open(request, timeout=60) as reply:
                return reply.read()

        yield call


def test_orthanc_takes_it_and_returns_the_same_pixels(orthanc, pairs):
    compared = 0
    for _, restored in pairs:
        data = pydicom.dcmread(restored)
        if "StudyInstanceUID" not in data:
            continue
        stored = json.loads(orthanc("/instances", restored.read_bytes()))["Path"]
        assert pydicom.dcmread(io.BytesIO(orthanc(f"{stored}/file"))).PixelData == data.PixelData
        if data.PhotometricInterpretation == "MONOCHROME2" and data.HighBit == data.BitsStored - 1:
            pixels = np.load(io.BytesIO(orthanc(f"{stored}/frames/0/numpy?rescale=false")))
            stored_words = pixel_array(data, correct_unused_bits=False)  # Orthanc masks no bits
            first = stored_words.reshape(-1, data.Rows, data.Columns)[0]
            assert np.array_equal(pixels[..., 0], first), restored.name
            compared += 1
    assert compared >= 10
