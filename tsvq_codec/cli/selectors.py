"""The options by which `list`, `decode` and `remove` pick files."""

from collections.abc import Callable

import click

_HELP = {
    "only": ("NAME", "This file or sub-folder of an archive."),
    "glob": ("PATTERN", "The files and sub-folders that match this shell pattern."),
    "patient": ("ID", "The files with this PatientID."),
    "issuer": ("NAME", "The files with this IssuerOfPatientID."),
    "accession": ("NUMBER", "The files with this AccessionNumber."),
    "study": ("UID", "The files of this study."),
    "series": ("UID", "The files of this series."),
    "instance": ("UID", "The file with this SOPInstanceUID."),
    "modality": ("CODE", "The files of this modality, such as CT."),
    "date": ("YYYYMMDD[-YYYYMMDD]", "The studies of this day, or of these days."),
}


def selector_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each may be repeated, to mean any of its values. One that is not given is None."""
    for name, (metavar, text) in reversed(_HELP.items()):
        command = click.option(
            f"--{name}",
            multiple=True,
            callback=lambda context, option, values: values or None,
            metavar=metavar,
            help=text,
        )(command)
    return command
