import shutil

import numpy as np
import pydicom
import pytest
from skimage.metrics import peak_signal_noise_ratio

import tsvq_codec
from tests.command import SAMPLES, refused, run, run_json
from tsvq_codec.errors import InputError, UsageError

SLICE = SAMPLES / "ct/004.dcm"
QUICK = ("--vectors", "pixels", "--rate", "1.5")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "ct.model"
    run("train", SAMPLES / "ct/001.dcm", SAMPLES / "ct/008.dcm", "-o", path, "--rate", 1.5)
    return path


def test_train_encode_decode_and_the_psnr_of_scikit_image(model, tmp_path):
    [encoded] = run_json("encode", SLICE, "-m", model, "-o", tmp_path / "a.tsvq")
    [decoded] = run_json("decode", tmp_path / "a.tsvq", "-m", model, "-o", tmp_path / "a.dcm")
    before, after = (pydicom.dcmread(path).pixel_array for path in (SLICE, tmp_path / "a.dcm"))
    inside = before != -2000
    assert np.array_equal(after != -2000, inside)
    psnr = peak_signal_noise_ratio(before[inside], after[inside], data_range=np.ptp(before[inside]))
    assert encoded["psnr"] == decoded["psnr"] == pytest.approx(psnr, abs=0.01)
    assert psnr > 35 and encoded["bpp"] == pytest.approx(1.5, rel=0.04)
    assert encoded["model"] == tsvq_codec.Model.load(model).id


@pytest.mark.parametrize("paths", ["entropy", "raw"])
def test_targets_are_met(paths, model, tmp_path):
    def encode(*target):
        options = "-m", model, "--paths", paths, "-f", "-o", tmp_path / "a.tsvq"
        return run_json("encode", SLICE, *options, *target)[0]

    whole = encode()
    rate, psnr = 0.8 * whole["bpp"], whole["psnr"] - 1.5
    assert 0.97 * rate <= encode("--rate", rate)["bpp"] <= rate
    assert psnr <= encode("--psnr", psnr)["psnr"] <= psnr + 0.2


def test_the_start_of_a_file_of_raw_pixel_paths_gives_a_picture(tmp_path):
    source, model = SAMPLES / "png/xray-8bit.png", tmp_path / "m"
    run("train", source, "-o", model, "--vectors", "pixels", "--rate", 1.5)
    run("encode", source, "-m", model, "--paths", "raw", "-o", tmp_path / "a.tsvq")
    data, errors = (tmp_path / "a.tsvq").read_bytes(), []
    for share in (0.3, 0.6, 0.9):
        (tmp_path / "cut.tsvq").write_bytes(data[: int(share * len(data))])
        run("decode", tmp_path / "cut.tsvq", "--partial", "-f", "-o", tmp_path / "cut.png")
        errors.append(run_json("compare", source, tmp_path / "cut.png")[0]["rmse"])
    assert 40 > errors[0] > errors[1] > errors[2]


def test_training_ends_with_the_held_back_images(tmp_path):
    for number, path in enumerate(sorted(SAMPLES.glob("ct/*"))[:4]):
        dataset = pydicom.dcmread(path)
        dataset.update({"PatientID": f"MRN{number}", "SeriesInstanceUID": f"1.2.{number}"})
        dataset.save_as(tmp_path / path.name)
    held, sizes, verdict = run("train", tmp_path, "-o", tmp_path / "m").stderr.splitlines()[-3:]
    model = tsvq_codec.Model.load(tmp_path / "m")
    assert (model.kind, model.version) == ("residuals", 3) and b"MRN" not in model.data
    assert held.startswith("Held back: 1 image, of other patients") and "repays" in verdict
    assert f"{model.facts['held_back']['built_in_bytes']:,} with the built-in" in sizes


def test_other_files_are_skipped_and_counted(tmp_path):
    shutil.copy(SLICE, tmp_path)
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "empty").touch()
    [result] = run_json("train", tmp_path, "-o", tmp_path / "m", *QUICK, "--block", "1X3")
    assert result["notices"] == ["skipped 2 files without usable pixels"]
    facts = tsvq_codec.Model.load(tmp_path / "m").facts
    assert facts["block"] == [1, 3] and result["leaves"] == facts["leaves"] and result["bpp"] <= 1.5


def test_a_file_whose_pixels_cannot_be_decoded_is_skipped(tmp_path):
    data = bytearray((SAMPLES / "png/mr-8bit.png").read_bytes())
    data[3000:3100] = bytes(100)
    (tmp_path / "bad.png").write_bytes(data)
    assert "no images to train on" in refused("train", tmp_path, "-o", tmp_path / "m", *QUICK)
    shutil.copy(SLICE, tmp_path)
    message = run("train", tmp_path, "-o", tmp_path / "m", *QUICK).stderr
    assert "skipped 1 " in message and "leaves, depth" in message


def test_bad_input_leaves_no_model(model, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "text").write_text("hello")
    for name, cause in (("folder", "no images"), ("text", "neither DICOM"), ("gone", "No such")):
        assert cause in refused("train", tmp_path / name, "-o", tmp_path / "m", *QUICK)
    assert "already exists" in refused("train", SLICE, "-o", model, *QUICK)
    assert "no such folder" in refused("train", SLICE, "-o", tmp_path / "gone/m", *QUICK)
    assert "not a tsvq model" in refused("prune", SLICE, "--rate", 1, "-o", tmp_path / "m")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "text"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--vectors pixels --classes 2", "classes need residuals"),
        ("--classes 0", "from 1 to 127"),
        ("--max-leaves 2", "--max-leaves must be at least 3"),
        ("--rate nan", "above 0"),
        ("--vectors transform --distortion-power 1", "pixels or residuals"),
        ("--rate 1 --vectors pixels --distortion-power 0.5", "from 1 to"),
        ("--rate 1 --vectors pixels --block 9x1", "1x1 to 8x8"),
        ("--rate 1 --block big", "as in 2x2"),
        ("--rate 1 --max-leaves 0", "max-leaves"),
        ("--rate 1 --seed -1", "seed"),
    ],
)
def test_usage_errors(options, cause, tmp_path):
    assert cause in refused("train", SLICE, "-o", tmp_path / "m", *options.split(), status=2)


def test_prune(model, tmp_path):
    [lower] = run_json("prune", model, "--rate", 1, "-o", tmp_path / "low")
    assert 0.75 <= lower["bpp"] <= 1 and not lower["notices"]
    [same] = run_json("prune", model, "--rate", 4, "-o", tmp_path / "same")
    assert (tmp_path / "same").read_bytes() == model.read_bytes()
    assert same["leaves"] > lower["leaves"] and "unchanged" in same["notices"][0]
    (tmp_path / "other").write_bytes(tsvq_codec.Model.build("transform", {}, {}).data)
    line = refused("prune", tmp_path / "other", "--rate", 1, "-o", tmp_path / "m", status=2)
    assert "pixels or residuals" in line


def test_arrays_train_as_their_files_do():
    options = {"rate": np.float32(1), "vectors": "pixels", "block": [2, np.int64(2)]}
    pixels = pydicom.dcmread(SLICE).pixel_array
    from_array = tsvq_codec.train([pixels.astype(">i2")], padding=-2000, **options)
    assert from_array.data == tsvq_codec.train(SLICE, **options).data
    with pytest.raises(InputError, match="no images"):
        tsvq_codec.train([], **options)
    with pytest.raises(UsageError, match="pair"):
        tsvq_codec.train([pixels], rate=1, block=2)
