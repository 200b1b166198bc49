"""WADO-RS gives what pydicom reads from the original files."""

import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest
from dicomweb_client import DICOMwebClient
from pydicom import uid
from pydicom.encaps import generate_frames

from tests.catalog.sites import archive_folder, write_study
from tests.dicom_files import ct_pixels, dataset, item, save, write_dicom, write_structure_set
from tests.serve.running import path_of, server, write_loop

FILES = 'multipart/related; type="application/dicom"'
OCTETS = 'multipart/related; type="application/octet-stream"'
ANY = "; transfer-syntax=*"
EXPLICIT = f"; transfer-syntax={uid.ExplicitVRLittleEndian}"
COLOURS = np.random.default_rng(0).integers(256, size=(3, 9, 7, 3), dtype="u1")


def write_kinds(folder):
    write_dicom(folder / "frames", ct_pixels(20, 16))
    write_dicom(folder / "jpeg-ls", ct_pixels(20, 16, seed=1), uid.JPEGLSLossless)
    write_dicom(folder / "rle", COLOURS, uid.RLELossless, colour=True)
    write_dicom(folder / "ybr", COLOURS, colour=True, PhotometricInterpretation="YBR_FULL")
    write_loop(folder / "loop")
    for seed, syntax in enumerate((uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian)):
        data = dataset(ct_pixels(2, 16, seed + 2), IconImageSequence=[item(ICCProfile=bytes(2000))])
        data.file_meta.TransferSyntaxUID, data.DataSetTrailingPadding = syntax, b"end."
        private = data.private_block(0x0029, "MADE UP", create=True)
        private.add_new(1, "UN", b"short!")
        private.add_new(2, "UN", bytes([seed]) * 2000)
        save(data, folder / syntax.keyword)
    bits = dataset(np.zeros((3, 5, 5), "u1"), BitsAllocated=1, BitsStored=1)
    bits.PixelData = pydicom.pixels.pack_bits(np.arange(75) % 7 < 3)
    save(bits, folder / "bits")
    swapped = dataset(ct_pixels(2, 16, seed=4).astype(">i2"))
    swapped.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    pydicom.dcmwrite(
        folder / "big-endian",
        pydicom.FileDataset("", swapped, file_meta=swapped.file_meta),
        enforce_file_format=True,
    )
    write_structure_set(folder / "no-pixels", folder / "frames")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("retrieve")
    write_kinds(home / "in/kinds")
    write_study(home / "in/study", 1, slices=40)
    [zipped] = write_study(home / "in/zipped", 2, slices=1)
    zipped.write_bytes(gzip.compress(zipped.read_bytes()))
    archive_folder(home / "in", home / "all.tsvq")
    return home


@pytest.fixture(scope="module")
def served(home):
    with server(home / "all.tsvq") as running:
        yield running


KINDS = ["frames", "jpeg-ls", "rle", "ybr", "loop", "bits", "big-endian"]
KINDS += ["ImplicitVRLittleEndian", "DeflatedExplicitVRLittleEndian"]


def check_instance(served, path):
    original = pydicom.dcmread(path)
    assert served.parts(path_of(original), FILES + ANY)[0][1] == path.read_bytes()
    [(kind, content)] = served.parts(path_of(original), FILES + EXPLICIT)
    converted = pydicom.dcmread(io.BytesIO(content))
    assert kind == "application/dicom" + EXPLICIT
    assert converted.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    if "PixelData" in original:
        is_lossy = original.file_meta.TransferSyntaxUID in uid.JPEGTransferSyntaxes[:2]
        assert np.allclose(converted.pixel_array, original.pixel_array, 0, 3 * is_lossy)
    changed = {element.keyword for element in original if element != converted.get(element.tag)}
    assert changed <= {"PixelData", "PhotometricInterpretation", "LossyImageCompression", ""}


@pytest.mark.parametrize("kind", [*KINDS, "no-pixels"])
def test_an_instance_comes_as_it_was_or_as_explicit_vr(served, home, kind):
    check_instance(served, home / "in/kinds" / kind)


@pytest.mark.parametrize("kind", KINDS)
def test_frames(served, home, kind):
    original = pydicom.dcmread(home / "in/kinds" / kind)
    syntax, last = original.file_meta.TransferSyntaxUID, original.NumberOfFrames
    path = f"{path_of(original)}/frames/{last},1"
    pixels = pydicom.pixels.pixel_array(original, as_rgb=kind != "ybr")[[-1, 0]]
    for (media_type, frame), expected in zip(served.parts(path, OCTETS), pixels, strict=True):
        found = np.frombuffer(frame, pixels.dtype.newbyteorder("<"))
        found = np.unpackbits(found, count=25, bitorder="little") if kind == "bits" else found
        assert media_type == "application/octet-stream" + EXPLICIT
        assert np.allclose(found.reshape(expected.shape), expected, 0, 3 * (kind == "loop"))
    if syntax.is_compressed:
        name = {"jpeg-ls": "jls", "rle": "dicom-rle", "loop": "jpeg"}[kind]
        frames = list(generate_frames(original.PixelData, number_of_frames=last))
        expected = [(f"image/{name}; transfer-syntax={syntax}", frames[at]) for at in (-1, 0)]
        assert served.parts(path, OCTETS + ANY) == expected
        assert served.parts(path, f'{OCTETS}; q=0.5, multipart/related; type="image/*"') == expected


