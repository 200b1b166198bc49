"""What every store must do."""

import io
import os
import pickle
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.command import refused
from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.storage.listing import Skip
from tsvq_codec.storage.locate import locate, real_locations, shown
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.removal import Receipt, remove_archive
from tsvq_codec.storage.store import ConflictError, FileStatus, publish_together, retry_on_conflict

PRIVATE = Attributes(0o600)
FOLDER = {"": Attributes(0o700)}


@pytest.fixture(params=["disk", "s3", "fsspec"])
def top(request, here):
    """An empty folder in each store that keeps files."""
    if request.param == "s3":
        request.getfixturevalue("s3")
        return locate("s3://archive/top")
    if request.param == "fsspec":
        pytest.importorskip("fsspec")
        return locate(f"local://{here}/top")
    Path("top").mkdir()
    return locate("top")


def write(location, data, replaces=False):
    location.parent.make_folder()
    with location.draft(PRIVATE, replaces) as draft:
        draft.file.write(data)
    return draft.version


def held(folder, exclude=()):
    return {each.name: each.location.read_bytes(99) for each in folder.list(exclude)}


@pytest.mark.parametrize("name", ["a.tsvq", "é #1+%41", "a?versionId=b", "year=2024/what?x=[1]*"])
@pytest.mark.parametrize("size", [0, 5, 50_000])
def test_what_is_written_is_read_and_listed_under_one_version(top, name, size):
    location, data = top / name, os.urandom(size)
    assert not location.exists() and not location.stat() and not location.open_if_present()
    version = write(location, data)
    assert str(location) == f"{top}/{name}" and location.below(top) == name
    with location.open() as file:
        assert (file.size, file.version, file.read()) == (size, version, data)
        for start, count in [(0, 3), (2, 9), (30_000, 10_000), (max(0, size - 2), 9), (size, 1)]:
            assert file.read_at(start, count) == data[start : start + count]
        assert pickle.loads(pickle.dumps(file)).read() == data
    [entry], [itself] = top.list(), location.list()
    assert entry[:4] == (name, location, size, version)
    assert itself[:4] == location.stat()[:4] == ("", location, size, version)
    assert location.source().read(0, size) == data
    assert top.is_folder() and not location.is_folder()


def test_a_draft_replaces_only_what_it_expects(top):
    location = top / "a"
    late = location.draft(PRIVATE)
    first = write(location, b"1")
    with pytest.raises(ConflictError):
        late.publish()
    with pytest.raises(InputError, match="already exists"):
        location.draft(PRIVATE)
    second = write(location, b"22", first)
    with pytest.raises(ConflictError):
        write(location, b"333", first)
    assert held(top) == {"a": b"22"} and write(location, b"4444", True) not in (first, second)


def test_a_draft_that_fails_leaves_nothing(top):
    write(top / "a", b"1")
    with pytest.raises(KeyError), (top / "b").draft(PRIVATE) as draft:
        draft.file.write(b"half")
        with draft.read_back() as written:
            assert written.read() == b"half" and not (top / "b").exists()
        raise KeyError
    assert held(top) == {"a": b"1"}


def test_drafts_that_are_published_together_fail_alone(top):
    drafts = [(top / name).draft(PRIVATE) for name in "abc"]
    write(top / "b", b"first")
    assert list(map(bool, publish_together(drafts))) == [False, True, False]
    assert held(top) == {"a": b"", "b": b"first", "c": b""}


def test_racing_changes_all_take_effect(top):
    write(top / "a", b"")

    def append(byte):
        def attempt():
            with (top / "a").open() as old:
                write(top / "a", old.read() + bytes([byte]), old.version)

        retry_on_conflict(attempt)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(12)))
    assert {name: sorted(data) for name, data in held(top).items()} == {"a": list(range(12))}


def test_only_the_version_that_was_seen_is_deleted(top):
    old = write(top / "a", b"1")
    receipt, new = Receipt.of_bytes(top / "a", b"1"), write(top / "a", b"22", old)
    assert "changed" in remove_archive(top / "a", old)[0] and not receipt.holds()
    assert Receipt.of_bytes(top / "a", b"22").holds() and remove_archive(top / "a", new) == []
    with pytest.raises(ConflictError):
        write(top / "a", b"3", new)
    assert held(top) == {}


def test_a_file_does_not_take_a_folders_name(top):
    write(top / "a/b", b"1")
    with pytest.raises(InputError, match="not a file"):
        write(top / "a", b"2", True)


def test_a_folder_is_published_or_merged_whole(top):
    def restore(data, names, **options):
        with (top / "s").draft_folder(FOLDER, **options) as folder:
            folder.make_folder("d")
            with folder.create(names[0]) as file:
                file.write(data)
            folder.copy(*names)
            with pytest.raises(KeyError), folder.create("lost"):
                raise KeyError

    restore(b"1", ["a", "d/b"])
    with pytest.raises(InputError, match="already exists"):
        restore(b"2", ["c", "d/b"], merge=True)
    restore(b"3", ["e", "d/b"], force=True)
    assert held(top / "s") == {"a": b"1", "d/b": b"3", "e": b"3"}


