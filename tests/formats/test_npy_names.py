import numpy as np
import pytest

import tsvq_codec


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_field_names_in_utf_8_are_read_as_numpy_reads_them(tmp_path):
    array = np.arange(8, dtype="u2").view([("größe", "u2"), ("深さ\\𝛼", "u2")])
    np.save(tmp_path / "a.npy", array)
    assert (tmp_path / "a.npy").read_bytes()[6] == 3
    tsvq_codec.encode_file(tmp_path / "a.npy", tmp_path / "a.npy.tsvq")
    with tsvq_codec.open(tmp_path / "a.npy.tsvq") as archive:
        pixels = archive.pixels("a.npy")
    assert (pixels.dtype, pixels.tobytes()) == (array.dtype, array.tobytes())
