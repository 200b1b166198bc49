"""An output that exists: the only copy of an image is never dropped."""

import shutil
from pathlib import Path

import pytest

import tsvq_codec
from tests.batch.studies import archived, files_in, image, study
from tests.command import contents, refused, run, run_json, spawn
from tests.dicom_files import ct_pixels, write_dicom, write_series
from tsvq_codec.batch import decode, encode

pytestmark = pytest.mark.usefixtures("here")
LOSSY = ("--max-error", 20)


def refused_unharmed(*arguments):
    before = contents(".")
    line = refused(*arguments)
    assert contents(".") == before and " -f" not in line
    return line


@pytest.mark.parametrize(
    "options",
    ["", "--rm", "-f", "-f --rm", "-f --rm -o s.tsvq", "-o s.tsvq", "--skip-existing --rm"],
)
def test_a_late_file_does_not_replace_its_study(options):
    study("s", [0, 1])
    run("encode", "s", "--rm")
    image("s/late", 2)
    assert "--update adds to it" in refused_unharmed("encode", "s", *options.split())


def test_a_second_run_in_the_emptied_folder_keeps_the_archive(monkeypatch):
    study("s", [0, 1])
    originals = files_in("s")
    monkeypatch.chdir("s")
    run("encode", ".", "--rm", "-f")
    assert "IM0 and 1 more" in refused("encode", ".", "--rm", "-f")
    assert archived("../s.tsvq") == originals


@pytest.mark.parametrize("name", ["DICOM", "DICOM/IM0"])
@pytest.mark.parametrize("options", ["-f", "-f --rm", "--rm", "--skip-existing", "--update -f"])
def test_another_patient_of_the_same_name_replaces_nothing(name, options):
    study("a/DICOM", [0]), study("b/DICOM", [1])
    run("encode", f"a/{name}", "--output-dir", "out", "--rm")
    refused_unharmed("encode", f"b/{name}", "--output-dir", "out", *options.split())


def test_force_replaces_lossy_copies_earlier_versions_and_renamed_files():
    first, second = study("s", [0, 1], side=32)
    assert run_json("encode", "s", *LOSSY)[0]["max_error"]
    run("encode", "s", "-f")
    assert archived("s.tsvq") == files_in("s")
    image("s/third", 2, SOPInstanceUID="1.2.3")
    run("encode", "s", "-f")
    image("s/third", 2, SOPInstanceUID="1.2.3", PatientName="Corrected")
    first.rename("s/renamed")
    originals = files_in("s")
    run("encode", "s", "-f", "--rm")
    assert archived("s.tsvq") == originals and not second.exists()


def test_a_file_that_is_cut_short_does_not_stand_for_the_whole_one():
    [file] = study("s", [0])
    run("encode", "s")
    file.write_bytes(file.read_bytes()[:-10])
    refused_unharmed("encode", "s", "-f")
    refused_unharmed("encode", "s", "-f", "--update")


def test_force_with_a_named_output_still_overwrites():
    study("a", [0]), study("b", [1])
    run("encode", "a", "-o", "out.tsvq")
    run("encode", "b", "-o", "out.tsvq", "-f")
    assert archived("out.tsvq") == files_in("b")


def test_force_keeps_an_archive_whose_contents_are_unknown():
    study("s", [0, 1])
    run("encode", "s")
    Path("s.tsvq").write_bytes(Path("s.tsvq").read_bytes()[:300])
    assert "another name" in refused_unharmed("encode", "s", "-f")


def test_force_with_rm_does_not_overwrite_another_image():
    study("s", [0, 1])
    refused_unharmed("encode", "s/IM0", "-o", "s/IM1", "-f", "--rm")


@pytest.mark.parametrize("options", ["", "-f", "--skip-existing", "--update"])
def test_a_rerun_finishes_an_interrupted_removal(options):
    first, _ = study("s", [0, 1])
    Path("s/notes.txt").write_text("Kept as bytes.")
    run("encode", "s")
    written = Path("s.tsvq").read_bytes()
    first.unlink()
    run("encode", "s", "--rm", *options.split())
    assert contents(".") == {"s.tsvq": written}


def test_a_rerun_removes_only_what_the_archive_holds():
    study("s", [0, 1])
    run("encode", "s")
    image("s/late", 2)
    assert "does not hold late" in refused("encode", "s", "--rm")
    assert files_in("s").keys() == {"late"}


