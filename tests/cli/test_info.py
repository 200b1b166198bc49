"""`tsvq info`."""

from pathlib import Path

import pytest

import tsvq_codec
from tests.command import run, run_json
from tests.dicom_files import ct_pixels, write_series

pytestmark = pytest.mark.usefixtures("here")


def test_a_folder_that_lost_nothing_is_lossless():
    write_series("in", 2)
    Path("in/notes").write_text("stored")
    run("encode", "in")
    assert "mixed" not in run("info", "in.tsvq").stdout
    assert run_json("info", "in.tsvq")[0]["mode"] == "lossless"


def test_the_share_of_tree_paths_is_shown_where_the_model_is_found():
    model = tsvq_codec.train([ct_pixels(4, 64)], rate=2.0)
    Path("models").mkdir()
    Path("models/a.model").write_bytes(model.data)
    write_series("in", 3, side=128)
    run("encode", "in", "-m", "models/a.model", "--rate", 2)
    assert 0.9 < run_json("info", "-v", "in.tsvq")[0]["tree_path_share"] < 1
    Path("a.tsvq").write_bytes(tsvq_codec.encode(ct_pixels(side=128), model=model))
    assert "tree paths" not in run("info", "-v", "a.tsvq").stdout
    assert "% of the coded bits" in run("info", "-v", "a.tsvq", "-m", "models/a.model").stdout
