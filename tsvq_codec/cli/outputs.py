"""Writes what commands derive from their inputs: models, pictures and reports."""

from collections.abc import Sequence
from pathlib import Path

from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.evaluation.extras import require
from tsvq_codec.storage.safe_write import check_free, check_not_input, write_bytes
from tsvq_codec.storage.source import Source


def check_output(output: str, force: bool, inputs: Sequence[str]) -> None:
    """Fail before the work is done."""
    for path in inputs:
        check_not_input(Path(output), Source.of(Path(path)))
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
    mode = 0o666
    for path in inputs:
        mode &= Path(path).stat().st_mode | 0o600
    write_bytes(output, data, force=force, mode=mode)
