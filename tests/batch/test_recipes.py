"""Runs docs/recipes.md from top to bottom, with a real S3 server and two real Orthanc servers."""

import json
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pydicom

from tests.batch.studies import files_in, study
from tests.command import ROOT, SAMPLES, run_json
from tests.servers import orthanc_server, program
from tests.test_docs import run_examples


def ask(address, data=None):
    request = Request(address, data, {"Content-Type": "application/dicom"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
        return reply.read()


def test_every_recipe(here, s3, monkeypatch):
    program("par2"), program("curl")
    for n in (1, 2):
        own = {"PatientID": f"P{n}", "AccessionNumber": f"A100{n}", "SeriesInstanceUID": f"1.3.{n}"}
        study(f"sent/{n}", [n, n + 2], study=f"1.2.{n}", **own)
    with orthanc_server(here / "old") as old, orthanc_server(here / "new") as new:
        for data in files_in("sent").values():
            ask(f"{old}/instances", data)
        monkeypatch.setenv("STORE", "old")
        monkeypatch.setenv("ORTHANC", new)
        run_examples(ROOT / "docs/recipes.md", here)
        recalled = {ask(f"{new}/instances/{i}/file") for i in json.loads(ask(f"{new}/instances"))}
    assert recalled == set(files_in("sent/1").values())
    assert [file["patient"] for file in run_json("list", "s3://archive/pacs")] == ["P1", "P1"]

    nights = [json.loads(line) for line in Path("sweep.jsonl").read_text().splitlines()]
    assert sorted(night["files"]["lossless"] for night in nights) == [2, 3, 4, 6]
    assert not list(Path("incoming").iterdir())

    slices = [pydicom.dcmread(path).pixel_array for path in (SAMPLES / "ct").iterdir()]
    loaded = Path("loaded.txt").read_text().splitlines()
    assert sorted(loaded) == sorted(f"{pixels.shape} {pixels.sum()}" for pixels in slices)

    assert Path("archive/study-3.tsvq.1").exists()  # par2 keeps the damaged file that it repaired
    first, second = run_json("verify", "first.tsvq", "second.tsvq", status=1)
    assert first["lost"] and second["lost"]
