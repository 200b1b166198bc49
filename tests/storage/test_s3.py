"""What is particular to S3, against MinIO. A relay gives the answers that only AWS would."""

import json
import os
import pickle
import random
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.batch.studies import archived, files_in, image, study
from tests.command import refused, run, run_json, spawn
from tests.servers import KMS_KEY, s3_error, use_policy
from tsvq_codec.errors import InputError
from tsvq_codec.storage import s3 as s3_store
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.store import ConflictError, NeedsRecallError

pytestmark = pytest.mark.usefixtures("here", "s3")
URL = "s3://archive/s.tsvq"
UPDATE = ("encode", "s", "--update", "-o", URL)
PART_BYTES = 5 << 20  # the least that S3 allows
SIZES = pytest.mark.parametrize("size", [100, PART_BYTES + 100], ids=["one part", "two"])


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(s3_store, "_PART_BYTES", PART_BYTES)


def publish(data, replaces=False, url=URL):
    with locate(url).draft(Attributes(0o600), replaces) as draft:
        draft.file.write(data)
    return draft.version


def once(is_wanted, result=True):
    """For the relay: gives `result` for the first wanted request."""
    left = [result]
    return lambda request: left.pop() if left and is_wanted(request) else None


def is_last_step(request):
    """Of an upload, with one part or several."""
    return request == "PUT /archive/s.tsvq" or request.startswith("POST /archive/s.tsvq?uploadId")


@SIZES
def test_the_server_itself_refuses_a_write_that_comes_second(s3, size, monkeypatch):
    monkeypatch.setattr(s3_store.S3Url, "_expected_head", lambda *arguments: None)
    late = locate(URL).draft(Attributes(0o600))
    late.file.write(b"\3" * size)
    version = publish(bytes(size))
    with pytest.raises(ConflictError):
        late.publish()
    assert publish(b"\1" * size, version) == locate(URL).stat().version
    with pytest.raises(ConflictError):
        publish(b"\2" * size, version)
    assert s3.cat(URL) == b"\1" * size and not s3.list_multipart_uploads("archive")


@SIZES
def test_a_broken_connection_leaves_no_object(s3, relay, size, monkeypatch):
    monkeypatch.setattr(type(s3), "retries", 1)
    draft = locate(URL).draft(Attributes(0o600))
    draft.file.write(bytes(size))
    relay.answer = lambda request: b"HTTP/1.1" if request.startswith("PUT") else None
    with pytest.raises(OSError, match=URL):
        draft.publish()
    assert not s3.find("archive") and not s3.list_multipart_uploads("archive")


@SIZES
def test_a_lost_reply_to_our_own_write_is_no_conflict(relay, size):
    Path("s").write_bytes(data := random.Random(0).randbytes(size))
    relay.loses_reply = once(is_last_step)
    run("encode", ".", "-o", URL)
    assert sum(map(is_last_step, relay.log)) == 2 and archived(URL) == {"s": data}


def test_a_lost_reply_to_a_deletion_is_no_conflict(s3, relay):
    run("encode", image("s", 0), "-o", URL)
    relay.loses_reply = once(lambda request: request.startswith("DELETE"))
    assert "not removed" not in run("decode", URL, "-o", "back", "--rm").output
    assert not s3.find("archive")


@pytest.mark.parametrize(
    ("status", "code"), [(404, "NoSuchKey"), (409, "ConditionalRequestConflict")]
)
def test_an_update_tries_again_when_its_condition_fails(relay, status, code):
    study("s", [0]), run(*UPDATE), image("s/late", 1)
    relay.reset()
    relay.answer = once(is_last_step, s3_error(status, code))
    run(*UPDATE)
    assert sum(map(is_last_step, relay.log)) == 2 and archived(URL) == files_in("s")


