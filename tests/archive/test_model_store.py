"""A lost model must not lose the archive."""

from pathlib import Path

import pytest

import tsvq_codec
from tests.archive.records import records_of
from tests.command import contents, refused, run, run_json, spawn
from tests.dicom_files import ct_pixels, write_dicom, write_model, write_series
from tsvq_codec.container.framing import RecordType
from tsvq_codec.errors import DamageError, ModelError


@pytest.fixture
def model(here):
    Path("models").mkdir()
    write_series("in", 2)
    return write_model("models/ct.model")


def encode(*arguments):
    return run_json("encode", *arguments, "-m", "models/ct.model", "--ratio", 5)


def test_single_files_share_one_copy_beside_them(model):
    reports = encode("in", "--each", "--output-dir", "out")
    Path("models/ct.model").unlink()
    assert [report["model"] for report in reports] == [model.id] * 2
    assert [path.read_bytes() for path in Path("out").rglob("*.model")] == [model.data]
    run("verify", "out")


def test_where_decode_looks(model, monkeypatch):
    encode("in/IM00000", "-o", "a.tsvq")
    Path(f"tsvq-{model.id}.model").unlink()
    other = write_model("models/other.model", "other")
    assert model.id in refused("decode", "a.tsvq") and not Path("a").exists()
    wrong = refused("decode", "a.tsvq", "-m", "models/other.model")
    assert "wrong model" in wrong and model.id in wrong and other.id in wrong
    assert run_json("info", "a.tsvq")[0]["model"] == model.id
    run("verify", "a.tsvq", "-m", "models/ct.model")
    monkeypatch.setenv("TSVQ_MODEL_PATH", "missing:models")
    run("verify", "a.tsvq")


def test_a_damaged_copy_is_named_and_replaced(model):
    encode("in/IM00000")
    Path(f"in/tsvq-{model.id}.model").write_bytes(model.data[:-1])
    assert "damaged" in refused("verify", "in/IM00000.tsvq")
    encode("in/IM00001")
    run("verify", "in")


def test_folders_streams_and_embed_model_hold_it_inside(model):
    encode("in")
    encode("in/IM00000", "--embed-model", "-o", "one.tsvq")
    piped, _ = spawn("encode", "in/IM00000", "-m", "models/ct.model", "--ratio", 5, "-o", "-")
    Path("models/ct.model").unlink()
    assert piped == Path("one.tsvq").read_bytes() and not list(Path().rglob("*.model"))
    run("verify", "in.tsvq", "one.tsvq")


def test_an_archive_of_several_groups_outlives_one_copy_of_its_model(model):
    encode("in", "--group", 1)
    data = bytearray(Path("in.tsvq").read_bytes())
    first, _ = (r for r in records_of(bytes(data)) if r.type == RecordType.MODEL)
    data[first.body_start + 100] ^= 1
    Path("in.tsvq").write_bytes(data)
    with pytest.raises(DamageError, match="2 of 2 files were restored"):
        tsvq_codec.decode_file("in.tsvq", "out")
    assert contents("out").keys() == contents("in").keys()


def test_nothing_is_removed_unless_the_copy_is_made(model):
    Path(f"in/tsvq-{model.id}.model").mkdir()
    options = ("-m", "models/ct.model", "--ratio", 5, "--rm", "--discard-originals")
    refused("encode", "in/IM00000", *options)
    assert Path("in/IM00000").exists() and not Path("in/IM00000.tsvq").exists()


def test_an_array_names_the_model_that_it_needs(model):
    data = tsvq_codec.encode(ct_pixels(), model="models/ct.model", ratio=5)
    assert tsvq_codec.decode(data, model=model).shape == (48, 48)
    with pytest.raises(ModelError, match=model.id):
        tsvq_codec.decode(data)


def test_a_model_is_described_and_verified_but_is_no_archive(model):
    assert model.id in run("info", "models/ct.model").stdout
    assert "OK" in run("verify", "models/ct.model").stderr
    assert "a model" in refused("decode", "models/ct.model", "-o", "a")
    assert "not a tsvq model" in refused("encode", "in", "-m", write_dicom("a"))
