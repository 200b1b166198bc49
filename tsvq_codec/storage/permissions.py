"""Decides an output's mode and owner, so that nobody can read it who could not read its source.

To read a file, a user must get past several *gates*: the file's own mode, and those of the folders
above it. The output has one mode and one group, so it admits a class of users only if all of that
class could pass every gate. A folder that is also above the output guards it too, and is ignored.
An output that is not on a file system is given as None.
"""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tsvq_codec.storage.source import ACL_ATTRIBUTE, Source

_READ, _ENTER = 0o4, 0o1
_PRIVATE, _GROUP, _EVERYONE = 0o700, 0o770, 0o777
_UNCHANGED = -1  # as an owner or a group for `fchown`

umask_lock = threading.Lock()  # the umask can be read only by setting it for a moment


def umask() -> int:
    with umask_lock:
        mask = os.umask(0o077)
        os.umask(mask)
    return mask


class Gate(NamedTuple):
    mode: int
    owner: tuple[int, int]  # user and group
    needed: int  # the bits, of 0o7, that a user needs to pass

    @classmethod
    def to_read(cls, source: Source) -> "Gate":
        return cls(source.mode, source.owner, _READ | _ENTER if source.is_folder else _READ)

    def admitted(self, group: int) -> int:
        """The mode bits that an output of this group may have."""
        if (self.mode >> 3) & self.needed != self.needed:
            return _PRIVATE
        if self.mode & self.needed == self.needed:
            return _EVERYONE
        return _GROUP if self.owner[1] == group else _PRIVATE

    def admits_user(self, user: int) -> bool:
        if user in (0, self.owner[0]):
            return True
        admitted = self.admitted(self.owner[1])
        return admitted == _EVERYONE or (admitted == _GROUP and self.owner[1] in _groups_of(user))


@cache
def _groups_of(user: int) -> list[int]:
    import pwd

    try:
        account = pwd.getpwuid(user)
    except KeyError:
        return []
    return os.getgrouplist(account.pw_name, account.pw_gid)


def _admitted(gates: Iterable[Gate], group: int) -> int:
    bits = _EVERYONE
    for gate in gates:
        bits &= gate.admitted(group)
    return bits


def _gates_above(path: Path, output: Path | None) -> Iterator[Gate]:
    """The folders above `path` that are not also above `output`."""
    shared = "/"
    if output:
        shared = os.path.realpath(output.parent) + "/"
        if output.is_symlink():  # an archive is updated where the link leads
            shared = os.path.commonpath([shared, os.path.realpath(output)]) + "/"
    folder = os.path.realpath(path)
    while not shared.startswith((folder := folder.rpartition("/")[0]) + "/"):
        source = Source.of(Path(folder))
        yield Gate(source.mode, source.owner, _ENTER)


def mode_through_link(link: Source) -> int:
    """The mode of a link's target, narrowed by the folders on the way to it."""
    gates = _gates_above(link.path, link.path)
    return link.mode & (~_EVERYONE | _admitted(gates, link.owner[1]))


