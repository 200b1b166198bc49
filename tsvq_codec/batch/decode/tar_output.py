"""Sends a restored folder to a stream, as a tar file."""

import tarfile
from collections.abc import Mapping
from pathlib import Path

from tsvq_codec.container.names import NANOSECONDS
from tsvq_codec.storage.location import Location
from tsvq_codec.storage.new_file import new_file
from tsvq_codec.storage.permissions import Attributes

_PRIVATE_FILE, _PRIVATE_FOLDER = 0o600, 0o700


def write_tar(folder: Path, attributes: Mapping[str, Attributes], stream: Location) -> None:
    """Names are relative to the folder. It has no member of its own, and there are no owners.

    Extracting a member for the top folder would change the mode of the user's working folder, so
    whatever lies directly in it is closed to those whom the folder shut out.
    """
    top_mode = attributes[""].mode
    admitted = 0o700 | (0o070 if top_mode & 0o010 else 0) | (0o007 if top_mode & 0o001 else 0)

    def as_recorded(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        if recorded := attributes.get(member.name):
            member.mode, member.mtime = recorded.mode, (recorded.mtime_ns or 0) // NANOSECONDS
        else:
            member.mode = _PRIVATE_FOLDER if member.isdir() else _PRIVATE_FILE
        if "/" not in member.name:
            member.mode &= admitted
        return member

    with (
        new_file(stream, Attributes(_PRIVATE_FILE), True) as draft,
        tarfile.open(fileobj=draft.file, mode="w|") as tar,
    ):
        for path in sorted(folder.iterdir()):
            tar.add(path, path.name, filter=as_recorded)
