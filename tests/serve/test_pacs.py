"""Orthanc finds a study here and recalls it, by the recipe in docs/serve.md."""

import json
import subprocess

import httpx
import pytest
from pydicom import uid

from tests.catalog.sites import archive_folder, write_study
from tests.serve.running import ORTHANC_PLUGIN, recipe, server, write_loop
from tests.servers import orthanc_server, program

TOKEN = "made-up-token-for-tests"


@pytest.mark.skipif(not ORTHANC_PLUGIN.exists(), reason="orthanc-dicomweb is missing")
def test_orthanc_searches_and_pulls_a_study(here):
    program("curl")
    paths = write_study("in/ct", 1, slices=20)
    paths += write_study("in/ls", 1, 2, SeriesInstanceUID="2.25.1.2", syntax=uid.JPEGLSLossless)
    of_study = {"PatientID": "PATIENT1", "StudyInstanceUID": "2.25.1"}
    paths.append(write_loop("in/loop", SeriesInstanceUID="2.25.1.3", **of_study))
    write_study("in/other", 2)
    (here / "token").write_text(TOKEN)
    with server(archive_folder("in", "all.tsvq"), "--token-file", "token") as served:
        text = recipe('"Servers"').replace("http://127.0.0.1:8080/dicom-web", served.url)
        settings = json.loads(text.replace("TOKEN", TOKEN))
        with (
            orthanc_server(here / "pacs", Plugins=[str(ORTHANC_PLUGIN)], **settings) as address,
            httpx.Client(base_url=address, trust_env=False) as pacs,
        ):
            script = recipe("/retrieve").replace("http://localhost:8042", address)
            script = script.replace("12345", "PATIENT1").replace("STUDY_UID", "2.25.1")
            printed = subprocess.check_output(["bash", "-ec", f"export no_proxy='*'\n{script}"])
            assert b"ACCESSION1" in printed and b"ACCESSION2" not in printed
            pulled = [
                pacs.get(f"/instances/{id}/file").content for id in pacs.get("/instances").json()
            ]
    assert sorted(pulled) == sorted(path.read_bytes() for path in paths)
