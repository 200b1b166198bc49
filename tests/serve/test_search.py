"""QIDO-RS, against known answers."""

import os

import pydicom
import pytest
from dicomweb_client import DICOMwebClient

from tests.catalog.sites import archive_folder, write_study
from tests.dicom_files import item, save
from tests.serve.running import path_of, server


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Study 1 lies in two archives. Study 5 was sent again under the right patient."""
    home = tmp_path_factory.mktemp("search")
    request = [item(ScheduledProcedureStepID="STEP", RequestedProcedureID="ASKED")]
    write_study(home / "1", 1, StudyTime="0930", StudyDescription="Chest", StudyID="S1")
    write_study(home / "late", 1, 2, SeriesInstanceUID="2.25.1.2", Modality="PT", SeriesNumber=7)
    name = {"PatientName": "Müller^Zoë^^=ミュラー", "SpecificCharacterSet": "ISO_IR 192"}
    write_study(home / "2", 2, Modality="MR", ReferringPhysicianName="Who^Doctor", **name)
    step = {"RequestAttributesSequence": request, "PerformedProcedureStepStartDate": "20240416"}
    write_study(home / "3", 3, PatientID="50%_[x]", StudyTime="120000.5", **step)
    for path in write_study(home / "wrong", 5, PatientID="WRONG"):
        data = pydicom.dcmread(path)
        data.PatientID = "RIGHT"
        save(data, home / "right" / path.name)
        os.utime(path, (1e9, 1e9))
    for folder in list(home.iterdir()):
        archive_folder(folder, home / f"cold/{folder.name}.tsvq")
    with server(home / "cold") as running:
        yield running


def values(results, tag):
    return [result[tag].get("Value", [None])[0] for result in results]


def numbers(results):
    return sorted(int(uid.rpartition(".")[2]) for uid in values(results, "0020000D"))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, [1, 2, 3, 5]),
        ({"PatientID": "PATIENT1"}, [1]),
        ({"00100020": "PATIENT?"}, [1, 2]),
        ({"PatientID": "PATIENT"}, []),
        ({"PatientID": "*", "AccessionNumber": ""}, [1, 2, 3, 5]),
        ({"PatientID": "50%_[x]"}, [3]),
        ({"PatientID": "*[x]"}, [3]),
        ({"PatientID": "%"}, []),
        ({"PatientID": "' OR ''='"}, []),
        ({"PatientID": "WRONG"}, []),
        ({"PatientID": "RIGHT"}, [5]),
        ({"PatientName": "name1^given"}, [1]),
        ({"PatientName": "Name1"}, []),
        ({"PatientName": "*ÜLLER*"}, [2]),
        ({"PatientName": "Müller^Zoë*"}, [2]),
        ({"PatientName": "Muller*"}, []),
        ({"ReferringPhysicianName": "who*"}, [2]),
        ({"StudyDate": "20240315"}, [2]),
        ({"StudyDate": "20240215-20240415"}, [1, 2, 3]),
        ({"StudyDate": "-20240314"}, [1]),
        ({"StudyDate": "20240416-"}, [5]),
        ({"StudyTime": "093000-1000"}, [1]),
        ({"StudyTime": "120000", "PatientID": "5*"}, [3]),
        ({"StudyInstanceUID": "2.25.1,2.25.3"}, [1, 3]),
        ({"StudyInstanceUID": ["2.25.2", "2.25.3"]}, [2, 3]),
        ({"ModalitiesInStudy": "PT"}, [1]),
        ({"ModalitiesInStudy": "PT,MR"}, [1, 2]),
        ({"AccessionNumber": "ACCESSION2", "StudyID": "1"}, [2]),
        ({"StudyID": "S1", "StudyDescription": "*CHEST*"}, [1]),
    ],
    ids=str,
)
def test_studies_match(served, query, expected):
    assert numbers(served.search(**query)) == expected


def test_a_study_has_the_required_attributes(served):
    [result] = DICOMwebClient(served.url).search_for_studies(search_filters={"StudyID": "S1"})
    study = pydicom.Dataset.from_json(result)
    assert (study.PatientName, study.PatientID) == ("Name1^Given", "PATIENT1")
    assert (study.StudyDate, study.StudyTime) == ("20240215", "0930")
    assert (study.NumberOfStudyRelatedSeries, study.NumberOfStudyRelatedInstances) == (2, 5)
    assert study.ModalitiesInStudy == ["CT", "PT"]
    assert study.RetrieveURL.endswith("/dicom-web/studies/2.25.1")
    assert all(name in study for name in ("PatientSex", "PatientBirthDate", "AccessionNumber"))
    [name] = values(served.search(StudyDate="20240315"), "00100010")
    assert name == {"Alphabetic": "Müller^Zoë^^", "Ideographic": "ミュラー"}


def test_series(served):
    found = served.search("/studies/2.25.1/series")
    assert sorted(values(found, "00201209")) == [2, 3] and "00100020" not in found[0]
    assert values(served.search("/series", SeriesNumber="07"), "00100020") == ["PATIENT1"]
    assert served.search("/studies/2.25.1/series", StudyInstanceUID="2.25.2") == []
    assert numbers(served.search("/series", PerformedProcedureStepStartDate="20240401-")) == [3]
    [found] = served.search("/series", **{"00400275.RequestedProcedureID": "ASK*"})
    assert values(found["00400275"]["Value"], "00400009") == ["STEP"]


def test_instances(served):
    found = served.search("/studies/2.25.2/series/2.25.2.1/instances", includefield="KVP,PatientID")
    first = pydicom.Dataset.from_json(found[0])
    assert len(found) == 3 and "NumberOfFrames" not in first
    assert (first.Rows, first.BitsAllocated, first.KVP, first.PatientID) == (
        16,
        16,
        120,
        "PATIENT2",
    )
    assert first.RetrieveURL == served.url + path_of(first)
    uids = values(found, "00080018")[:2]
    assert len(served.search("/instances", SOPInstanceUID=",".join(uids))) == 2
    assert len(served.search("/instances", SOPClassUID=pydicom.uid.CTImageStorage)) == 14


def test_a_corrected_file_is_served_once_and_under_its_own_patient(served):
    assert values(served.search("/studies/2.25.5/metadata"), "00100020") == ["RIGHT"] * 3
    assert values(served.search(StudyInstanceUID="2.25.5"), "00201208") == [3]


def test_pages(served):
    pages = [served.get("/studies", limit=3, offset=offset) for offset in (0, 3)]
    assert values(pages[0].json() + pages[1].json(), "0020000D") == [
        f"2.25.{number}" for number in (5, 3, 2, 1)
    ]
    assert "additional results" in pages[0].headers["Warning"] and "Warning" not in pages[1].headers
    served.get("/studies", offset=4, status=204)


def test_what_is_not_supported_is_said(served):
    assert "literal" in served.get("/studies", fuzzymatching="true").headers["Warning"]
    assert "00101010" in served.get("/studies", PatientAge="050Y").headers["Warning"]
    served.get("/studies", accept='multipart/related; type="application/dicom+xml"', status=406)


@pytest.mark.parametrize(
    "query",
    [
        {"PatientId": "1"},
        {"StudyDate": "2024"},
        {"StudyDate": "2024010120240102"},
        {"SeriesNumber": "one"},
        {"limit": "-1"},
        {"Modality": "," * 2000},
        {"offset": "100001"},
        {"includefield": "name FROM files"},
        {"PatientID": "\0"},
    ],
)
def test_a_malformed_query_is_refused(served, query):
    served.get("/studies", status=400, **query)
