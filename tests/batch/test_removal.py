"""What `--rm` removes, and what it keeps."""

import errno
import fcntl
import os
from pathlib import Path

import pytest

from tests.batch.studies import archived, files_in, image, study
from tests.command import contents, refused, run
from tsvq_codec.batch import runner

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("may_lease", [True, False])
def test_a_file_that_is_open_for_writing_stays(may_lease, monkeypatch):
    def refuse(*arguments):
        raise PermissionError(errno.EACCES, "as for another user's file")

    if not may_lease:
        monkeypatch.setattr(fcntl, "fcntl", refuse)
    written, read, _ = study("s", [0, 1, 2])
    with written.open("ab"), read.open("rb"):
        shown = run("encode", "s", "--rm", "-q").stderr
    assert shown == "s: IM0: not removed: another process has it open for writing\n"
    assert files_in("s").keys() == {"IM0"}


def test_a_file_that_is_cut_short_stays_and_is_archived_again_when_whole():
    late, _ = study("s", [0, 1])
    originals = files_in("s")
    late.write_bytes(originals["IM0"][:-10])
    assert "IM0: not removed: it is cut short" in run("encode", "s", "--rm", "-q").stderr
    assert files_in("s").keys() == {"IM0"}
    late.write_bytes(originals["IM0"])
    run("encode", "s", "--rm", "--update")
    assert archived("s.tsvq") == originals and not Path("s").exists()


@pytest.mark.parametrize(
    "spoil", [Path.unlink, lambda path: path.write_bytes(bytes(path.stat().st_size))]
)
@pytest.mark.parametrize("options", [(), ("--update",)])
def test_nothing_goes_unless_the_command_sees_the_output(spoil, options, monkeypatch):
    study("s", [0, 1])
    originals, run_job = files_in("s"), runner._run_job
    monkeypatch.setattr(runner, "_run_job", lambda *a: (run_job(*a), spoil(Path("s.tsvq")))[0])
    assert "nothing was removed" in refused("encode", "s", "--rm", *options)
    assert files_in("s") == originals


def test_a_link_is_archived_as_its_file_and_only_the_link_goes():
    study("store", [0, 1])
    originals = files_in("store")
    Path("s").mkdir()
    for name in originals:
        Path("s", name).symlink_to(f"../store/{name}")
    Path("one").symlink_to("store/IM0")
    run("encode", "s", "one", "--rm")
    assert archived("s.tsvq") == originals and archived("one.tsvq") == originals["IM0"]
    assert sorted(map(str, Path().iterdir())) == ["one.tsvq", "s.tsvq", "store"]
    assert files_in("store") == originals


@pytest.mark.parametrize("options", [(), ("--each", "--output-dir", "out")])
def test_a_link_and_its_target_may_both_be_sources(options):
    image("s/a", 0)
    Path("s/b").symlink_to("a")
    run("encode", "s", "--rm", *options)
    assert not list(Path().glob("s/*"))


@pytest.mark.parametrize("options", [(), ("--each",), ("--by", "study")])
def test_what_is_left_out_shows_even_under_quiet(options):
    image("s/a", 0)
    Path("s/dangling").symlink_to("nowhere")
    os.mkfifo("s/pipe")
    first, second = run("encode", "s", "-q", *options).stderr.splitlines()
    assert "dangling: left out" in first and "pipe: left out" in second


def test_a_folder_of_which_all_is_left_out_gives_no_archive():
    study("store", [0])
    Path("s").mkdir()
    Path("s/series").symlink_to("../store")
    assert "series is a symbolic link to a folder" in refused("encode", "s")
    assert not Path("s.tsvq").exists()


def test_a_link_to_a_folder_is_followed_only_if_it_is_named_with_a_slash():
    study("store", [0])
    Path("s").symlink_to("store")
    assert "not followed" in refused("encode", "s")
    run("encode", "s/")
    assert archived("s.tsvq") == files_in("store")


def test_a_draft_that_a_killed_run_left_is_not_archived():
    image("s/a", 0)
    Path("s/.0123.tsvq-part").write_text("half")
    run("encode", "s")
    assert archived("s.tsvq").keys() == {"a"}


def test_many_small_files_are_synced_before_they_are_named_and_named_before_they_go(monkeypatch):
    sources, states, fsync = study("s", range(5)), [], os.fsync

    def note(descriptor):
        states.append((len(list(Path().glob("s/*.tsvq"))), all(map(Path.exists, sources))))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    run("encode", "s", "--each", "--rm", "-T1")
    assert states == [(0, True)] * 5 + [(5, True)] and len(contents("s")) == 5
