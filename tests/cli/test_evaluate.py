import base64
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageDraw

import tsvq_codec
from tests.command import SAMPLES, refused, run, run_json
from tests.dicom_files import ct_pixels, write_dicom, write_series, write_structure_set
from tsvq_codec.evaluation.modes import choose_samples
from tsvq_codec.evaluation.trials import PEERS, Bench
from tsvq_codec.formats.reading import find_series, open_image
from tsvq_codec.formats.series import Run, load_group
from tsvq_codec.models.builtin import default_model

SLICE = SAMPLES / "ct/004.dcm"
QUICK = ("--ratio", 12, "--no-trust")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "ct.model"
    run("train", SLICE, "-o", path, "--vectors", "pixels", "--max-leaves", 64)
    return path


@pytest.fixture(scope="module")
def class_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "ct.model"
    run("train", SLICE, "-o", path, "--classes", 5)
    return path


def pictures(page):
    found = re.findall(r'src="data:image/png;base64,([^"]*)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in found]


def test_the_figures_are_those_of_coding_everything():
    [found] = run_json("evaluate", SAMPLES / "png", *QUICK)
    arrays = [load_group([Run(open_image(path), 0, 1)]) for path in (SAMPLES / "png").iterdir()]
    lossless, fast, best, bounded, lossy = found["results"]
    assert found["pixel_bytes"] == sum(array.nbytes for array in arrays)
    for effort, row in (("fast", fast), ("default", lossless), ("best", best)):
        size = sum(len(tsvq_codec.encode(a[0, 0], effort=effort)) for a in arrays)
        assert row["projected_bytes"] == pytest.approx(size, rel=0.002)
    assert (lossless["psnr"], lossless["max_error"], bounded["max_error"]) == (None, 0, 2)
    assert 12 <= lossy["ratio"] <= 12 / 0.97 and found["trust"] is None


def encoded_bytes(path, tmp_path):
    run("encode", path, "-o", tmp_path / "a.tsvq", "-f")
    return (tmp_path / "a.tsvq").stat().st_size


def test_the_first_lines_are_what_encode_really_saves(tmp_path):
    folder = shutil.copytree(SAMPLES / "ct", tmp_path / "study")
    shutil.copy(SLICE, folder / "copy.dcm")
    shutil.copy(SAMPLES / "png/mr-8bit.png", folder)
    (folder / "notes.txt").write_text("no findings\n" * 999)
    compressed = pydicom.dcmread(SLICE)
    compressed.Modality = "MR"
    compressed.compress(pydicom.uid.RLELossless)
    compressed.save_as(folder / "rle.dcm")
    disk = run_json("evaluate", folder, *QUICK)[0]["disk"]
    now = sum(path.stat().st_size for path in folder.iterdir())
    assert (disk["files"], disk["bytes_now"], disk["bytes_measured"]) == (12, now, now)
    assert disk["bytes_after"] == pytest.approx(encoded_bytes(folder, tmp_path), abs=8)
    kinds = {(row["modality"], row["encoding"]): row for row in disk["kinds"]}
    assert kinds.keys() == {
        ("CT", "Explicit VR Little Endian"),
        ("MR", "RLE Lossless"),
        ("", "PNG"),
        ("", "Other files"),
    }
    alone = encoded_bytes(folder / "rle.dcm", tmp_path)
    assert kinds["MR", "RLE Lossless"]["bytes_after"] == pytest.approx(alone, rel=0.03)
    lines = run("evaluate", folder, *QUICK).stdout.splitlines()
    assert lines[0].startswith("On disk now") and f"{disk['percent_saved']:.1f}%" in lines[0]
    assert lines[3].split()[:6] == ["CT", "Explicit", "VR", "Little", "Endian", "9"]


def test_a_zip_file_is_judged_by_its_own_size_and_its_contents(tmp_path):
    bundle = Path(shutil.make_archive(tmp_path / "study", "zip", SAMPLES / "ct"))
    [found] = run_json("evaluate", bundle, *QUICK)
    assert (found["files"], found["disk"]["bytes_now"]) == (8, bundle.stat().st_size)
    assert found["disk"]["bytes_after"] == pytest.approx(encoded_bytes(bundle, tmp_path), abs=8)


def test_a_large_collection_is_estimated_from_a_sample(tmp_path, monkeypatch):
    for seed in range(6):
        write_series(tmp_path / "all" / str(seed), slices=32, seed=seed, SeriesNumber=seed)
    shutil.copytree(tmp_path / "all/0", tmp_path / "all/copies")
    monkeypatch.setattr("tsvq_codec.evaluation.savings._PACKED_BYTES_A_SAMPLE", 300_000)
    disk = tsvq_codec.evaluate(tmp_path / "all", samples=1, ratios=[8]).fields["disk"]
    assert disk["bytes_measured"] < disk["bytes_now"] / 3
    assert disk["bytes_after"] == pytest.approx(encoded_bytes(tmp_path / "all", tmp_path), rel=0.03)


def test_files_that_a_lossy_target_leaves_exact_are_counted_by_the_encoders_rules(tmp_path):
    plain, referenced = write_dicom(tmp_path / "a"), write_dicom(tmp_path / "b", ct_pixels(seed=1))
    write_dicom(tmp_path / "c", LossyImageCompression="01")
    write_structure_set(tmp_path / "d", referenced)
    [found] = run_json("evaluate", tmp_path, *QUICK)
    assert (found["files"], found["kept_exact"], found["skipped"]) == (3, 2, 1)
    assert run_json("evaluate", plain, *QUICK)[0]["kept_exact"] == 0


def test_a_folder_without_images_still_has_its_saving(tmp_path):
    (tmp_path / "notes.txt").write_text("no findings\n" * 999)
    text = run("evaluate", tmp_path, "--report", tmp_path / "r.html").stdout
    assert "Saved: 9" in text and "no images whose pixels can be measured" in text


def test_nifti_and_npy_files_are_evaluated_and_compared(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    folder, volume = tmp_path / "in", ct_pixels(frames=5)
    folder.mkdir()
    np.save(folder / "a.npy", volume.astype(np.float32))
    nibabel.save(nibabel.Nifti1Image(volume.T, np.eye(4)), folder / "b.nii.gz")
    [found] = run_json("evaluate", folder, *QUICK)
    assert {row["encoding"] for row in found["disk"]["kinds"]} == {"NumPy", "NIfTI"}
    assert [sample["shape"] for sample in found["samples"]] == [[5, 1, 48, 48]] * 2
    run("encode", folder, "--max-error", 3, "-o", tmp_path / "a.tsvq")
    [found] = run_json("compare", folder, tmp_path / "a.tsvq")
    assert (found["slices"], found["max_error"]) == (10, 3)


def test_the_sample_follows_the_bytes():
    series, _ = find_series([SAMPLES])
    weights = [
        sum(each.weight for each in choose_samples(series, 2, seed) if each.kind == "CT")
        for seed in range(100)
    ]
    sizes = {one: np.prod(one.shape) * one.images[0].dtype.itemsize for one in series}
    assert np.mean(weights) == pytest.approx(max(sizes.values()) / sum(sizes.values()), abs=0.05)


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("colour", [False, True])
def test_a_peer_is_exact_when_lossless_and_is_matched_at_its_own_settings(name, colour):
    peer, image = PEERS[name], open_image(SAMPLES / "png/mr-8bit.png" if colour else SLICE)
    pixels = load_group([Run(image, 0, 1)])[..., 20:148, :128]
    pixels = np.concatenate([pixels, pixels // 2, pixels[..., ::-1]], 1) if colour else pixels
    bench = Bench(np.ascontiguousarray(pixels), image.padding)
    lossless = bench.peer(peer.lossless)
    own = bench.peer(peer.lossy(*((3.5, 255, 255) if colour else (23, 4000, 65535))))
    matched, exact = bench.peer_at(peer, lossless, [own.quality, lossless.quality])
    assert lossless.quality.max_error == 0 and exact.coded_bytes == lossless.coded_bytes
    assert matched.coded_bytes == pytest.approx(own.coded_bytes, rel=0.06)
    assert own.coded_bytes < 0.7 * lossless.coded_bytes


def test_against_adds_every_peer_to_the_table():
    lines = run("evaluate", SAMPLES / "png/mr-16bit.png", *QUICK, "--against").stdout
    for name, rows in (("JPEG 2000", 2), ("HTJ2K", 2), ("JPEG-LS", 3), ("JPEG XL", 2)):
        assert len(re.findall(rf"{name} .*[+-]\d+%", lines)) == rows


def test_drift_tells_the_training_image_from_another_kind(model, tmp_path):
    def check(path, model=model):
        return run_json("evaluate", path, "-m", model, "--ratio", 20)[0]["trust"][0]

    own, other = check(SLICE), check(SAMPLES / "png/xray-16bit.png")
    assert own["drift"]["distance"] < 0.05 * own["drift"]["training_error"]
    assert other["drift"]["distance"] > 0.5 * own["drift"]["training_error"]
    assert own["leaves"] == 64 and own["search_loss"]["loss_db"] > 0
    run("prune", model, "--rate", 0.5, "-o", tmp_path / "m")
    assert check(SLICE, tmp_path / "m")["drift"] is None


def test_only_a_given_model_is_checked_and_the_last_line_is_a_verdict(class_model):
    assert "Verdict" not in run("evaluate", SLICE, "--ratio", 10).stdout
    text = run("evaluate", SAMPLES / "ct", "--ratio", 10, "-m", class_model).stdout
    assert [text.count(f"  {name} ") for name in ("Learning", "Stability", "Drift")] == [3] * 3
    assert text.splitlines()[-1].startswith("Verdict: ")


def test_the_verdict_names_drift(model):
    text = run("evaluate", SAMPLES / "png/xray-16bit.png", "--ratio", 20, "-m", model).stdout
    assert "train again" in text.splitlines()[-1]


def test_a_report_holds_plots_and_crops_and_no_identifier(model, tmp_path):
    dataset, folder = pydicom.dcmread(SLICE), tmp_path / "DOE_JANE"
    dataset.update({"PatientName": "Doe^Jane", "PatientID": "MRN4711", "InstitutionName": "Mercy"})
    folder.mkdir()
    dataset.save_as(folder / "<img src=x>&.dcm")
    run("evaluate", folder, "-m", model, "--ratio", 20, "--report", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    text = re.sub(r'src="data:[^"]*"', "", page)
    for secret in (
        "doe",
        "jane",
        "mrn4711",
        "mercy",
        ".dcm",
        dataset.SOPInstanceUID,
        "src=",
        "href",
    ):
        assert secret not in text.lower()
    assert [picture.width for picture in pictures(page)] == [720, 720, 128, 128]
    run("evaluate", folder, *QUICK, "--report", tmp_path / "b.html", "--names")
    assert "DOE_JANE/&lt;img src=x&gt;&amp;.dcm" in (tmp_path / "b.html").read_text()


@pytest.mark.parametrize(
    "elements",
    [
        {"BurnedInAnnotation": "YES"},
        {"Modality": "US"},
        {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7"},
        None,
    ],
)
def test_no_crop_is_taken_where_there_may_be_writing(elements, tmp_path):
    if elements:
        dataset = pydicom.dcmread(SLICE)
        dataset.update(elements)
        dataset.save_as(tmp_path / "a")
    else:
        screen = Image.new("L", (256, 256))
        ImageDraw.Draw(screen).text((70, 70), "DOE JANE 1970-01-01\n" * 8, 255)
        screen.save(tmp_path / "a", "PNG")
    assert tsvq_codec.evaluate(tmp_path, ratios=[10], trust=False).crops == [{}]


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (2, 40), (40, 40, 3)])
def test_tiny_and_flat_images(shape, model, tmp_path):
    Image.fromarray(np.full(shape, 9, np.uint8)).save(tmp_path / "a.png")
    result = run("evaluate", tmp_path, "--against", "--report", tmp_path / "r.html")
    assert "JPEG-LS" in result.stdout and "exact" in result.stdout
    assert "too few vectors" in run("evaluate", tmp_path / "a.png", "-m", model).stdout
    assert "identical" in run("compare", tmp_path, tmp_path, "--picture", tmp_path / "p").stdout


def test_bad_input(tmp_path):
    assert "no images" in refused("evaluate", tmp_path)
    assert "ratio" in refused("evaluate", SLICE, "--ratio", 0, status=2)
    assert "samples" in refused("evaluate", SLICE, "--samples", 0, status=2)
    assert "no such folder" in refused("evaluate", SLICE, "--report", tmp_path / "gone/a.html")


def test_info_draws_a_model(model, class_model, tmp_path):
    for path, trees in ((model, 1), (class_model, 4)):
        run("info", path, "--picture", tmp_path / "a.png", "-f")
        picture = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
        curve = (picture == (0x00, 0x72, 0xB2)).all(axis=2)[40:].reshape(trees, -1)
        assert (curve.sum(axis=1) > 50).all()
    (tmp_path / "other").write_bytes(default_model("transform").data)
    line = refused("info", tmp_path / "other", "--picture", tmp_path / "b.png", status=2)
    assert "has trees to draw" in line
    assert "not a tsvq model" in refused("info", SLICE, "--picture", tmp_path / "b.png")
    assert "one model" in refused("info", model, model, "--picture", tmp_path / "b.png", status=2)


@pytest.mark.parametrize("channels", [2, 4])
def test_arrays_with_alpha_are_evaluated_and_drawn(channels, tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.random.default_rng(0).integers(256, size=(32, 32, channels), dtype="u1"))
    assert tsvq_codec.evaluate(path, ratios=[10]).crops[0]["original"].startswith(b"\x89PNG")
    assert tsvq_codec.compare(path, path, picture=True).picture.startswith(b"\x89PNG")


def test_the_saving_on_lossy_jpeg_is_counted(tmp_path):
    Image.open(SAMPLES / "png/xray-8bit.png").save(tmp_path / "a.jpg", quality=90)
    [found], [encoded] = (run_json(name, tmp_path / "a.jpg") for name in ("evaluate", "encode"))
    assert found["disk"]["bytes_after"] == (tmp_path / "a.jpg.tsvq").stat().st_size
    assert found["disk"]["percent_saved"] > 12 and encoded["mode"] == "lossless"
