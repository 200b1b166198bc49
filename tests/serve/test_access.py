"""The server is closed by default."""

import re
import socket
import time
from pathlib import Path

import pytest

from tests.catalog.sites import archive_folder, write_study
from tests.command import refused
from tests.serve.running import server

TOKEN = "made-up-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
VIEWER = "http://localhost:3000"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    home = tmp_path_factory.mktemp("access")
    write_study(home / "in", 1)
    (home / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    return archive_folder(home / "in", home / "study.tsvq")


@pytest.fixture(scope="module")
def plain(archive):
    with server(archive) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(archive):
    options = ["--allow-origin", VIEWER, "--allow-host", "pacs.example"]
    with server(archive, "--token-file", archive.with_name("token"), *options) as running:
        yield running


def ask(served, headers, method="GET", path="/studies"):
    return served.client.request(method, served.url + path, headers=headers)


def logged(served, text):
    """A request is logged once its response has been sent."""
    deadline = time.monotonic() + 30
    while text not in (log := served.log.read_text()):
        assert time.monotonic() < deadline, log
        time.sleep(0.01)
    return log


@pytest.fixture
def no_sockets(monkeypatch):
    for name in ("socket", "create_server", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *a, **k: pytest.fail("a socket was asked for"))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_token(archive, no_sockets, host):
    assert "needs --token-file" in refused("serve", archive, "--host", host, status=2)


def test_bad_options(archive, here, no_sockets):
    for text in ("", "short", f"{TOKEN}\n{TOKEN}"):
        Path("token").write_text(text)
        assert "one token" in refused("serve", archive, "--token-file", "token", status=2)
    assert "an origin is" in refused("serve", archive, "--allow-origin", "*", status=2)
    assert "give archives" in refused("serve", status=2)
    assert "No such file" in refused("serve", "absent")
    assert "No such file" in refused("serve", "--catalog", "absent.db")


def test_it_listens_on_loopback_and_checks_the_host(plain):
    assert plain.url.startswith("http://127.0.0.1:")
    assert ask(plain, {"Host": "localhost:1"}).status_code == 200
    for host in ("pacs.example", "localhost.example", "localhost@pacs.example", ""):
        assert ask(plain, {"Host": host}).status_code == 400


def test_the_token(guarded):
    for wrong in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN, "Bearer é"):
        response = ask(guarded, {"Authorization": wrong.encode()})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert ask(guarded, {}, path="/studies/2.25.404").status_code == 401
    response = ask(guarded, BEARER)
    assert (response.status_code, response.headers["Cache-Control"]) == (200, "no-store")


def test_only_named_origins_get_cors_headers(plain, guarded):
    allowed = "Access-Control-Allow-Origin"
    asks = {
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization",
    }
    for served, origin in ((plain, VIEWER), (guarded, "http://localhost:3001"), (guarded, VIEWER)):
        expected = VIEWER if (served, origin) == (guarded, VIEWER) else None
        assert ask(served, {"Origin": origin, **BEARER}).headers.get(allowed) == expected
        assert ask(served, {"Origin": origin, **asks}, "OPTIONS").headers.get(allowed) == expected


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "PATCH"])
def test_nothing_writes(plain, method):
    assert ask(plain, {}, method, "/studies/2.25.1").status_code == 405


def test_the_log_has_studies_and_no_names(plain, guarded):
    through_proxy = {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https", **BEARER}
    found = ask(
        guarded, {"Host": "pacs.example", **through_proxy}, path="/studies?PatientName=Name1*"
    )
    assert found.json()[0]["00081190"]["Value"] == ["https://pacs.example/dicom-web/studies/2.25.1"]
    for served, client in ((plain, "127.0.0.1"), (guarded, "192.0.2.7")):
        ask(served, through_proxy, path="/studies/Name1%0A")
        ask(served, through_proxy, path="/studies/2.25.1/metadata")
        log = logged(served, "metadata")
        assert re.search(rf"^\d{{4}}-\S+Z {client} 200 metadata 2\.25\.1$", log, re.MULTILINE)
        assert "Name1" not in log and "PATIENT" not in log and TOKEN not in log
