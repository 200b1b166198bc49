"""The options by which `list`, `decode` and `remove` pick files."""

from collections.abc import Callable

import click

_HELP = {
    "only": ("NAME", "This file or sub-folder of an archive, or a shell pattern."),
    "patient": ("ID", "The files with this PatientID."),
    "accession": ("NUMBER", "The files with this AccessionNumber."),
    "study": ("UID", "The files of this study."),
    "series": ("UID", "The files of this series."),
    "instance": ("UID", "The file with this SOPInstanceUID."),
}


def selector_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each may be repeated, to mean any of its values. Different selectors must all hold."""
    for name, (metavar, text) in reversed(_HELP.items()):
        command = click.option(f"--{name}", multiple=True, metavar=metavar, help=text)(command)
    return command
