"""`list`, `remove`, and the selectors of `decode`."""

import io
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tsvq_codec
from tests.archive.records import data_records, flip, put_together, renumbered, take_apart
from tests.command import contents, refused, run, run_json, spawn
from tests.dicom_files import ct_pixels, write_dicom, write_series
from tests.reference import container as reference
from tests.reference.group import decode_group
from tests.reference.rans import Fields
from tsvq_codec.cli import tsvq
from tsvq_codec.container.framing import SKIPPABLE

pytestmark = pytest.mark.usefixtures("here")


def write_study(folder, patient, number, slices=3, side=32):
    return write_series(
        folder,
        slices,
        side,
        seed=number,
        PatientID=patient,
        PatientName=f"Name^{patient}",
        AccessionNumber=f"ACC{number}",
        StudyInstanceUID=f"1.2.{number}",
        SeriesInstanceUID=f"1.2.{number}.1",
    )


@pytest.fixture
def store():
    write_study("store/ANNA/first", "ANNA", 1)
    write_study("store/ANNA/second", "ANNA", 2)
    write_study("store/BORIS", "BORIS", 3)
    Path("store/ANNA/empty").mkdir()
    Path("store/notes.txt").write_text("Kept.")
    run("encode", "store")


def listed(*arguments):
    return [file["name"] for file in run_json("list", *arguments)]


def all_that_it_holds(path):
    """Every unpacked field and every decoded slice, found without the package's own reader."""
    held, slices, dictionaries = b"", [], {}
    for kind, table, body in reference.records(Path(path).read_bytes()):
        fields = Fields(body)
        if kind == reference.DICTIONARY:
            dictionaries[table] = reference.unpack(body).rest()
            held += dictionaries[table]
        elif kind == reference.DATA:
            group, _spare = fields.counted(), fields.counted()
            slices += list(decode_group(group, {})[:, 0]) if group else []
            held += reference.unpack(fields.rest(), dictionaries).rest()
            names = Fields(table)
            [reference.read_row(names) for _ in range(names.unsigned())]
            held += reference.unpack(names.rest()).rest()
        else:
            packed = {reference.CONTENTS: table, reference.INDEX: body[:-8]}.get(kind)
            held += reference.unpack(packed or fields.counted()).rest()
    return held, slices


def test_a_line_a_study_and_a_line_a_file(store):
    result = run("list", "store.tsvq")
    size = f"{sum(len(data) for data in contents('store/BORIS').values()):,}"
    assert len(result.stdout.splitlines()) == 4 and "files of no study: 1" in result.stderr
    assert result.stdout.splitlines()[3].split() == [
        *("BORIS", "20000101", "ACC3", "CT", "1", "3", size, "1.2.3", "store.tsvq")
    ]
    assert len(run("list", "store.tsvq", "-v").stdout.splitlines()) == 10
    [file] = run_json("list", ".", "--only", "BORIS/IM30001")
    fields = "archive name bytes sha256 mode patient accession study series instance"
    fields += " date modality issuer"
    assert list(file) == fields.split() and file["series"] == "1.2.3.1"
    assert listed("store.tsvq", "--instance", file["instance"]) == ["BORIS/IM30001"]


@pytest.mark.parametrize(
    ("selectors", "count"),
    [
        ("--patient ANNA", 6),
        ("--patient ANNA --patient BORIS", 9),
        ("--patient ANNA --accession ACC2", 3),
        ("--study 1.2.1 --study 1.2.3 --only *0000", 2),
        ("--series 1.2.3.1", 3),
        ("--only ./ANNA/first/ --only *.txt", 4),
        ("--only AN*", 6),
    ],
)
def test_list_and_decode_select_alike(store, selectors, count):
    names = listed("store.tsvq", *selectors.split())
    run("decode", "store.tsvq", "-o", "out", *selectors.split())
    restored = {name: data for name, data in contents("out").items() if data}
    assert len(names) == count and restored == {n: Path("store", n).read_bytes() for n in names}


