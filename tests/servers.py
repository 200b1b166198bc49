"""Real servers on loopback, each started by the tests that use it."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.command import ROOT

ACCESS_KEY, SECRET_KEY = "made-up-access-key", "made-up-secret-key"
KMS_KEY = "made-up-kms-key"


def program(name):
    """On the PATH, or where .ci/run installs what Debian lacks."""
    found = shutil.which(name) or shutil.which(name, path=ROOT / "build/tools/bin")
    return found or pytest.skip(f"{name} is missing: .ci/run installs it")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, ready_url, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet, **options) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                with suppress(OSError), build_opener(ProxyHandler({})).open(ready_url, timeout=10):
                    break
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            yield
        finally:
            server.kill()


@pytest.fixture(scope="session")
def minio_port(tmp_path_factory):
    pytest.importorskip("s3fs", reason="s3fs is missing: install tsvq[s3]")
    home, port = tmp_path_factory.mktemp("minio"), free_port()
    settings = {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{'A' * 43}=",
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [program("minio"), "server", home / "data", "--address", f"127.0.0.1:{port}"]
    with serving(command, f"http://127.0.0.1:{port}/minio/health/cluster", env=settings):
        yield port


def use_endpoint(monkeypatch, port):
    """Point s3fs, here and in child processes, at this port and at nothing else."""
    import s3fs

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()


def use_policy(monkeypatch, policy):
    """After `use_endpoint`: swap the keys for temporary ones that allow only what `policy` does."""
    import s3fs
    from botocore.session import Session

    tokens = Session().create_client("sts", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    role = {"RoleArn": "arn:minio:iam:::role/made-up", "RoleSessionName": "test"}
    keys = tokens.assume_role(**role, Policy=policy)["Credentials"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def s3(minio_port, monkeypatch):
    """The s3fs file system of a server with one empty bucket, which is named "archive"."""
    import s3fs

    use_endpoint(monkeypatch, minio_port)
    store = s3fs.S3FileSystem(
        endpoint_url=f"http://127.0.0.1:{minio_port}",
        key=ACCESS_KEY,
        secret=SECRET_KEY,
        use_listings_cache=False,
    )
    if not store.exists("archive"):
        store.mkdir("archive")
    for name in store.find("archive"):
        store.call_s3("delete_object", Bucket="archive", Key=name.partition("/")[2])
    return store


def s3_error(status, code):
    """A reply for `Relay.answer`, as S3's documentation gives it."""
    body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
    head = f"HTTP/1.1 {status} {code}\r\nConnection: close\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


class Relay:
    """Passes connections on to a port, counts the traffic, and can break them.

    Attributes
    ----------
    log : list of str
        Each request, as in "GET /archive/a.tsvq". `listings` are those that list a prefix.
    downloaded, uploaded : int
        Bytes, with the headers. `reset` clears these and the log.
    answer : callable
        Is given each request. If it returns bytes, those are the reply.
    loses_reply : callable
        Is given each request. If it returns True, the server does it, but its reply is lost.
    """

    def __init__(self, port):
        self.reset()
        self.most_uploaded = self.most_downloaded = float("inf")
        self.answer = self.loses_reply = lambda request: None
        self._target = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self):
        self.log = []
        self.requests = self.downloaded = self.uploaded = 0

    @property
    def listings(self):
        return [request for request in self.log if "list-type=2" in request]

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._target))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                ends = (client, server, threading.Event())
                for direction in (self._pass_up, self._pass_down):
                    threading.Thread(target=direction, args=ends, daemon=True).start()

    def _pass_up(self, client, server, is_lost):
        for data in _received(client, server):
            if line := re.match(rb"([A-Z]+ /\S*) HTTP/1", data):
                request = line[1].decode()
                self.log.append(request)
                self.requests += 1
                if self.loses_reply(request):
                    is_lost.set()
                if reply := self.answer(request):
                    if request.startswith("HEAD"):
                        reply = b"".join(reply.partition(b"\r\n\r\n")[:2])
                    with suppress(OSError):
                        client.sendall(reply)
                        client.shutdown(socket.SHUT_WR)
                        while client.recv(1 << 16):  # until the client has read it, and hangs up
                            pass
                    return
            if self.uploaded + len(data) > self.most_uploaded:
                return
            self.uploaded += len(data)
            with suppress(OSError):
                server.sendall(data)

    def _pass_down(self, client, server, is_lost):
        for data in _received(server, client):
            if is_lost.is_set() and not data.startswith(b"HTTP/1.1 100"):
                return
            if self.downloaded + len(data) > self.most_downloaded:
                return
            self.downloaded += len(data)
            with suppress(OSError):
                client.sendall(data)


def _received(source, target):
    """What comes from `source`. Both connections end when no more of it is taken."""
    with source:
        try:
            with suppress(OSError):
                yield from iter(lambda: source.recv(1 << 16), b"")
        finally:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay(s3, minio_port, monkeypatch):
    """Sends tsvq's requests through a `Relay`. The `s3` fixture still goes straight there."""
    between = Relay(minio_port)
    with between.listener:
        use_endpoint(monkeypatch, between.listener.getsockname()[1])
        yield between
        with suppress(OSError):
            between.listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def orthanc_server(store, **more):
    """Yields the address of an Orthanc that keeps its files and its database in `store`."""
    port, file = free_port(), store.with_name(f"{store.name}.json")
    settings = {
        "HttpPort": port,
        "HttpBindAddresses": ["127.0.0.1"],
        "RemoteAccessAllowed": False,
        "DicomServerEnabled": False,
        "OverwriteInstances": True,
        "SyncStorageArea": False,
        "MaximumStorageCacheSize": 0,
        "StorageDirectory": str(store),
    }
    file.write_text(json.dumps(settings | more))
    address = f"http://127.0.0.1:{port}"
    with serving([program("Orthanc"), file], f"{address}/system", cwd=store.parent):
        yield address
