"""The reference decoder's command line. `make test-dist` runs it in an empty environment too."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tsvq_codec
from tests.command import contents, environment
from tests.dicom_files import write_series
from tests.golden.digests import FOLDER, decoded
from tests.reference.__main__ import restore, write_folder

pytestmark = pytest.mark.usefixtures("here")


def run(*arguments, python=()):
    command = [sys.executable, *python, "-m", "tests.reference", *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


def refused(*arguments):
    before, result = contents("."), run(*arguments)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and contents(".") == before
    return line


def test_a_folder_comes_back_whole_and_private():
    write_series("in/ct", 2, side=12)
    Path("in/empty").mkdir()
    Path("in/notes.txt").write_text("notes")
    tsvq_codec.encode_file("in", "in.tsvq")
    assert run("in.tsvq", "out").returncode == 0
    assert contents("out") == contents("in")
    assert Path("out").stat().st_mode & 0o077 == 0


def test_a_file_and_an_array_come_back():
    archive, array = FOLDER / "valid/v2-dicom.tsvq", FOLDER / "valid/v2-array.tsvq"
    restore(archive, Path("file"), [])
    restore(array, Path("array.npy"), [])
    assert Path("file").read_bytes() == decoded(archive)
    assert np.array_equal(np.load("array.npy"), decoded(array))


def test_a_trained_model_must_be_given():
    archive, model = FOLDER / "valid/pixels-raw.tsvq", FOLDER / "models/pixels.model"
    assert "needs a model" in refused(archive, "out.npy")
    assert run(archive, "out.npy", "--model", model).returncode == 0
    expected = tsvq_codec.decode(archive.read_bytes(), model=tsvq_codec.Model.load(model))
    assert np.array_equal(np.load("out.npy"), expected)


def test_nothing_is_replaced():
    Path("out").write_text("precious")
    assert "exists" in refused(FOLDER / "valid/v2-dicom.tsvq", "out")


@pytest.mark.parametrize("name", ["flipped-bit", "folder-truncated", "folder-name-outside"])
def test_a_damaged_archive_leaves_nothing(name):
    assert "damaged" in refused(FOLDER / f"invalid/{name}.tsvq", "out")


@pytest.mark.parametrize("name", [b"../outside", b"a/../../outside", b"%b/outside", b""])
def test_no_name_leads_out_of_the_folder(name, here):
    with pytest.raises(AssertionError, match="not safe"):
        write_folder(Path("out"), [b"a"], {name.replace(b"%b", bytes(here)): b"content"})
    assert not contents(".")


def test_a_folder_that_cannot_be_finished_is_removed():
    with pytest.raises(FileNotFoundError):
        write_folder(Path("out"), [], {b"first": b"content", b"no-folder/second": b"content"})
    assert not contents(".")


def test_it_does_not_run_without_its_assertions():
    result = run(FOLDER / "valid/v2-dicom.tsvq", "out", python=["-O"])
    assert result.returncode == 2 and not contents(".")
