"""POSIX access control lists, which Linux keeps in an extended attribute."""

import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

_ATTRIBUTE = "system.posix_acl_access"
_HEADER_BYTES = 4
_ENTRY = struct.Struct("<HHI")  # tag, permissions, and the number of a user or group
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 0x02, 0x04, 0x08


def mode_without_acl(path: Path, mode: int) -> int:
    """A plain mode that lets in nobody whom the file's ACL keeps out.

    Where there is an ACL, the mode's group bits are only its mask. The owning group may have less,
    and so may a named user or group, who would otherwise count among the group or the others.
    """
    if sys.platform != "linux" or not mode & 0o077:
        return mode
    try:
        entries = os.getxattr(path, _ATTRIBUTE)[_HEADER_BYTES:]
    except OSError:
        return mode
    mask = group = (mode >> 3) & 0o7
    others = mode & 0o7
    for tag, permissions, _ in _ENTRY.iter_unpack(entries):
        if tag in (_NAMED_USER, _OWNING_GROUP):
            group &= permissions
        if tag in (_NAMED_USER, _NAMED_GROUP):
            others &= permissions & mask
    return (mode & ~0o077) | (group << 3) | others


def remove_acl(descriptor: int) -> None:
    """Drop the entries that a new file took from its folder's default ACL."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(descriptor, _ATTRIBUTE)
