import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

import tsvq_codec
from tests.command import ROOT, environment
from tests.golden.digests import FOLDER, decoded, digest, digests, refusal
from tests.reference import container
from tsvq_codec import cpu_kernel

VALID, INVALID = (
    json.loads((FOLDER / f"{kind}.json").read_text()) for kind in ("valid", "invalid")
)
VARIANTS = ["base", "avx2", "avx512"]
MODELS = FOLDER / "models"


def test_every_file_decodes_as_it_always_has(monkeypatch):
    monkeypatch.setenv("TSVQ_MODEL_PATH", str(MODELS))
    assert digests() == VALID


@pytest.mark.parametrize("variant", VARIANTS[:-1])
def test_the_builds_with_narrower_instructions_agree(variant):
    if VARIANTS.index(variant) >= VARIANTS.index(cpu_kernel.best_variant()):
        pytest.skip("this CPU has no wider build")
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.golden.digests"],
        env=environment(TSVQ_KERNELS=variant, TSVQ_MODEL_PATH=str(MODELS)),
        cwd=ROOT,
    )
    assert json.loads(printed) == VALID


@pytest.mark.parametrize("name", VALID)
@pytest.mark.unchecked
def test_the_reference_decoder_agrees(name):
    models = {model.id: model.data for model in map(tsvq_codec.Model.load, MODELS.iterdir())}
    assert digest(container.decode((FOLDER / "valid" / name).read_bytes(), models)) == VALID[name]


@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_file_is_refused(name):
    assert refusal(FOLDER / "invalid" / name) == INVALID[name]


@pytest.mark.parametrize("name", [name for name in VALID if "folder" in name])
def test_a_folder_is_listed_read_and_carried_into_the_present_version(name, here):
    files, copy = decoded(FOLDER / "valid" / name), shutil.copy(FOLDER / "valid" / name, "in.tsvq")
    listed = {os.fsencode(file.name): file.sha256 for file in tsvq_codec.list_files(copy)}
    assert listed == {key: hashlib.sha256(data).hexdigest() for key, data in files.items()}
    with tsvq_codec.open(copy) as archive:
        assert {os.fsencode(each): archive.read(each) for each in archive.names} == files
    if len(files) > 1:
        tsvq_codec.remove_files(copy, only=os.fsdecode(min(files)))
        del files[min(files)]
        assert decoded(copy) == files and tsvq_codec.describe_file(copy)["version"] == 3
