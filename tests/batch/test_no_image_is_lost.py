"""Random sequences of commands, arrivals and kills, after each of which every image can be had.

TSVQ_TEST_SEEDS=500 runs more of them.
"""

import io
import itertools
import os
import random
import signal
import sys
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import pydicom
import pytest
from click.testing import CliRunner

from tests.batch.studies import archived, image
from tsvq_codec.cli import tsvq

STEPS = 40
FOLDERS = ["a/DICOM", "b/DICOM", "a/other"]  # two of them share a name, as on two CDs
NAMES = ["IM1", "IM2", "below/IM1"]
CHANGES = {"os.link", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod"}


@cache
def images_in(name, data):
    """The files that a file stands for: itself, or all that it holds if it is an archive."""
    if not name.endswith(".tsvq"):
        return {data}
    with NamedTemporaryFile(suffix=".tsvq") as copy:
        Path(copy.name).write_bytes(data)
        held = archived(copy.name)
    files = held if isinstance(held, dict) else {name.removesuffix(".tsvq"): held}
    return set().union(*itertools.starmap(images_in, files.items()))


def visible_files():
    return sorted(p for p in Path().rglob("*") if p.is_file() and ".tsvq-part" not in str(p))


def available():
    return set().union(*(images_in(path.name, path.read_bytes()) for path in visible_files()))


def run_until(step, arguments):
    """Run the command in a child process, which is killed before its `step`th change to a disk."""
    if child := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, 1, -signal.SIGKILL)
        return
    changes = itertools.count()

    def kill_in_time(event, arguments):
        if event in CHANGES and next(changes) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(kill_in_time)
        os._exit(CliRunner().invoke(tsvq, arguments).exit_code)
    finally:
        os._exit(99)


class Site:
    """Folders that images arrive in, and an administrator who types commands at random."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.versions = {}  # for each SOPInstanceUID that must last, the bytes that will do
        self.history = []
        self.successes = 0

    def some(self, *choices):
        return self.random.choice(choices).split()

    def arrive(self):
        """A new image, which may overwrite a file; or a corrected version of the one there."""
        path, number = Path(*self.some(*FOLDERS), *self.some(*NAMES)), len(self.history)
        uid = f"1.2.3.{number}"
        if path.exists() and self.random.random() < 0.5:
            uid = pydicom.dcmread(path).SOPInstanceUID
        self.history.append(f"write {path} {uid}")
        image(path, number, f"1.2.{number % 2}", side=16, SOPInstanceUID=uid)
        self.versions.setdefault(uid, set()).add(path.read_bytes())
        left = available()  # what the sender itself has overwritten is not tsvq's loss
        self.versions = {uid: kept for uid, kept in self.versions.items() if kept & left}

    def encode(self):
        inputs = self.random.sample([*FOLDERS, "a/DICOM/IM1", "b/DICOM/IM1", "a"], 2)
        layout = self.some("", "", "--each", "--by study", "--by study --relative-to .")
        place = (
            self.some("--output-dir out") if "--by" in layout else self.some("", "--output-dir out")
        )
        manner = self.some("", "-f", "-f", "--skip-existing", "--update", "--update", "--update -f")
        fate = self.some("", "--rm", "--rm", "--rm", "--max-error 30")
        self.run("encode", *inputs[: self.random.randint(1, 2)], *layout, *place, *manner, *fate)

    def an_archive(self):
        archives = [str(path) for path in visible_files() if path.suffix == ".tsvq"]
        return self.random.choice(archives or ["missing.tsvq"])

    def decode(self):
        place = self.some("", "", "--output-dir a", "--output-dir b")
        manner = self.some("", "-f", "--skip-existing")
        self.run("decode", self.an_archive(), *place, *manner, *self.some("", "--rm"))

    def erase(self):
        archive = Path(self.an_archive())
        held = images_in(archive.name, archive.read_bytes()) if archive.exists() else ()
        if held:
            uid = pydicom.dcmread(io.BytesIO(self.random.choice(sorted(held)))).SOPInstanceUID
            self.versions.pop(uid, None)
            self.run("remove", str(archive), "--instance", uid, "-f")

    def run(self, *arguments):
        step = self.random.randrange(8) if self.random.random() < 0.25 else None
        self.history.append(f"tsvq {' '.join(arguments)} (killed at {step})")
        if step is None:
            result = CliRunner().invoke(tsvq, arguments, catch_exceptions=False)
            assert result.exit_code in (0, 1) and "Error: " not in result.output, result.output
            self.successes += result.exit_code == 0
        else:
            run_until(step, arguments)
        left = available()
        lost = [uid for uid, kept in self.versions.items() if not kept & left]
        assert not lost, "\n".join(self.history)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TSVQ_TEST_SEEDS", "12"))))
def test_every_image_can_still_be_had(seed, here):
    site = Site(seed)
    for _ in range(6):
        site.arrive()
    actions = [site.arrive, site.encode, site.decode, site.erase]
    for action in site.random.choices(actions, weights=[3, 6, 3, 1], k=STEPS):
        action()
    assert site.successes and site.versions
