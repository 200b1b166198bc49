"""Writes what commands derive from their inputs: models, pictures and reports."""

from collections.abc import Sequence

from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.sources import check_local


def check_output(output: str, force: bool, inputs: Sequence[str]) -> None:
    """Fail before the work is done."""
    place = locate(output)
    for name in filter(None, inputs):  # An empty name is reported where the inputs are read.
        place.check_not_input(locate(name))
    place.check_free(force)
    if not (place.is_remote or place.is_stream or place.parent.is_folder()):
        raise InputError(f"{place.parent}: no such folder")


def check_drawing(output: str | None, force: bool, inputs: Sequence[str]) -> None:
    if output == "-":
        raise UsageError("a picture or a report needs a file name; standard output has the figures")
    if output is not None:
        from tsvq_codec.evaluation.pictures import require_matplotlib

        check_output(output, force, inputs)
        require_matplotlib()


def write_drawing(output: str, data: bytes, force: bool, inputs: Sequence[str]) -> None:
    """It shows a patient's pixels, so it is no more readable than the inputs that were named."""
    place, named = locate(output), list(map(locate, inputs))
    attributes = Attributes(0o600)
    if not any(each.is_remote or each.is_stream for each in named):
        first, *others = [check_local(each).as_input(follow_link=True) for each in named]
        readable = place.attributes_like(first, others)
        attributes = Attributes((readable.mode & 0o066) | 0o600, None, readable.owner)
    with place.draft(attributes, force) as draft:
        draft.file.write(data)
