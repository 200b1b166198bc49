"""Small archives of made-up studies, for the tests of the catalog and of the server."""

import tempfile
from pathlib import Path

from tests.dicom_files import write_series
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.formats.identify import identify
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.listing import walk


def write_study(folder, number, slices=3, **attributes):
    """The study's identifiers all hold its number."""
    identifiers = {
        "PatientID": f"PATIENT{number}",
        "PatientName": f"Name{number}^Given",
        "AccessionNumber": f"ACCESSION{number}",
        "StudyDate": f"2024{number % 12 + 1:02}15",
        "StudyInstanceUID": f"2.25.{number}",
        "SeriesInstanceUID": f"2.25.{number}.1",
    }
    return write_series(folder, slices, side=16, seed=number, **identifiers | attributes)


def archive_folder(folder, path, **options):
    """Replaces whatever is at `path` by a new file, as the commands do."""
    listing, path = walk(Path(folder)), Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    files = [identify(source) for source in listing.files]
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        pack(file, files, listing.folders, EncodeOptions(**options), threads=1)
    return Path(file.name).replace(path)
