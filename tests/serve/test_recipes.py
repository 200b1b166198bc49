"""The recipes of docs/serve.md, with a real PACS and a real proxy."""

import json
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
from pydicom import uid

from tests.catalog.sites import archive_folder, write_study
from tests.serve.running import ORTHANC_PLUGIN, recipe, server, write_loop
from tests.servers import free_port, orthanc_server, program, serving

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


def test_nginx_adds_tls_and_logins(here):
    write_study("in", 1)
    Path("token").write_text(TOKEN)
    Path("htpasswd").write_text("reader:{PLAIN}made-up-password\n")
    keys = ["-keyout", "pacs.key", "-out", "pacs.crt", "-newkey", "rsa:2048", "-nodes"]
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), "req", "-x509", *keys, *subject], check=True)
    options = ["--token-file", "token", "--allow-host", "pacs.example.org"]
    with server(archive_folder("in", "study.tsvq"), *options) as served:
        port, probe = free_port(), free_port()
        site = recipe("proxy_pass").replace("443", f"127.0.0.1:{port}").replace("TOKEN", TOKEN)
        site = site.replace("http://127.0.0.1:8080", served.url.removesuffix("/dicom-web"))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        site += "".join(f"{kind}_temp_path temporary;" for kind in kinds)
        site += f"access_log off; server {{ listen 127.0.0.1:{probe}; return 200; }}"
        main = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}"
        Path("nginx.conf").write_text(f"{main} http {{ {site} }}")
        command = [program("nginx"), "-p", here, "-c", here / "nginx.conf", "-e", "stderr"]
        trust = ssl.create_default_context(cafile="pacs.crt")
        with (
            serving(command, f"http://127.0.0.1:{probe}"),
            httpx.Client(verify=trust, trust_env=False) as client,
        ):
            url = f"https://127.0.0.1:{port}/dicom-web/studies"
            assert client.get(url).status_code == 401
            [study] = client.get(url, auth=("reader", "made-up-password")).json()
            assert study["00081190"]["Value"] == [f"{url}/2.25.1"]