def test_a_listing_leaves_out_what_is_excluded_and_names_drafts(top):
    for name in ("a/index", "a/x", "a/y", "b/a/x", "index-wal", "tmp/z"):
        write(top / name, b"")
    assert held(top, ["index*", "./tmp/", "a/x"]).keys() == {"a/y", "b/a/x"}
    assert held(top, ["/index*", "/b", "x"]).keys() == {"a/index", "a/y", "tmp/z"}
    write(top / "tmp/.0.tsvq-part", b"")
    assert [each.kind for each in top.list() if not isinstance(each, FileStatus)] == [
        Skip.TEMPORARY
    ]


def test_a_location_is_a_value(top):
    location = top / "a/b.tsvq"
    assert {pickle.loads(pickle.dumps(location))} == {location.parent / location.name}
    assert location.beside(str.upper) == top / "a/B.TSVQ"
    assert locate(str(location.real())).real() == location.absolute().real()
    with pytest.raises(InputError, match="not below"):
        locate(f"{top}2/a").below(top)


def test_a_disk_tells_what_it_has_not_searched(here):
    write(locate("top/d/a"), b"")
    Path("top/link").symlink_to("d"), Path("top/nowhere").symlink_to("gone"), os.mkfifo("top/pipe")
    skipped = [each for each in locate("top").list() if not isinstance(each, FileStatus)]
    hiding = {each.name: each.hides_files for each in skipped}
    assert hiding == {"link": True, "nowhere": True, "pipe": False}
    assert held(locate("top/link/")) == {"a": b""}
    with pytest.raises(InputError, match="not followed"):
        held(locate("top/link"))
    assert len(set(real_locations(map(locate, ["top/link/a", here / "top/d/../d/a"])))) == 1


def test_a_folder_in_the_way_of_an_update_is_named(here):
    write(locate("s/a"), b"1"), Path("s.tsvq").mkdir()
    assert "s.tsvq already exists, and is not a file" in refused("encode", "s", "--update")


def test_a_link_that_nfs_made_before_it_answered_is_no_conflict(here, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: (link(*paths), link(*paths)))
    write(locate("a"), b"1")
    assert held(locate(".")) == {"a": b"1"}


def test_a_stream_gets_whole_files_and_folders_as_tar(here, capfdbinary):
    stream = locate("-")
    with pytest.raises(KeyError), stream.draft(PRIVATE) as draft:
        draft.file.write(b"half")
        raise KeyError
    with stream.draft_folder(FOLDER) as folder, folder.create("a") as file:
        file.write(b"1")
    with tarfile.open(fileobj=io.BytesIO(capfdbinary.readouterr().out)) as tar:
        assert tar.getnames() == ["a"] and tar.extractfile("a").read() == b"1"
    assert stream.beside(str.upper) == stream.absolute() == stream and not stream.open_if_present()
    assert locate(os.devnull).is_stream and not locate("./-").is_stream
    with pytest.raises(InputError, match="stream"):
        stream.delete("")


def test_standard_input_can_be_read_at_any_offset(here, monkeypatch):
    Path("in").write_bytes(b"abcdef")
    with Path("in").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        with locate("-").open() as opened:
            assert (opened.read_at(4, 9), opened.read_at(0, 2)) == (b"ef", b"ab")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("s3://key:se/cret@bucket/a.tsvq", "s3://bucket/a.tsvq"),
        ("sftp://user@host:22/a@b.tsvq", "sftp://host:22/a@b.tsvq"),
        ("sftp://me@work:p@ss@host/a.tsvq", "sftp://host/a.tsvq"),
        ("https://host:443/a@b.tsvq?X-Amz-Signature=ab/c", "https://host:443/a@b.tsvq"),
        ("s3://bucket/what?x=1/a.tsvq", "s3://bucket/what?x=1/a.tsvq"),
    ],
)
def test_a_url_is_shown_without_credentials(given, expected):
    assert shown(given) == str(locate(given)) == expected and expected in repr(locate(given))


def test_a_url_that_lost_a_slash_is_not_taken_for_a_folder(here):
    with pytest.raises(UsageError, match="two slashes"):
        locate("s3:/bucket")


@pytest.mark.parametrize("top", ["disk", "s3"], indirect=True)
def test_an_open_file_has_the_time_at_which_it_was_written(top):
    start = time.time()
    write(top / "a", b"1")
    with (top / "a").open() as file:
        assert start - 2 <= file.mtime_ns / 1e9 <= time.time() + 2
