"""Reading and writing at URLs, against a real S3 server."""

import os
import pickle
import random

import pytest

from tsvq_codec.errors import InputError
from tsvq_codec.storage import object_store
from tsvq_codec.storage.location import locate
from tsvq_codec.storage.new_file import ConflictError, Draft, write_bytes
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.removal import remove_version
from tsvq_codec.storage.stored_file import StoredFile

URL = "s3://archive/a.tsvq"
PART_BYTES = 5 << 20  # the least that S3 allows
SIZES = pytest.mark.parametrize("size", [100, 2 * PART_BYTES + 100], ids=["one part", "three"])


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(object_store, "_PART_BYTES", PART_BYTES)


def publish(url, data, replaces):
    draft = Draft(locate(url), Attributes(0o600), replaces)
    draft.file.write(data)
    draft.publish()


@SIZES
def test_the_server_itself_refuses_a_write_that_comes_second(s3, size, monkeypatch):
    monkeypatch.setattr(object_store, "_expect", lambda *arguments: None)
    first, second = bytes(size), b"\1" * size
    publish(URL, first, False)
    with pytest.raises(ConflictError):
        publish(URL, second, False)
    version = StoredFile(URL).version
    assert s3.cat(URL) == first
    publish(URL, second, version)
    with pytest.raises(ConflictError):
        publish(URL, b"\2" * size, version)
    assert s3.cat(URL) == second and not s3.list_multipart_uploads("archive")


@SIZES
def test_a_broken_connection_leaves_no_object(s3, relay, size, monkeypatch):
    monkeypatch.setattr(type(s3), "retries", 1)
    relay.most_uploaded = size * 3 // 4
    with pytest.raises(OSError, match=URL):
        publish(URL, bytes(size), False)
    assert not s3.find("archive") and not s3.list_multipart_uploads("archive")


def test_reads_are_ranged_and_survive_pickling_and_a_fork(s3, relay):
    data = random.Random(0).randbytes(1 << 20)
    s3.pipe(URL, data)
    with StoredFile(URL) as file:
        assert file.size == len(data) and file.read_at(500_000, 100) == data[500_000:500_100]
        assert relay.requests == 2 and relay.downloaded < 10_000
        assert pickle.loads(pickle.dumps(file)).read_at(len(data) - 5, 50) == data[-5:]
        if not os.fork():
            try:
                os._exit(0 if file.read_at(9, 9) == data[9:18] else 1)
            finally:
                os._exit(2)
        assert os.wait()[1] == 0


def test_a_replaced_object_is_neither_read_nor_removed_as_the_old_one(s3):
    s3.pipe(URL, bytes(100))
    with StoredFile(URL) as file:
        pickled = pickle.dumps(file)
        s3.pipe(URL, b"\1" * 100)
        with pytest.raises(OSError, match="changed"):
            file.read_at(0, 10)
        with pytest.raises(InputError, match="changed"):
            pickle.loads(pickled)
        assert "changed" in remove_version(file.version)[0] and s3.exists(URL)
    assert remove_version(StoredFile(URL).version) == [] and not s3.exists(URL)


def test_a_listing_does_not_hide_what_another_run_writes(s3):
    s3.pipe(URL, b"first")
    assert object_store.names_below(locate("s3://archive")) == ["a.tsvq"]
    s3.pipe({URL: b"second", "s3://archive/b.tsvq": b"new"})
    assert (StoredFile(URL).read(), StoredFile("s3://archive/b.tsvq").read()) == (b"second", b"new")


def test_a_store_without_conditional_writes_is_locked_instead():
    memory = pytest.importorskip("fsspec").filesystem("memory")
    url = "memory://tsvq-test/a.tsvq"
    write_bytes(url, b"first")
    version = StoredFile(url).version
    publish(url, b"second", version)
    for replaces in (version, False):
        with pytest.raises(ConflictError):
            publish(url, b"third", replaces)
    assert memory.cat("/tsvq-test", recursive=True, on_error="omit") == {
        "/tsvq-test/a.tsvq": b"second"
    }
    memory.rm("/tsvq-test", recursive=True)