def test_keys_may_hold_what_looks_like_a_query(s3):
    study("s", [0])
    prefix = "s3://archive/year=2024/what?versionId=1"
    assert run_json("encode", "s", "--output-dir", prefix)[0]["output"] == f"{prefix}/s.tsvq"
    assert [line["input"] for line in run_json("verify", "s3://archive")] == [f"{prefix}/s.tsvq"]
    run("decode", prefix, "--output-dir", "back")
    assert files_in("back/what?versionId=1/s") == files_in("s")


@pytest.fixture
def locked(s3):
    """An object in a bucket with Object Lock, as the fields of a request."""
    bucket = f"locked-{os.urandom(4).hex()}"
    s3.call_s3("create_bucket", Bucket=bucket, ObjectLockEnabledForBucket=True)
    return {"Bucket": bucket, "Key": "s.tsvq"}


@SIZES
def test_a_rewritten_object_keeps_its_settings(s3, locked, size):
    settings = {
        "ServerSideEncryption": "aws:kms",
        "SSEKMSKeyId": f"arn:aws:kms:{KMS_KEY}",
        "StorageClass": "REDUCED_REDUNDANCY",
        "Metadata": {"site": "north"},
        "ContentType": "application/x-tsvq",
        "ObjectLockLegalHoldStatus": "ON",
        "ObjectLockMode": "GOVERNANCE",
        "ObjectLockRetainUntilDate": datetime.now(UTC).replace(microsecond=0) + timedelta(1),
    }
    study("s", [0]), run("encode", "s")
    data = s3_store._with_checksum(Path("s.tsvq").read_bytes())
    s3.call_s3("put_object", **locked, **settings, **data, Tagging="keep%20until=a%2Bb%3Dc")
    Path("s/late").write_bytes(random.Random(0).randbytes(size))
    url = f"s3://{locked['Bucket']}/s.tsvq"
    run("encode", "s", "--update", "-o", url)
    head = s3.call_s3("head_object", **locked)
    assert {name: head.get(name) for name in settings} == settings
    tags = s3.call_s3("get_object_tagging", **locked)["TagSet"]
    assert tags == [{"Key": "keep until", "Value": "a+b=c"}] and archived(url) == files_in("s")
    assert "legal hold" in refused("decode", url, "-o", "back", "--rm") and s3.exists(url)


@pytest.mark.parametrize(
    ("query", "permission"),
    [("tagging", "Tagging"), ("legal-hold", "LegalHold"), ("retention", "Retention")],
)
def test_an_object_whose_settings_cannot_be_read_is_not_rewritten(relay, locked, query, permission):
    update = ("encode", "s", "--update", "-o", f"s3://{locked['Bucket']}/s.tsvq")
    study("s", [0]), run(*update), image("s/late", 1)
    relay.reset()
    relay.answer = lambda request: request.endswith(query) and s3_error(403, "AccessDenied")
    assert f"s3:GetObject{permission}" in refused(*update, "--rm")
    assert not any(map(is_last_step, relay.log)) and len(files_in("s")) == 2


def test_cold_storage_and_a_403_say_what_to_do(relay):
    study("s", [0]), run(*UPDATE)
    relay.answer = lambda request: request.startswith("GET") and s3_error(403, "InvalidObjectState")
    assert "restore-object" in refused("decode", URL, "-o", "back")
    with pytest.raises(NeedsRecallError):
        locate(URL).open()
    relay.answer = lambda request: s3_error(403, "AccessDenied")
    assert "s3:ListBucket" in refused("verify", "s3://archive")
    assert "s3:GetObject" in refused("verify", URL)
    relay.answer = lambda request: request.startswith("PUT") and s3_error(403, "AccessDenied")
    assert "s3:PutObject" in refused("encode", "s", "-o", "s3://archive/new.tsvq")


def test_reading_needs_two_permissions_and_the_server_enforces_them(monkeypatch):
    study("s", [0]), run(*UPDATE), image("s/late", 1)
    allowed = {"Action": ["s3:ListBucket", "s3:GetObject"], "Resource": ["arn:aws:s3:::archive*"]}
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **allowed}]}
    use_policy(monkeypatch, json.dumps(policy))
    run("verify", "s3://archive"), run("decode", URL, "-o", "back")
    assert "(403)" in refused(*UPDATE, "--rm") and len(files_in("s")) == 2


