"""Selectors, on identifiers alone and in archives of each version."""

from pathlib import Path

import pytest

import tsvq_codec
from tests.dicom_files import dataset, item, save, write_dicom
from tests.golden.digests import FOLDER
from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.selection import pick
from tsvq_codec.archive.write import packer, stored
from tsvq_codec.errors import UsageError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.selection import Selection


@pytest.mark.parametrize(
    ("date", "admitted"),
    [
        ("20240301", [1]),
        ("2024-03-01", [1]),
        (" 20240301 ", [1]),
        ("20240301-20240302", [1, 2]),
        ("2024-02-29-2024-03-01", [0, 1]),
        ("2024-03-01-20240302", [1, 2]),
        ("20240301-", [1, 2]),
        ("-2024-03-01", [0, 1]),
        (["20240229", "20240302"], [0, 2]),
    ],
    ids=str,
)
def test_dates(date, admitted):
    selection, days = Selection.given(date=date), ["20240229", "2024.03.01", "20240302", ""]
    assert [n for n, day in enumerate(days) if selection.admits(Identifiers(date=day))] == admitted


@pytest.mark.parametrize(
    "selectors",
    [
        *({"date": text} for text in ("-", "2024", "20230229", "1/3/2024", "20240302-20240301")),
        *({name: []} for name in ("patient", "only", "glob", "date")),
        {"patient": ""},
        {"issuer": " "},
        {"patient": 1001},
    ],
    ids=str,
)
def test_what_selects_nothing_sensible_is_an_error(selectors):
    with pytest.raises(UsageError):
        Selection.given(**selectors)


def test_all_selectors_must_match_with_any_of_their_values():
    assert not Selection.given(patient=None, only=None)
    selection = Selection.given(patient=["1", "2"], issuer="A", modality="ct")
    assert selection.admits(Identifiers(patient="2", issuer="A", modality="CT"))
    assert not selection.admits(Identifiers(patient="2", issuer="B", modality="CT"))
    assert not selection.admits(Identifiers(patient="2", issuer="A", modality="MR"))


@pytest.mark.parametrize(
    ("selectors", "names"),
    [
        ({"only": "ct/IM[1].dcm"}, ["ct/IM1.dcm"]),
        ({"only": "ct/IM[1].dcm", "literal": True}, []),
        ({"glob": "ct/IM[1].dcm", "literal": True}, ["ct/IM1.dcm"]),
        ({"glob": "c?", "only": Path("mr/IM2.dcm")}, ["ct/IM1.dcm", "mr/IM2.dcm"]),
        ({"only": "./mr/", "literal": True}, ["mr/IM2.dcm"]),
        ({"only": "."}, ["ct/IM1.dcm", "mr/IM2.dcm"]),
        ({"glob": "*.dcm", "issuer": "B"}, ["mr/IM2.dcm"]),
        ({"modality": "CT"}, ["ct/IM1.dcm"]),
    ],
    ids=str,
)
def test_an_archive_and_a_single_name_agree(selectors, names, here):
    write_dicom("in/ct/IM1.dcm", IssuerOfPatientID="A")
    write_dicom("in/mr/IM2.dcm", IssuerOfPatientID="B", Modality="MR")
    tsvq_codec.encode_file("in")
    archive, selection = Archive(Path("in.tsvq").read_bytes()), Selection.given(**selectors)
    assert pick(archive, selection).files == names
    entries = archive.entries.values()
    alone = [
        e.name for e in entries if selection.admits_name(e.name) and selection.admits(e.identifiers)
    ]
    assert alone == names


def test_an_index_of_version_2_is_helped_out_by_the_headers():
    archive = Archive((FOLDER / "valid/v2-two-issuers.tsvq").read_bytes())
    assert pick(archive, Selection.given(patient="1001", issuer="B")).files == ["b1", "b2"]
    assert pick(archive, Selection.given(patient="ZIPPED")).files == []
    assert pick(archive, Selection.given(patient="ZIPPED"), reread=True).files == ["c.dcm.gz"]


def test_a_patient_is_found_past_the_first_piece_of_a_stored_file(here, monkeypatch):
    monkeypatch.setattr(stored, "STORED_RECORD_BYTES", 50_000)
    data = dataset(PatientID="FAR", PixelData=None)
    data.ReferencedPatientSequence = [item(EncapsulatedDocument=bytes(200_000))]
    monkeypatch.setattr(packer, "STORED_RECORD_BYTES", 50_000)
    tsvq_codec.encode_file(save(data, "in"))
    archive = Archive(Path("in.tsvq").read_bytes())
    assert len(archive.records().data) > 4 and pick(archive, Selection.given(patient="FAR")).files
