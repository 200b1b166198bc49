"""Tiny studies, and what their archives give back."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.command import contents, run
from tests.dicom_files import ct_pixels, write_dicom


def image(path, seed, study="1.2.1", side=8, **attributes):
    """An image of its own for each seed."""
    pixels = ct_pixels(side=side, seed=seed)
    return write_dicom(path, pixels, StudyInstanceUID=study, **attributes)


def study(folder, seeds, **attributes):
    """Files named IM0, IM1 and so on, whatever their seeds."""
    return [image(Path(folder, f"IM{n}"), seed, **attributes) for n, seed in enumerate(seeds)]


def files_in(folder):
    return {name: data for name, data in contents(folder).items() if data is not None}


def archived(archive):
    """The files of a folder archive by name, or the bytes of a single file."""
    with TemporaryDirectory() as scratch:
        back = Path(scratch, "back")
        run("decode", archive, "-o", back)
        return files_in(back) if back.is_dir() else back.read_bytes()