def test_the_default_is_uncompressed_unless_it_is_lossy(served, home):
    for kind, syntax in (("jpeg-ls", uid.ExplicitVRLittleEndian), ("loop", uid.JPEGBaseline8Bit)):
        path = path_of(pydicom.dcmread(home / "in/kinds" / kind))
        for found, _ in (*served.parts(path, FILES), *served.parts(f"{path}/frames/1")):
            assert found.endswith(f"={syntax}")


def test_what_cannot_be_had(served, home):
    path = path_of(pydicom.dcmread(home / "in/kinds/jpeg-ls"))
    served.get(path, f"{FILES}; transfer-syntax={uid.JPEG2000Lossless}", 406)
    served.get(path, "text/html", 406)
    served.get("/studies/2.25.1", "application/dicom", 406)
    served.get(f"{path}/frames/1", 'multipart/related; type="image/jp2"', 406)
    served.get(f"{path}/frames/1", "image/jpeg", 406)
    served.get(f"{path}/rendered", "image/png", 406)
    for frames in ("0", "1,,2", "-1", "x", ",".join(["1"] * 2001)):
        served.get(f"{path}/frames/{frames}", status=400)
    other_study = "/studies/2.25.1/series" + path.partition("/series")[2]
    for absent in (f"{path}/frames/21", f"{path}/bulkdata/00100020", f"{path}9", other_study):
        served.get(absent, status=404)
    served.get("/studies/..%2F..%2Fall.tsvq", status=404)


def check_metadata(served, path):
    """With the bulk data fetched, it is the file's data set."""

    def fetch(url):
        return served.parts(url.removeprefix(served.url), OCTETS)[0][1]

    original = pydicom.dcmread(path, stop_before_pixels=True)
    series = served.search(path_of(original).partition("/instances")[0] + "/metadata")
    [own] = [each for each in series if each["00080018"]["Value"] == [original.SOPInstanceUID]]
    pixels = own.pop(max(own)) if max(own).startswith("7FE0") else None
    found = pydicom.Dataset.from_json(own, fetch)
    expected = pydicom.Dataset.from_json(json.dumps(original.to_json_dict()))
    tags = {tag for tag in expected.keys() | found.keys() if tag.element} - {0x00080005}
    assert [tag for tag in tags if found.get(tag) != expected.get(tag)] == []
    return pixels and fetch(pixels["BulkDataURI"])


@pytest.mark.parametrize("kind", ["frames", "jpeg-ls", "ImplicitVRLittleEndian", "no-pixels"])
def test_metadata_and_bulk_data(served, home, kind):
    original = pydicom.dcmread(home / "in/kinds" / kind)
    expected = original.pixel_array.tobytes() if "PixelData" in original else None
    assert check_metadata(served, home / "in/kinds" / kind) == expected


def test_a_gzipped_file_is_served_as_dicom(served, home):
    [path] = (home / "in/zipped").iterdir()
    original = pydicom.dcmread(io.BytesIO(gzip.decompress(path.read_bytes())))
    assert served.parts("/studies/2.25.2")[0][1] == gzip.decompress(path.read_bytes())
    assert served.parts(f"{path_of(original)}/frames/1")[0][1] == original.PixelData


def test_dicomweb_client(served, home):
    originals = {
        each.SOPInstanceUID: each for each in map(pydicom.dcmread, home.glob("in/study/*"))
    }
    client = DICOMwebClient(served.url)
    assert {each.SOPInstanceUID: each for each in client.retrieve_study("2.25.1")} == originals
    assert len(list(client.iter_series("2.25.1", "2.25.1.1"))) == 40
    assert len(client.retrieve_study_metadata("2.25.1")) == 40

    def frame(instance):
        return DICOMwebClient(served.url).retrieve_instance_frames(
            "2.25.1", "2.25.1.1", instance, [1]
        )

    with ThreadPoolExecutor(30) as clients:
        frames = list(clients.map(frame, originals))
    assert frames == [[each.PixelData] for each in originals.values()]
    instance = next(iter(originals))
    assert client.retrieve_instance("2.25.1", "2.25.1.1", instance) == originals[instance]
