"""Runs `tsvq serve` on loopback, and makes files for it."""

import io
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.command import ROOT, start
from tests.dicom_files import dataset, save

ORTHANC_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


class Server(NamedTuple):
    url: str
    client: httpx.Client
    log: Path
    pid: int

    def get(self, path, accept="*/*", status=200, **query):
        response = self.client.get(self.url + path, params=query, headers={"Accept": accept})
        assert response.status_code == status, response.text
        return response

    def search(self, path="/studies", **query):
        response = self.client.get(self.url + path, params=query)
        assert response.status_code in (200, 204), response.text
        return response.json() if response.content else []

    def parts(self, path, accept="*/*"):
        """Each part's Content-Type and bytes."""
        response = self.get(path, accept)
        boundary = response.headers["Content-Type"].rpartition("boundary=")[2].encode()
        _, *parts, end = (b"\r\n" + response.content).split(b"\r\n--" + boundary)
        assert end == b"--\r\n"
        pairs = (part.removeprefix(b"\r\nContent-Type: ").split(b"\r\n\r\n", 1) for part in parts)
        return [(kind.decode(), content) for kind, content in pairs]


@contextmanager
def server(*arguments):
    with (
        tempfile.NamedTemporaryFile() as log,
        start("serve", "--port", 0, *arguments, stderr=log) as process,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        try:
            deadline = time.monotonic() + 120
            while not (found := re.search(r"serving (\S+)\n", Path(log.name).read_text())):
                assert process.poll() is None, Path(log.name).read_text()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield Server(found[1], client, Path(log.name), process.pid)
        finally:
            process.kill()


def recipe(containing):
    """The block of docs/serve.md that has this text."""
    blocks = re.findall(r"```\w*\n(.*?)```", (ROOT / "docs/serve.md").read_text(), re.DOTALL)
    [block] = [block for block in blocks if containing in block]
    return block


def path_of(data):
    series = f"/studies/{data.StudyInstanceUID}/series/{data.SeriesInstanceUID}"
    return f"{series}/instances/{data.SOPInstanceUID}"


def write_loop(path, frames=5, side=64, **attributes):
    """An ultrasound loop in baseline JPEG, in which a red disc moves."""
    y, x = np.mgrid[:side, :side] / side
    discs = [np.hypot(x - 0.3 - 0.4 * n / frames, y - 0.5) < 0.2 for n in range(frames)]
    pixels = np.where(np.array(discs)[..., None], [220, 40, 40], 60).astype("u1")
    of_ultrasound = dict.fromkeys(
        ["WindowCenter", "WindowWidth", "RescaleSlope", "RescaleIntercept", "PixelSpacing"]
    )
    of_ultrasound |= {"Modality": "US", "SOPClassUID": uid.UltrasoundMultiFrameImageStorage}
    data = dataset(pixels, colour=True, FrameTime=40, **of_ultrasound | attributes)
    streams = []
    for frame in pixels:
        Image.fromarray(frame).save(stream := io.BytesIO(), "JPEG", subsampling="4:2:2")
        streams.append(stream.getvalue())
    data.PixelData, data.PhotometricInterpretation = encapsulate(streams), "YBR_FULL_422"
    data["PixelData"].is_undefined_length = True
    data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return save(data, path)
