"""Tells whether some process has a file open for writing. Only Linux can."""

import fcntl
import os
import signal
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

# These refuse a lease whenever their server has not delegated the file, whoever has it open.
_NETWORK_FILE_SYSTEMS = (b"nfs", b"nfs4", b"cifs", b"smb3")


class Writers:
    """Answers for many files, and reads the system's tables at most once."""

    def is_writing(self, descriptor: int) -> bool:
        """For a file that is open for reading. Until it is closed, a new writer has to wait."""
        if sys.platform != "linux":
            return False
        status = os.fstat(descriptor)
        try:
            # A new writer makes the kernel signal this process, and SIGIO would end it.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            if status.st_dev not in self._network_devices:
                return True
        except OSError:
            pass  # only root and the file's owner may take a lease
        else:
            return False
        return (status.st_dev, status.st_ino) in self._visibly_open

    @cached_property
    def _network_devices(self) -> set[int]:
        devices = set()
        with suppress(OSError):
            for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
                mount, _, kind = line.partition(b" - ")
                if kind.split()[0] in _NETWORK_FILE_SYSTEMS:
                    devices.add(os.makedev(*map(int, mount.split()[2].split(b":"))))
        return devices

    @cached_property
    def _visibly_open(self) -> set[tuple[int, int]]:
        """The files being written by those processes that this user may look into."""
        found = set()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                for link in (process / "fd").iterdir():
                    with suppress(OSError):
                        if link.lstat().st_mode & 0o200:
                            status = link.stat()
                            found.add((status.st_dev, status.st_ino))
        return found