def test_selecting_nothing_is_an_error_only_if_it_holds_for_all_archives(store):
    run("encode", "store", "--each", "--output-dir", "each")
    assert len(run("list", "each").stdout.splitlines()) == 4
    assert len(run_json("decode", "each", "--patient", "BORIS", "--output-dir", "out")) == 3
    assert contents("out/each/store") == {
        k: v for k, v in contents("store").items() if "BORIS" in k
    }
    for command in ("list", "decode", "remove"):
        assert "no archived file matches" in refused(command, "each", "--patient", "ANN")
        assert "empty" in refused(command, "each", "--patient", "", status=2)
    refused("decode", "store.tsvq", "--patient", "ANNA", "--study", "1.2.3", "-o", "none")
    assert "selector" in refused("remove", "store.tsvq", "-f", status=2)


def test_a_name_that_exists_is_not_taken_for_a_pattern():
    write_dicom("in/a[1]")
    write_dicom("in/a1", ct_pixels(seed=1))
    run("encode", "in")
    assert listed("in.tsvq", "--only", "a[1]") == ["a[1]"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_header_text_is_shown_in_its_character_set_and_stays_text():
    write_dicom("in/a", SpecificCharacterSet="ISO_IR 144", PatientID="Иван", StudyInstanceUID="1")
    write_dicom("in/b", PatientID="x\x1b[2J\ry", StudyInstanceUID="2")
    run("encode", "in")
    for arguments in (["list"], ["list", "-v"], ["remove", "-f", "--glob", "*"]):
        shown = run(*arguments, "in.tsvq").output
        assert "Иван" in shown and "\x1b" not in shown and "\r" not in shown


def test_list_needs_only_the_index_or_only_the_records(store):
    whole, records = run_json("list", "store.tsvq"), data_records(Path("store.tsvq").read_bytes())
    data = Path("store.tsvq").read_bytes()
    start, end = records[0].start, records[-1].end
    Path("store.tsvq").write_bytes(data[:start] + bytes(end - start) + data[end:])
    assert run_json("list", "store.tsvq") == whole
    Path("store.tsvq").write_bytes(data[:end])
    *files, error = run_json("list", "store.tsvq", status=1)
    assert files == whole and "truncated" in error["error"]


def test_a_folder_goes_to_standard_output_as_tar(store):
    Path("store/notes.txt").chmod(0o640)
    run("encode", "store", "-f")
    out, _ = spawn("decode", "store.tsvq", "-o", "-")
    with tarfile.open(fileobj=io.BytesIO(out)) as tar:
        members = {m.name: tar.extractfile(m).read() if m.isfile() else None for m in tar}
        assert members == contents("store") and tar.getmember("notes.txt").mode == 0o640
    assert spawn("decode", "store.tsvq", "--only", "notes.txt", "-o", "-")[0] == b"Kept."


@pytest.mark.parametrize("target", [(), ("--ratio", 4), ("--group", 1)], ids=str)
def test_erasing_a_patient_leaves_no_trace_and_changes_no_other(store, target):
    write_study("store/ANNA/long", "ANNA", 4, slices=5)
    run("encode", "store", "-f", *target)
    run("decode", "store.tsvq", "-o", "before")
    shown = run("remove", "store.tsvq", "--patient", "ANNA", "-f").stdout
    assert len(shown.splitlines()) == 11 and "ANNA/first/IM10000" in shown
    held, slices = all_that_it_holds("store.tsvq")
    assert b"BORIS" in held and b"ANNA" not in held and b"ACC1" not in held and len(slices) == 3
    run("decode", "store.tsvq", "-o", "after")
    assert contents("after") == {k: v for k, v in contents("before").items() if "ANNA" not in k}
    shutil.rmtree("store/ANNA")
    [fresh] = run_json("encode", "store", "-o", "fresh.tsvq", *target)
    assert Path("store.tsvq").stat().st_size < 1.01 * fresh["bytes_out"]


@pytest.mark.parametrize("target", [(), ("--ratio", 4), ("--max-error", 2)], ids=str)
def test_erasing_one_slice_takes_it_out_of_its_group_and_of_the_dictionary(target):
    write_study("in", "ANNA", 1, slices=8, side=56)
    run("encode", "in", "--group", 2, *target)
    with tsvq_codec.open("in.tsvq") as archive:
        before = {name: archive.read(name) for name in archive.names}
        pixels, uid = archive.pixels("IM10000"), archive.dataset("IM10000").SOPInstanceUID
    [source] = tsvq_codec.list_files(tsvq_codec.encode_file("in/IM10000").output)
    assert source.instance.encode() in all_that_it_holds("in.tsvq")[0]
    [erasure] = tsvq_codec.remove_files("in.tsvq", instance=uid)
    held, slices = all_that_it_holds("in.tsvq")
    assert [file.name for file in erasure.files] == ["IM10000"]
    assert uid.encode() not in held and source.instance.encode() not in held
    assert len(slices) == 7 and not any(np.array_equal(pixels, each) for each in slices)
    run("decode", "in.tsvq", "-o", "out")
    assert contents("out") == {name: data for name, data in before.items() if name != "IM10000"}
    assert (run_json("verify", "in.tsvq")[0]["psnr"] is None) == (not target)


def test_erasing_one_name_keeps_the_other_and_a_stored_neighbour_goes_alone():
    write_dicom("in/a")
    shutil.copy("in/a", "in/b")
    Path("in/DICOMDIR").write_text("kept " * 9)
    Path("in/letter").write_text("secret " * 9)
    run("encode", "in")
    shown = run("remove", "in.tsvq", "--only", "a", "--only", "letter", "-f").stderr
    assert "DICOMDIR: it stays" in shown and b"secret" not in all_that_it_holds("in.tsvq")[0]
    run("decode", "in.tsvq", "-o", "out")
    assert contents("out") == {name: contents("in")[name] for name in ("b", "DICOMDIR")}


@pytest.mark.parametrize(("answer", "erased"), [("y\n", True), ("n\n", False), ("", False)])
def test_remove_names_the_files_and_asks(store, answer, erased):
    result = CliRunner().invoke(tsvq, ["remove", "store.tsvq", "--patient", "BORIS"], answer)
    assert "BORIS/IM30002" in result.stderr and "Erase 3 files" in result.stderr
    assert result.exit_code == (not erased) and len(listed("store.tsvq")) == (7 if erased else 10)


def test_an_archive_that_holds_nothing_else_is_removed_even_behind_a_link(store):
    run("encode", "store/BORIS", "store/ANNA/first/IM10000", "--output-dir", "out")
    Path("link.tsvq").symlink_to("out/BORIS.tsvq")
    run("remove", "link.tsvq", "out/IM10000.tsvq", "--patient", "BORIS", "--patient", "ANNA", "-f")
    assert not contents("out")


def test_a_damaged_or_newer_archive_is_left_as_it_is(store):
    data = Path("store.tsvq").read_bytes()
    flip("store.tsvq", data_records(data)[0].end - 30)
    header, records = take_apart(data)
    later = {"record_type": 40, "body": b"?", "table": b"?", "flags": SKIPPABLE}
    Path("newer.tsvq").write_bytes(
        put_together(header, renumbered([*records[:-1], later, records[-1]]))
    )
    before = contents(".")
    assert "damaged" in refused("remove", "store.tsvq", "--patient", "BORIS", "-f")
    assert "newer tsvq" in refused("remove", "newer.tsvq", "--patient", "BORIS", "-f")
    assert contents(".") == before
    run("verify", "newer.tsvq")
    assert (
        "not removed" in run("decode", "newer.tsvq", "--rm").stderr and Path("newer.tsvq").exists()
    )


def test_a_query_that_found_nothing_does_not_widen_an_erasure(store):
    for selectors in ({"patient": "ANNA", "instance": []}, {"patient": 123}):
        with pytest.raises(tsvq_codec.errors.UsageError):
            tsvq_codec.remove_files("store.tsvq", **selectors)
    assert len(listed("store.tsvq")) == 10


def test_remove_names_a_mistyped_file_and_the_draft_of_a_killed_run(store):
    shutil.copy("store.tsvq", ".0123.tsvq-part")
    shown = run("remove", "store.tsvq", "--only", "BORIS", "--only", "typo", "-qf").stderr
    assert "typo: no such file" in shown and ".0123.tsvq-part: not removed" in shown
    closed = spawn(
        "remove", "store.tsvq", "--only", "ANNA", status=1, preexec_fn=lambda: os.close(0)
    )
    assert closed[1].endswith(b"nothing was erased\n")


def test_one_selected_file_becomes_the_picture_that_is_named(store):
    run("decode", "store.tsvq", "--only", "BORIS/IM30000", "-o", "one.png")
    assert Path("one.png").read_bytes().startswith(b"\x89PNG")
