"""Writes what commands derive from their inputs: models, pictures and reports."""

from collections.abc import Sequence
from pathlib import Path

from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.evaluation.extras import require
from tsvq_codec.storage.new_file import check_free, check_not_input, new_file
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source


def check_output(output: str, force: bool, inputs: Sequence[str]) -> None:
    """Fail before the work is done."""
    for path in inputs:
        check_not_input(Path(output), Path(path))
    check_free(Path(output), force)
    if not Path(output).parent.is_dir():
        raise InputError(f"{Path(output).parent}: no such folder")


def check_drawing(output: str | None, force: bool, inputs: Sequence[str]) -> None:
    if output == "-":
        raise UsageError("a picture or a report needs a file name; standard output has the figures")
    if output is not None:
        check_output(output, force, inputs)
        require("matplotlib")


def write_drawing(output: str, data: bytes, force: bool, inputs: Sequence[str]) -> None:
    """It shows a patient's pixels, so it is no more readable than the inputs that were named."""
    first, *others = [Source.of(Path(path)) for path in inputs]
    readable = Attributes.like(first, Path(output), others)
    attributes = Attributes((readable.mode & 0o066) | 0o600, None, readable.owner)
    with new_file(Path(output), attributes, force) as draft:
        draft.file.write(data)
