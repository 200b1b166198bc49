"""Nobody can read an archive, or a restored file, who could not read the source."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.batch.studies import image, study
from tests.command import run
from tests.servers import program

pytestmark = pytest.mark.usefixtures("here", "usual_umask")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
USER, GROUP = 61001, 61002  # made-up numbers


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return Path(path).stat().st_mode & 0o777


def setfacl(*arguments):
    if subprocess.run([program("setfacl"), *arguments], check=False).returncode:
        pytest.skip("this file system has no ACLs")


def test_open_sources_give_open_output():
    study("p/s", [0])
    run("encode", "p/s", "p/s/IM0", "--output-dir", "pub")
    run("decode", "pub/s.tsvq", "pub/IM0.tsvq")
    assert set(map(mode, ["pub/s.tsvq", "pub/IM0.tsvq", "pub/IM0", "pub/s/IM0"])) == {0o644}
    assert mode("pub/s") == 0o755


def test_the_umask_applies():
    study("s", [0])
    run("encode", "s", "-o", "open.tsvq")
    os.umask(0o077)
    run("encode", "s")
    run("decode", "open.tsvq")
    assert [mode(path) for path in ("s.tsvq", "open", "open/IM0")] == [0o600, 0o700, 0o600]


@pytest.mark.parametrize(("closed", "expected"), [(0o700, 0o600), (0o750, 0o640), (0o711, 0o644)])
@pytest.mark.parametrize("way", ["p/s", "p/s/IM0", "p/s --each", "p/s --by study", "link", "links"])
def test_a_closed_folder_above_the_source_closes_the_archive(closed, expected, way):
    study("p/s", [0])
    Path("links").mkdir()
    Path("link").symlink_to("p/s/IM0"), Path("links/a").symlink_to("../p/s/IM0")
    Path("p").chmod(closed)
    run("encode", *way.split(), "--output-dir", "pub")
    assert [mode(path) for path in Path("pub").rglob("*.tsvq")] == [expected]


def test_a_closed_folder_above_both_changes_nothing_until_the_file_leaves_it():
    study("p/s", [0])
    Path("p").chmod(0o700)
    run("encode", "p/s", "p/s/IM0", "--output-dir", "p")
    assert mode("p/s.tsvq") == mode("p/IM0.tsvq") == 0o644
    run("decode", "p/s.tsvq", "p/IM0.tsvq", "--output-dir", "pub")
    assert (mode("pub/s"), mode("pub/IM0")) == (0o700, 0o600)


@pytest.mark.parametrize("close", ["source", "archive"])
def test_a_restored_folder_is_as_closed_as_its_source_or_its_archive(close):
    study("p/s", [0])
    if close == "source":
        image("p/s/private", 1).chmod(0o600)
        Path("p").chmod(0o700)
    run("encode", "p/s", "--output-dir", "pub")
    Path("pub/s.tsvq").chmod(0o600)
    run("decode", "pub/s.tsvq")
    Path("merged").mkdir()
    run("decode", "pub/s.tsvq", "-o", "merged")
    assert (mode("pub/s"), mode("merged"), mode("merged/IM0")) == (0o700, 0o755, 0o600)


@pytest.mark.parametrize(
    ("start", "entry", "expected"),
    [(0o600, f"u:{USER}:r", 0o600), (0o644, f"u:{USER}:-", 0o600), (0o644, f"g:{GROUP}:-", 0o640)],
)
def test_an_acl_is_never_widened(start, entry, expected):
    [file] = study("s", [0])
    file.chmod(start)
    setfacl("-m", entry, file)
    run("encode", "s", file, "--output-dir", "pub")
    run("decode", "pub/s.tsvq")
    assert mode("pub/s.tsvq") == mode("pub/IM0.tsvq") == mode("pub/s/IM0") == expected


def test_a_default_acl_at_the_output_lets_nobody_in():
    image("a", 0).chmod(0o640)
    Path("pub").mkdir()
    setfacl("-d", "-m", f"u:{USER}:r", "pub")
    run("encode", "a", "--output-dir", "pub")
    assert mode("pub/a.tsvq") == 0o640 and not os.listxattr("pub/a.tsvq")


def test_an_update_keeps_the_narrower_mode():
    image("s/a", 0).chmod(0o640)
    run("encode", "s", "--rm")
    image("s/b", 1)
    run("encode", "s", "--update")
    assert mode("s.tsvq") == 0o640
    image("s/c", 2).chmod(0o600)
    run("encode", "s", "--update")
    assert mode("s.tsvq") == 0o600


def test_an_archive_that_is_reached_through_a_link_is_judged_where_it_lies():
    study("s", [0])
    run("encode", "s", "--output-dir", "pub")
    image("p/s/late", 1)
    Path("p/s.tsvq").symlink_to("../pub/s.tsvq")
    Path("p").chmod(0o700)
    run("encode", "p/s", "--update")
    assert Path("p/s.tsvq").is_symlink() and mode("pub/s.tsvq") == 0o600


def test_a_private_zip_file_gives_a_private_archive_and_folder():
    study("in", [0])
    Path(shutil.make_archive("s", "zip", "in")).chmod(0o600)
    run("encode", "s.zip")
    run("decode", "s.tsvq")
    assert (mode("s.tsvq"), mode("s")) == (0o600, 0o700)


@as_root
def test_a_file_of_another_group_is_not_opened_to_the_folders_group():
    [file] = study("s", [0])
    file.chmod(0o640)
    os.chown(file, -1, GROUP)
    run("encode", "s")
    run("decode", "s.tsvq", "-o", "back")
    assert mode("s.tsvq") == mode("back/IM0") == 0o600


@as_root
def test_an_archive_goes_to_the_folders_owner_only_if_that_user_could_read_it_all():
    [file] = study("s", [0])
    os.chown("s", USER, GROUP)
    run("encode", "s", "-o", "open.tsvq")
    file.chmod(0o600)
    run("encode", "s", "-o", "closed.tsvq")
    assert (Path("open.tsvq").stat().st_uid, Path("closed.tsvq").stat().st_uid) == (USER, 0)
