import json
import subprocess
import sys

import pytest

import tsvq_codec
from tests.command import ROOT, environment
from tests.golden.digests import FOLDER, digest, digests
from tests.reference import container
from tsvq_codec import cpu_kernel, errors
from tsvq_codec.messages import for_command

VALID, INVALID = (
    json.loads((FOLDER / f"{kind}.json").read_text()) for kind in ("valid", "invalid")
)
MODELS = FOLDER / "models"


def test_every_file_decodes_as_it_always_has(monkeypatch):
    monkeypatch.setenv("TSVQ_MODEL_PATH", str(MODELS))
    assert digests() == VALID


@pytest.mark.skipif(cpu_kernel.best_variant() == "base", reason="this CPU has no other build")
def test_the_build_without_wide_instructions_agrees():
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.golden.digests"],
        env=environment(TSVQ_KERNELS="base", TSVQ_MODEL_PATH=str(MODELS)),
        cwd=ROOT,
    )
    assert json.loads(printed) == VALID


@pytest.mark.parametrize("name", VALID)
def test_the_reference_decoder_agrees(name):
    models = {model.id: model.data for model in map(tsvq_codec.Model.load, MODELS.iterdir())}
    assert digest(container.decode((FOLDER / "valid" / name).read_bytes(), models)) == VALID[name]


@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_file_is_refused(name):
    kind, message = INVALID[name]
    with pytest.raises(getattr(errors, kind)) as caught:
        tsvq_codec.decode((FOLDER / "invalid" / name).read_bytes())
    assert for_command(errors.describe_error(caught.value)) == message
