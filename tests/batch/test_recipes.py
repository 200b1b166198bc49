"""Runs docs/recipes.md from top to bottom, with MinIO under the page's policy, and two Orthancs."""

import json
import re
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pydicom

from tests.batch.studies import files_in, study
from tests.command import ROOT, SAMPLES, run_json
from tests.servers import KMS_KEY, orthanc_server, program, use_policy
from tests.test_docs import examples, run_examples

PAGE = ROOT / "docs/recipes.md"


def ask(address, data=None):
    request = Request(address, data, {"Content-Type": "application/dicom"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
        return reply.read()


def test_every_recipe(here, s3, monkeypatch):
    program("par2"), program("curl")
    for n in (1, 2):
        own = {"PatientID": f"P{n}", "AccessionNumber": f"A100{n}", "SeriesInstanceUID": f"1.3.{n}"}
        study(f"sent/{n}", [n, n + 2], study=f"1.2.{n}", StudyDate="20240301", **own)
    # The examples run in one shell, since they export variables.
    Path("story.md").write_text(f"```sh\n{''.join(code for _, code in examples(PAGE))}```")
    with orthanc_server(here / "old") as old, orthanc_server(here / "new") as new:
        for data in files_in("sent").values():
            ask(f"{old}/instances", data)
        assert Path("old/index").is_file()
        for name, value in {"STORE": "old", "ORTHANC": new, "KEY": KMS_KEY}.items():
            monkeypatch.setenv(name, value)
        use_policy(monkeypatch, re.search(r"```json\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
        run_examples(Path("story.md"), here)
        recalled = {ask(f"{new}/instances/{i}/file") for i in json.loads(ask(f"{new}/instances"))}
    assert recalled == set(files_in("sent/1").values())
    assert s3.find("archive/pacs") == ["archive/pacs/1.2.1.tsvq"]
    assert [file["patient"] for file in run_json("list", "s3://archive/pacs")] == ["P1", "P1"]
    assert b"A1002" not in Path("catalog.db").read_bytes()

    nights = [json.loads(line) for line in Path("sweep.jsonl").read_text().splitlines()]
    assert [night["files"]["lossless"] for night in nights] == [6, 8]
    assert not list(Path("incoming").iterdir())

    slices = [pydicom.dcmread(path).pixel_array for path in (SAMPLES / "ct").iterdir()]
    loaded = Path("loaded.txt").read_text().splitlines()
    assert sorted(loaded) == sorted(f"{pixels.shape} {pixels.sum()}" for pixels in slices)

    assert Path("ct.tsvq.1").exists()  # par2 keeps the damaged file that it repaired
    one, two = run_json("verify", "one.tsvq", "two.tsvq", status=1)
    assert one["lost"] and two["lost"]
    pictures = s3.call_s3("head_object", Bucket="archive", Key="pictures/png.tsvq")
    assert pictures["SSEKMSKeyId"].endswith(KMS_KEY)