@pytest.mark.parametrize("command", ["verify", "encode"])
def test_a_server_that_dies_gives_one_line(relay, command):
    Path("s").mkdir(), Path("s/large").write_bytes(random.Random(0).randbytes(18 << 20))
    if command == "verify":
        run(*UPDATE)
    relay.reset()
    relay.most_downloaded = relay.most_uploaded = 17 << 20

    def die(request):
        if relay.uploaded + relay.downloaded > 16 << 20:
            relay.most_downloaded = 0
            relay.listener.shutdown(socket.SHUT_RD)

    relay.answer = die
    _, error = spawn(*(UPDATE if command == "encode" else ("verify", URL)), status=1)
    assert len(error.splitlines()) == 1 and URL.encode() in error


def test_reads_are_ranged_and_survive_pickling_and_a_fork(s3, relay):
    data = random.Random(0).randbytes(1 << 20)
    s3.pipe(URL, data)
    with locate(URL).open() as file:
        assert file.size == len(data) and file.read_at(500_000, 100) == data[500_000:500_100]
        assert file.read_at(500_100, 9) + file.read_at(len(data) - 9, 9)
        assert relay.requests == 2 and relay.downloaded < 25_000
        assert pickle.loads(pickle.dumps(file)).read_at(len(data) - 5, 50) == data[-5:]
        if not os.fork():
            try:
                os._exit(0 if file.read_at(9, 9) == data[9:18] else 1)
            finally:
                os._exit(2)
        assert os.wait()[1] == 0


@pytest.mark.parametrize("change", [lambda s3: s3.pipe(URL, b"1"), lambda s3: s3.rm_file(URL)])
def test_a_replaced_object_is_not_read_as_the_old_one(s3, change):
    s3.pipe(URL, bytes(100_000))
    with locate(URL).open() as file:
        pickled = pickle.dumps(file)
        change(s3)
        with pytest.raises(OSError, match="another run"):
            file.read_at(0, 10)
    with pytest.raises((InputError, FileNotFoundError)):
        pickle.loads(pickled)


def test_a_listing_takes_one_request_a_page(s3, relay, monkeypatch):
    monkeypatch.setattr(s3_store, "_PAGE_OBJECTS", 4)
    s3.pipe({f"archive/p/{number}.tsvq": b"1" for number in range(7)})
    assert len({entry.name for entry in locate("s3://archive/p").list()}) == 7
    assert relay.log == relay.listings and relay.requests == 2


def test_settings_from_fsspecs_configuration_reach_new_and_rewritten_objects(s3, monkeypatch):
    import fsspec

    study("s", [0]), run("encode", "s"), image("s/late", 1)
    old = {"Bucket": "archive", "Key": "s.tsvq"}
    s3.call_s3("put_object", **old, Body=Path("s.tsvq").read_bytes(), ServerSideEncryption="AES256")
    settings = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": f"arn:aws:kms:{KMS_KEY}"}
    monkeypatch.setitem(fsspec.config.conf, "s3", {"s3_additional_kwargs": settings})
    run(*UPDATE), run("encode", "s", "-o", "s3://archive/new.tsvq", "--rm")
    for key in ("s.tsvq", "new.tsvq"):
        assert settings.items() <= s3.call_s3("head_object", Bucket="archive", Key=key).items()
    # Encrypted, an object's ETag is not its MD5, and a catalog must still find it unchanged.
    assert all(each.version == each.location.open().version for each in locate(URL).parent.list())


def test_only_a_bucket_with_versioning_keeps_other_copies(locked):
    urls = [URL, f"s3://{locked['Bucket']}/s.tsvq"]
    for url in urls:
        publish(b"1", url=url)
    assert ["versions" in locate(url).open().other_copies for url in urls] == [False, True]
