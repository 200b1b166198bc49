"""What `decode` may do about a file that is already where a restored one should go."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.match import Relation, relation
from tsvq_codec.batch.inputs import OUTPUT
from tsvq_codec.container.index import EXACT_MODES
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.formats.identify import FileInfo, identify
from tsvq_codec.messages import Message
from tsvq_codec.storage.location import Location, Url
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.stored_file import open_if_present


@contextmanager
def present_file(place: Location) -> Iterator[FileInfo | None]:
    """What is at `place`, if it is a plain file."""
    if not isinstance(place, Url):
        yield identify(Source.of(place)) if place.is_file() else None
    elif file := open_if_present(place):
        with file:
            yield identify(Source.of_bytes(file.read()))
    else:
        yield None


def refuse_loss(archive: Archive, name: str, place: Location, any_image: bool) -> None:
    """Raise an error if restoring `name` to `place` would replace its own original.

    With `any_image`, which is for a place that the user did not name, no other image may be
    replaced either.
    """
    entry = archive.entries.get(name)
    archived = archive.catalogue.files.get(name)
    if entry is None or archived is None or not archived.in_order():
        return  # It is lost, and so will replace nothing.
    if entry.mode == "stored" and not any_image:
        return
    if isinstance(place, Path) and place.is_symlink():
        return  # Only the link is replaced.
    with present_file(place) as file:
        if file is None or not (file.image or file.identifiers.instance):
            return
        try:
            found = relation(archive, name, file)
        except FormatError:
            return  # It is lost too.
    is_exact = entry.mode in EXACT_MODES
    is_better = not (is_exact or (file.image and file.image.already_lossy))
    # Version 1 does not record the hash of an original, but only its size.
    first = archived.first_piece if not entry.source_hash else None
    may_be_original = first is not None and file.source.size == first.source_bytes != entry.size
    if found != Relation.SAME and (
        found == Relation.ALTERED
        or (found == Relation.SAME_INSTANCE and is_better)
        or (may_be_original and (found == Relation.SAME_INSTANCE or not is_exact))
    ):
        raise _refusal(f"{place} is the original, and the archive has only an altered copy of it")
    if found == Relation.OTHER and any_image:
        raise _refusal(f"{place} is another image, which the archive does not hold")


def _refusal(cause: str) -> InputError:
    return InputError(Message(cause, "; name another place with ", OUTPUT))


def is_restored(archive: Archive, name: str, place: Location) -> bool:
    """Whether `place` already has this file. It is an error if it has another one."""
    with present_file(place) as file:
        if file is None:
            return False
        if relation(archive, name, file) != Relation.SAME:
            raise InputError(f"{place} exists, and is not the file that the archive holds")
    return True
