"""Random sequences of commands, arrivals and kills, with three promises checked after each step.

Every image can still be had, with no more loss than was asked when its original went. A command
that may be repeated succeeds a second time. Nothing is left of a patient who was erased.

TSVQ_TEST_SEEDS=500 runs more of them.
"""

import io
import itertools
import os
import random
import shutil
import signal
import sys
import zipfile
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pydicom
import pytest
from click.testing import CliRunner

from tests.batch.studies import archived, image
from tests.dicom_files import write_model
from tsvq_codec.cli import tsvq

STEPS = 40
FOLDERS = ["a/DICOM", "b/DICOM", "a/other"]  # two of them share a name, as on two CDs
NAMES = ["IM1", "IM2", "below/IM1"]
CHANGES = {"os.link", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod"}
CATALOG = "site.db"
# Each way to lose something, with the largest error that it may leave in these images.
TARGETS = {
    "--max-error 3": 3,
    "--max-error 30": 30,
    "--psnr 30": 200,
    "-m own.model --psnr 30": 200,
}


@cache
def images_in(name, data):
    """The images that a file stands for: itself, or all that it holds."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(data)) as bundle:
            files = {inner: bundle.read(inner) for inner in bundle.namelist()}
    elif name.endswith(".tsvq"):
        with NamedTemporaryFile(suffix=".tsvq") as copy:
            Path(copy.name).write_bytes(data)
            held = archived(copy.name)
        files = held if isinstance(held, dict) else {name.removesuffix(".tsvq"): held}
    else:
        return {data} if data[128:132] == b"DICM" else set()
    return set().union(*itertools.starmap(images_in, files.items()))


@cache
def read(data):
    """A lossy copy has a UID of its own, so each image also carries its name as a comment."""
    dataset = pydicom.dcmread(io.BytesIO(data))
    return dataset.ImageComments, dataset.PatientID, dataset.pixel_array.astype(int)


def visible_files(top="."):
    return sorted(p for p in Path(top).rglob("*") if p.is_file() and ".tsvq-part" not in str(p))


def available(files=None):
    files = visible_files() if files is None else files
    return set().union(*(images_in(path.name, path.read_bytes()) for path in files))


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
        self.versions = {}  # for each image that must last, the bytes that will do
        self.allowed_errors = {}  # for each whose original may have been discarded
        self.history = []
        self.successes = 0
        self.catalog = self.some("", f"--catalog {CATALOG}")

    def some(self, *choices):
        return self.random.choice(choices).split()

    def error_of(self, name, left):
        """That of the best copy that is left of an image; 0 only if it is there byte for byte."""
        if self.versions[name] & left:
            return 0
        copies = [read(data)[2] for data in left if read(data)[0] == name]
        pairs = itertools.product(copies, self.versions[name])
        return min((max(1, np.abs(a - read(b)[2]).max()) for a, b in pairs), default=np.inf)

    def forget_what_is_gone(self):
        """What the sender itself has overwritten is not tsvq's loss."""
        left = available()
        for name in list(self.versions):
            if self.error_of(name, left) > self.allowed_errors.get(name, 0):
                del self.versions[name]

    def arrive(self):
        """A new image, which may overwrite a file; or a corrected version of the one there."""
        path, number = Path(*self.some(*FOLDERS), *self.some(*NAMES)), len(self.history)
        name, patient = f"1.2.3.{number}", f"PATIENT-{number % 2}"
        if path.exists() and self.random.random() < 0.5:
            name, patient, _ = read(path.read_bytes())
        self.history.append(f"write {path} {name}")
        known = {"SOPInstanceUID": name, "ImageComments": name, "PatientID": patient}
        image(path, number, f"1.2.{patient[-1]}", side=32, **known)
        self.versions.setdefault(name, set()).add(path.read_bytes())
        self.forget_what_is_gone()

    def zip_a_folder(self):
        [folder] = self.some(*FOLDERS)
        if Path(folder).is_dir() and not Path(f"{folder}.zip").exists():
            self.history.append(f"zip {folder}")
            shutil.make_archive(folder, "zip", folder)

    def encode(self):
        inputs = self.random.sample([*FOLDERS, "a/DICOM/IM1", "b/DICOM/IM1", "a"], 2)
        inputs = inputs[: self.random.randint(1, 2)]
        layout = self.some("", "", "--each", "--by study", "--by study --relative-to .")
        place = self.some("--output-dir out", "--output-dir out" if "--by" in layout else "")
        manner = self.some("", "-f", "-f", "--skip-existing", "--update", "--update", "--update -f")
        target = self.random.choice(["", "", "", "", *TARGETS])
        fate = self.some("", "--rm", "--rm")
        if (zips := sorted(Path().glob("*/*.zip"))) and not layout and self.random.random() < 0.5:
            inputs = [str(self.random.choice(zips))]
        if fate and (target or inputs[0].endswith(".zip")):
            fate.append("--discard-originals")
            self.allow_loss(inputs, TARGETS.get(target, 0))
        arguments = ["encode", *inputs, *layout, *place, *manner, *target.split(), *fate]
        if self.run(*arguments, *self.catalog) and manner and not fate:
            assert self.run(*arguments, *self.catalog, may_die=False), self.story()

    def allow_loss(self, inputs, error):
        named = [path for path in visible_files() if any(map(path.is_relative_to, inputs))]
        for name in {read(data)[0] for data in available(named)}:
            self.allowed_errors[name] = max(self.allowed_errors.get(name, 0), error)

    def an_archive(self):
        archives = [str(path) for path in visible_files() if path.suffix == ".tsvq"]
        return self.random.choice(archives or ["missing.tsvq"])

    def decode(self):
        place = self.some("", "", "--output-dir a", "--output-dir b")
        manner, fate = self.some("", "-f", "--skip-existing"), self.some("", "--rm")
        arguments = ["decode", self.an_archive(), *place, *manner, *fate]
        if self.run(*arguments) and manner and not fate:
            assert self.run(*arguments, may_die=False), self.story()

    def repack(self):
        self.run("repack", self.an_archive(), *self.some("", "--group 1"), *self.known_catalog())

    def known_catalog(self):
        return self.catalog if Path(CATALOG).exists() else []

    def erase_an_image(self):
        archive = Path(self.an_archive())
        if held := archive.exists() and sorted(images_in(archive.name, archive.read_bytes())):
            data = self.random.choice(held)
            self.versions.pop(read(data)[0], None)
            uid = pydicom.dcmread(io.BytesIO(data)).SOPInstanceUID
            self.run("remove", str(archive), "--instance", uid, "-f", *self.known_catalog())

    def erase_a_patient(self):
        [patient] = self.some("PATIENT-0", "PATIENT-1")
        for name, versions in list(self.versions.items()):
            if read(min(versions))[1] == patient:
                del self.versions[name]
        if self.run("remove", "out", "--patient", patient, "-f", *self.known_catalog()):
            archives = [path for path in visible_files("out") if path.suffix == ".tsvq"]
            assert patient not in {read(data)[1] for data in available(archives)}, self.story()
        if self.known_catalog() and self.run(
            "remove", "--patient", patient, "-f", *self.catalog, may_die=False
        ):
            left = b"".join(path.read_bytes() for path in Path().glob(f"{CATALOG}*"))
            assert patient.encode() not in left, self.story()

    def story(self):
        return "\n".join(self.history)

    def run(self, *arguments, may_die=True):
        """Returns whether the command ran to its end and succeeded."""
        step = self.random.randrange(8) if may_die and self.random.random() < 0.25 else None
        self.history.append(f"tsvq {' '.join(arguments)} (killed at {step})")
        has_succeeded = False
        if step is None:
            result = CliRunner().invoke(tsvq, arguments, catch_exceptions=False)
            self.history.append(result.output)
            assert result.exit_code in (0, 1) and "Error: " not in result.output, self.story()
            has_succeeded = result.exit_code == 0
        else:
            run_until(step, arguments)
        left = available()
        for name in self.versions:
            assert self.error_of(name, left) <= self.allowed_errors.get(name, 0), (
                f"{name}\n{self.story()}"
            )
        self.successes += has_succeeded
        return has_succeeded


@pytest.mark.parametrize("seed", range(int(os.environ.get("TSVQ_TEST_SEEDS", "12"))))
def test_every_image_can_still_be_had(seed, here, monkeypatch):
    write_model("own.model")
    monkeypatch.setenv("TSVQ_MODEL_PATH", str(here))
    site = Site(seed)
    for _ in range(6):
        site.arrive()
    weights = {
        site.arrive: 6,
        site.zip_a_folder: 1,
        site.encode: 12,
        site.decode: 6,
        site.repack: 1,
        site.erase_an_image: 1,
        site.erase_a_patient: 1,
    }
    for action in site.random.choices(list(weights), list(weights.values()), k=STEPS):
        action()
    assert site.successes
