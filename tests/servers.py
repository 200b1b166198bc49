"""Real servers on loopback, each started by the tests that use it."""

import json
import os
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


@pytest.fixture
def s3(minio_port, monkeypatch):
    """The s3fs file system of a server with one empty bucket, which is named "archive"."""
    import s3fs

    use_endpoint(monkeypatch, minio_port)
    store = s3fs.S3FileSystem(
        endpoint_url=f"http://127.0.0.1:{minio_port}", use_listings_cache=False
    )
    if not store.exists("archive"):
        store.mkdir("archive")
    for name in store.find("archive"):
        store.rm_file(name)
    return store


class Relay:
    """Passes connections on to a port, counts the traffic, and can break them."""

    def __init__(self, port):
        self.requests = self.downloaded = self.uploaded = 0
        self.most_uploaded = float("inf")
        self._target = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target, upwards):
        with source:
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    if not upwards:
                        self.downloaded += len(data)
                    elif data.startswith((b"GET ", b"HEAD ", b"DELETE ")):
                        self.requests += 1
                    elif self.uploaded + len(data) > self.most_uploaded:
                        break
                    else:
                        self.uploaded += len(data)
                    target.sendall(data)
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay(s3, minio_port, monkeypatch):
    """Sends tsvq's requests through a `Relay`. The `s3` fixture still goes straight there."""
    between = Relay(minio_port)
    with between.listener:
        use_endpoint(monkeypatch, between.listener.getsockname()[1])
        yield between
        between.listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def orthanc_server(store):
    """Yields the address of an Orthanc that keeps its files in `store`, and its index beside."""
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
        "IndexDirectory": f"{store}-index",
    }
    file.write_text(json.dumps(settings))
    address = f"http://127.0.0.1:{port}"
    with serving([program("Orthanc"), file], f"{address}/system", cwd=store.parent):
        yield address