@pytest.mark.parametrize("options", ["--rm", "--skip-existing", "--update --rm"])
def test_a_damaged_archive_does_not_count_as_done(options):
    study("s", [0, 1], side=48)
    run("encode", "s")
    data = bytearray(Path("s.tsvq").read_bytes())
    data[len(data) * 2 // 3] ^= 1
    Path("s.tsvq").write_bytes(data)
    assert "damaged" in refused_unharmed("encode", "s", *options.split())


@pytest.mark.parametrize(
    "change",
    [
        lambda: image("s/late", 2),
        lambda: image("s/IM0", 2),
        lambda: Path("s.tsvq").write_bytes(b""),
        lambda: run("encode", "s", "-f", *LOSSY),
        lambda: run("encode", "s/IM0", "-fo", "s.tsvq"),
        lambda: Path("s.tsvq").write_bytes(tsvq_codec.encode([[1, 2], [3, 4]])),
    ],
    ids=["gained", "changed", "empty", "lossy", "one file", "array"],
)
def test_only_work_that_is_done_is_skipped(change):
    study("s", [0, 1], side=32)
    run("encode", "s")
    assert run_json("encode", "s", "--skip-existing")[0]["mode"] == "skipped"
    change()
    refused_unharmed("encode", "s", "--skip-existing")


def test_a_lossy_archive_is_done_only_for_a_target_that_it_meets():
    study("s", [0, 1], side=32)
    run("encode", "s", *LOSSY)
    assert run_json("encode", "s", *LOSSY, "--skip-existing")[0]["mode"] == "skipped"
    refused_unharmed("encode", "s", "--rm")
    for finer in (("--max-error", 1), ("--psnr", 70)):
        assert "more loss" in refused_unharmed("encode", "s", *finer, "--rm", "--discard-originals")
    run("encode", "s", *LOSSY, "--rm", "--discard-originals")
    assert contents(".").keys() == {"s.tsvq"}


def test_a_python_caller_is_told_of_keywords_and_not_of_flags():
    study("s", [0])
    tsvq_codec.encode_file("s")
    shutil.rmtree("s")
    image("s/late", 1)
    with pytest.raises(tsvq_codec.TsvqError, match="update=True adds to it"):
        tsvq_codec.encode_file("s", force=True)
    with pytest.raises(tsvq_codec.TsvqError, match=r"remove=True .* discard_originals=True"):
        tsvq_codec.encode_files("s", ratio=5, remove=True)
    assert tsvq_codec.encode_file("s", update=True).files == {"lossless": 2}


@pytest.mark.parametrize("options", ["-f", "-f --rm", "--update -f --rm"])
@pytest.mark.parametrize("poorer", ["no pixels", "lossy"])
def test_a_poorer_version_of_an_instance_does_not_replace_it(poorer, options):
    data = write_dicom("s/a", ct_pixels(side=64)).read_bytes()
    run("encode", "s/a", "-o", "lossy.tsvq", "--keep-uids", *LOSSY)
    run("encode", "s", "--rm")
    Path("s").mkdir()
    if poorer == "lossy":
        run("decode", "lossy.tsvq", "-o", "s/a")
    else:
        Path("s/a").write_bytes(data[: data.index(b"\xe0\x7f\x10\0")])
    assert "is not replaced" in refused_unharmed("encode", "s", *options.split())


@pytest.mark.parametrize("source", ["s", "s/a"])
@pytest.mark.parametrize("start", [b"\x88", bytes(512)], ids=["one bit", "a sector"])
def test_an_archive_whose_first_bytes_are_lost_is_not_replaced(source, start):
    original = write_dicom("s/a").read_bytes()
    run("encode", source)
    with Path(f"{source}.tsvq").open("r+b") as file:
        file.write(start)
    write_dicom("s/a", ct_pixels(seed=1))
    for option in ("-f", "--update"):
        assert "what it holds is not known" in refused_unharmed("encode", source, option)
    if len(start) == 1:
        run("decode", f"{source}.tsvq", "-o", "out", status=1)
        assert Path("out" + "/a" * (source == "s")).read_bytes() == original


@pytest.mark.parametrize(
    ("coarse", "fine"), [("--ratio 20", "--ratio 8"), ("--rate 1", "--rate 2")]
)
def test_a_coarser_archive_does_not_pass_for_a_finer_one(coarse, fine):
    write_series("s", 4, side=96)
    run("encode", "s", *coarse.split())
    for options in ("--skip-existing", "--rm --discard-originals"):
        assert "more loss" in refused_unharmed("encode", "s", *fine.split(), *options.split())
    run("encode", "s", *coarse.split(), *options.split())
    assert not Path("s").exists()


@pytest.mark.parametrize("first", ["encode", "decode"])
def test_two_runs_do_not_each_remove_the_copy_that_the_other_relies_on(first, monkeypatch):
    study("s", [0, 1])
    originals = files_in("s")
    run("encode", "s")
    commands = {"encode": ("encode", "s", "--rm"), "decode": ("decode", "s.tsvq", "-f", "--rm")}
    module, step = (encode, "remove_originals") if first == "encode" else (decode, "remove_archive")
    remove = getattr(module, step)

    def after_the_other(*arguments):
        spawn(
            *(
                ("decode", "s.tsvq", "--skip-existing", "--rm")
                if first == "encode"
                else commands["encode"]
            )
        )
        return remove(*arguments)

    monkeypatch.setattr(module, step, after_the_other)
    run(*commands[first], status=first == "encode")
    assert originals == (files_in("s") if first == "encode" else archived("s.tsvq"))
