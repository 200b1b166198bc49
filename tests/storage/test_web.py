"""Archives on a web server, whose addresses may hold a password or a signature."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.batch.studies import archived, files_in, study
from tests.command import run
from tests.servers import free_port
from tsvq_codec.cli import tsvq

SECRET = "made-up-secret"


class Ranges(BaseHTTPRequestHandler):
    """Serves s.tsvq, and refuses any other name."""

    def do_GET(self):
        if not self.path.startswith("/s.tsvq"):
            return self.send_error(500)
        data = Path("s.tsvq").read_bytes()
        start, _, last = (
            self.headers.get("Range", f"=0-{len(data)}").partition("=")[2].partition("-")
        )
        part = data[int(start) : int(last) + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def port(here, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    study("s", [0]), run("encode", "s")
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def addresses(port, name):
    return [
        f"http://user:{SECRET}@127.0.0.1:{port}/{name}",
        f"http://127.0.0.1:{port}/{name}?signature={SECRET}",
    ]


def test_an_archive_is_read_with_a_password_or_a_signature(port):
    assert [archived(url) for url in addresses(port, "s.tsvq")] == [files_in("s")] * 2


@pytest.mark.parametrize(
    "command",
    [
        "info URL",
        "info URL --json",
        "list URL",
        "list URL --json",
        "verify URL -v",
        "verify s.tsvq -m URL",
        "decode URL --output-dir out -f",
        "decode s.tsvq -o out -f --reference URL",
        "encode s -o URL",
        "encode URL",
        "encode s -o new.tsvq -m URL --ratio 3",
        "compare s URL",
        "compare URL s",
        "evaluate URL",
        "train URL -o new.model",
        "prune URL -o new.model --rate 1",
        "repack URL",
        "remove URL --patient P -f",
        "catalog catalog.db URL",
        "list --catalog URL",
    ],
)
def test_no_command_shows_or_keeps_a_secret(port, command):
    urls = [*addresses(port, "s.tsvq"), *addresses(port, "x.tsvq"), *addresses(free_port(), "x")]
    for url in urls:
        arguments = command.replace("URL", url).split()
        output = CliRunner().invoke(tsvq, arguments, catch_exceptions=False).output
        assert output and "No such option" not in output and SECRET not in output
    assert not any(
        SECRET in name or SECRET.encode() in data for name, data in files_in(".").items()
    )
