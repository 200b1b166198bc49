"""The commands with archives on a real S3 server."""

from pathlib import Path

import numpy as np
import pytest

import tsvq_codec
from tests.batch.studies import archived, files_in, image, study
from tests.command import contents, refused, run, run_json
from tests.dicom_files import write_model, write_series
from tests.servers import ACCESS_KEY, SECRET_KEY
from tsvq_codec.batch import encode as encoding
from tsvq_codec.storage.s3 import S3Url

pytestmark = pytest.mark.usefixtures("here", "s3")
TO_S3 = ("--output-dir", "s3://archive/2024")


def test_archives_go_to_a_prefix_and_come_back(s3):
    study("in/s", [0, 1]), image("in/one", 2)
    originals = files_in("in")
    run("encode", "in/s", "in/one", *TO_S3, "--rm")
    assert s3.find("archive") == ["archive/2024/one.tsvq", "archive/2024/s.tsvq"]
    assert contents(".") == {"in": None} and len(run_json("verify", "s3://archive")) == 2
    run("decode", "s3://archive/2024/", "--output-dir", "back")
    assert files_in("back/2024") == originals
    assert "no .tsvq files" in refused("verify", "s3://archive/202")


@pytest.mark.parametrize("options", ["", "--rm", "-f", "--skip-existing", "--update"])
def test_an_object_is_not_overwritten_by_accident(options):
    study("a/s", [0]), study("b/s", [1])
    run("encode", "a/s", *TO_S3)
    refused("encode", "b/s", *TO_S3, *options.split())
    assert archived("s3://archive/2024/s.tsvq") == files_in("a/s") and files_in("b/s")


def test_an_upload_is_read_back_before_its_sources_go(s3, monkeypatch):
    study("s", [0])

    def spoil(url, draft, replaces):
        s3.pipe_file(str(url), draft.read_bytes()[::-1])

    monkeypatch.setattr(S3Url, "upload", spoil)
    assert "nothing was removed" in refused("encode", "s", *TO_S3, "--rm")
    assert files_in("s")


def test_a_single_file_takes_its_model_along(s3):
    write_model("own.model")
    run("encode", image("a", 0, side=48), "-m", "own.model", "--ratio", 5, *TO_S3)
    Path("own.model").unlink()
    assert run_json("verify", "s3://archive")[0]["mode"] == "lossy" and len(s3.find("archive")) == 1


def test_one_slice_takes_a_few_reads_and_a_small_share(s3, relay):
    files = write_series("s", 100, side=96)
    run("encode", "s", "--group", 1, *TO_S3)
    relay.requests = relay.downloaded = 0
    with tsvq_codec.open("s3://archive/2024/s.tsvq") as archive:
        assert archive.read(files[40].name) == files[40].read_bytes()
        assert np.ndim(archive.pixels(files[40].name)) == 2
    assert relay.requests <= 8 and relay.downloaded < 0.05 * s3.size("archive/2024/s.tsvq")


def test_failures_are_one_line_without_credentials(s3, monkeypatch):
    study("s", [0])
    assert "No such bucket" in refused("encode", "s", "--output-dir", "s3://missing", "--rm")
    assert "on a disk" in refused("encode", "s3://archive/s", "--output-dir", "out")
    with_keys = f"s3://{ACCESS_KEY}:{SECRET_KEY}@archive/s.tsvq"
    shown = refused("encode", "s", "-o", with_keys) + refused("verify", with_keys)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET_KEY}-mistyped")
    s3.clear_instance_cache()
    shown += refused("encode", "s", *TO_S3, "--rm")
    assert "made-up" not in shown and files_in(".").keys() == {"s/IM0"}


def test_a_name_that_cannot_be_an_objects_is_refused_with_its_cause(s3):
    study("s", [0])
    run("encode", "s", "--output-dir", "s3://archive/k")
    for name, cause in [
        ("", "not a file"),
        ("/k", "not a file"),
        ("/a::b", "::"),
        ("/\udcff", "UTF-8"),
    ]:
        assert cause in refused("encode", "s", "-f", "-o", f"s3://archive{name}")


def test_an_update_starts_again_if_the_object_is_replaced_while_it_is_read(s3, monkeypatch):
    study("s", [0])
    run("encode", "s", "-o", "s3://archive/s.tsvq")
    image("other/s/IM1", 1)
    image("s/IM2", 2)
    pack = encoding.pack

    def overtaken(*arguments, **keywords):
        monkeypatch.setattr(encoding, "pack", pack)
        run("encode", "other/s", "--update", "-o", "s3://archive/s.tsvq")
        keywords["base"].reader._read(0, 1 << 20)
        return pack(*arguments, **keywords)

    Path("s/large").write_bytes(np.random.default_rng(0).bytes(50_000))
    Path("s/IM2").rename("IM2")
    run("encode", "s", "--update", "-o", "s3://archive/s.tsvq")
    Path("IM2").rename("s/IM2")
    monkeypatch.setattr(encoding, "pack", overtaken)
    run("encode", "s", "--update", "-o", "s3://archive/s.tsvq")
    assert len(list(tsvq_codec.list_files("s3://archive/s.tsvq"))) == 4