@dataclass(frozen=True)
class Attributes:
    """What a new file or folder is given. The umask is applied on top of `mode`."""

    mode: int
    mtime_ns: int | None = None
    owner: tuple[int, int] | None = None

    @classmethod
    def like(
        cls, source: Source, output: Path | None = None, others: Sequence[Source] = ()
    ) -> "Attributes":
        """For a file at `output` that holds `source`, and all of `others`.

        Those of `others` that have no name are tops of their own, and the rest lie below a top.
        """
        gates = {Gate.to_read(part) for part in (source, *others)}
        for top in {source.path, *(part.path for part in others if not part.name)}:
            gates.update(_gates_above(top, output))
        user, group = source.owner
        if not all(gate.admits_user(user) for gate in gates):
            user = _UNCHANGED
        mode = source.mode & (0o666 if source.is_folder else 0o777) & _admitted(gates, group)
        return cls(mode, source.mtime_ns, (user, group))

    def shared_with(self, other: "Attributes") -> "Attributes":
        """For a file that also holds what `other` was made for. It gets the present time."""
        user, group = self.owner or (_UNCHANGED, _UNCHANGED)
        gate = Gate(other.mode, other.owner or (_UNCHANGED, _UNCHANGED), _READ)
        if user != _UNCHANGED and not gate.admits_user(user):
            user = _UNCHANGED
        return Attributes(self.mode & gate.admitted(group), None, (user, group))

    def for_folder(self) -> "Attributes":
        """Whoever may read such a file may also enter the folder."""
        return replace(self, mode=self.mode | ((self.mode & 0o444) >> 2) | 0o700)

    def behind(self, recorded: "Attributes", actual: Source) -> "Attributes":
        """For a file that belongs in a folder like `recorded`, and goes into `actual` instead."""
        group = self.owner[1] if self.owner else os.getegid()
        intended = Gate(recorded.mode, (_UNCHANGED, group), _ENTER).admitted(group)
        entering = Gate(actual.mode, actual.owner, _ENTER).admitted(actual.owner[1])
        as_closed = not actual.mode & 0o011 or (entering == intended and actual.owner[1] == group)
        return self if as_closed else replace(self, mode=self.mode & intended)

    def apply(self, descriptor: int) -> None:
        mode, status = self.mode & ~umask(), os.fstat(descriptor)
        if self.owner and self.owner != (status.st_uid, status.st_gid):
            for user in (_UNCHANGED, self.owner[0]):  # only root may give a file away
                with suppress(OSError):
                    os.fchown(descriptor, user, self.owner[1])
            status = os.fstat(descriptor)
        if self.owner and status.st_gid != self.owner[1]:
            mode = _for_another_group(mode)
        if sys.platform == "linux" and mode & 0o070 and not mode & _READ:
            with suppress(OSError):  # the entries that it took from its folder's default ACL
                os.removexattr(descriptor, ACL_ATTRIBUTE)
        # Some file systems have no modes or times to set.
        with suppress(OSError):
            os.fchmod(descriptor, mode)
        if self.mtime_ns is not None:
            with suppress(OSError):
                os.utime(descriptor, ns=(self.mtime_ns, self.mtime_ns))


def _for_another_group(mode: int) -> int:
    """Both the new group and the others get only what the old group and the others both had."""
    common = mode & (mode >> 3) & 0o7
    return (mode & ~0o077) | (common << 3) | common


def as_recorded(sources: Sequence[Source], top: Source, output: Path | None) -> list[Source]:
    """The sources with the modes that an archive at `output` should record for them.

    An archive records no groups, and nothing above its top folder. So the folders above narrow
    the top one's mode, and a file of another group than the archive's loses its group's access.
    """
    group = top.owner[1]
    if os.geteuid() and group not in (os.getegid(), *os.getgroups()):
        group = _UNCHANGED
    recorded = []
    for source in sources:
        mode = source.mode if source.owner[1] == group else _for_another_group(source.mode)
        if not source.name:
            mode &= ~_EVERYONE | _admitted(_gates_above(source.path, output), group)
        recorded.append(source if mode == source.mode else replace(source, mode=mode))
    return recorded


def restored_attributes(
    archive: Source | None,
    output: Path | None,
    folders: Mapping[str, Attributes],
    files: Mapping[str, Attributes],
) -> dict[str, Attributes]:
    """The attributes of everything in a folder that is restored, given all that were recorded.

    An archive that holds one private file is private, and that is no reason to close the rest.
    But if it is more closed than its contents explain, then so is the restored top folder.
    `archive` is None if it has no mode, as in an object store.
    """
    owner = Attributes.like(archive, output).owner if archive else None
    group = owner[1] if owner else _UNCHANGED
    nobody = (_UNCHANGED, group)
    contents = {Gate(each.mode, nobody, _READ | _ENTER) for each in folders.values()}
    contents |= {Gate(each.mode, nobody, _READ) for each in files.values()}
    admitted = _PRIVATE
    if archive:
        admitted = Gate.to_read(archive).admitted(group)
        if not _admitted(contents, group) & ~admitted:
            admitted = _EVERYONE
        admitted &= _admitted(_gates_above(archive.path, output), group)
    result = {name: replace(each, owner=owner) for name, each in {**folders, **files}.items()}
    top = result.get("", Attributes(_PRIVATE))
    result[""] = replace(top, mode=top.mode & (~_EVERYONE | admitted))
    return result
