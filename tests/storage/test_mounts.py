"""File systems without hard links, without case, or without a second write to a file."""

import errno
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from tests.batch.studies import archived, files_in, image, study
from tests.command import contents, run
from tests.servers import program
from tsvq_codec.errors import InputError
from tsvq_codec.storage.locate import locate

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def mount(here):
    """An rclone mount of a local folder, with no cache and blind to case."""
    rclone, unmount = program("rclone"), program("fusermount3")
    Path("mount").mkdir(), Path("remote").mkdir()
    command = [rclone, "mount", "remote", "mount", "--config", os.devnull, "--vfs-case-insensitive"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while not os.path.ismount("mount"):
                if process.poll() is not None:
                    pytest.skip("FUSE mounts are not allowed here")
                time.sleep(0.05)
            yield
        finally:
            subprocess.run([unmount, "-uzq", here / "mount"], check=False)
            process.kill()


def test_every_kind_of_output_works_on_an_rclone_mount(mount):
    study("s", [0, 1])
    expected = files_in("s")
    run("encode", "s", "s/IM0", "--output-dir", "mount/out")
    image("s/late", 2)
    expected |= files_in("s")
    run("encode", "s", "--output-dir", "mount/out", "--update", "--rm")
    assert contents("remote/out").keys() == {"s.tsvq", "IM0.tsvq"} and not Path("s").exists()
    assert archived("remote/out/s.tsvq") == expected
    run("decode", "mount/out/s.tsvq", "mount/out/IM0.tsvq", "--rm")
    assert files_in("remote/out/s") == expected
    assert Path("remote/out/IM0").read_bytes() == expected["IM0"]


@pytest.mark.parametrize("options", [(), ("-f",), ("-T2",)])
def test_names_that_differ_only_in_case_do_not_replace_each_other(mount, options):
    originals = {image("a/IM1", 0).read_bytes(), image("b/im1", 1).read_bytes()}
    run("encode", "a/IM1", "b/im1", "--output-dir", "mount", "--rm", *options, status=1)
    [archive], [kept] = Path("remote").iterdir(), Path().glob("[ab]/*")
    assert {archived(archive), kept.read_bytes()} == originals


def test_without_hard_links_one_of_several_racing_runs_wins(monkeypatch):
    together, replace = Barrier(4, timeout=60), Path.replace

    def no_link(*arguments):
        together.wait()
        raise OSError(errno.EPERM, "as on exFAT")

    def write(number):
        try:
            locate("out").write_bytes(bytes([number]))
        except InputError:
            return None
        return bytes([number])

    monkeypatch.setattr(os, "link", no_link)
    monkeypatch.setattr(Path, "replace", lambda *paths: (time.sleep(0.05), replace(*paths))[1])
    with ThreadPoolExecutor(4) as pool:
        [winner] = filter(None, pool.map(write, range(4)))
    assert contents(".") == {"out": winner}
