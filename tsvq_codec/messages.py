"""Text for users. It names an option as its reader would write it, in Python or in a shell."""

from enum import Enum
from typing import Any


class Message(str):
    """Text for a Python caller, with a second wording for a user of the command."""

    for_command: str

    def __new__(cls, *parts: str) -> "Message":
        message = super().__new__(cls, "".join(parts))
        message.for_command = "".join(map(for_command, parts))
        return message


def for_command(text: str) -> str:
    """The wording for the command line. Plain text has only one wording."""
    return text.for_command if isinstance(text, Message) else text


def option(keyword: str, flag: str) -> Message:
    """An option's two names, as in ``option("force=True", "-f")``, to be part of a `Message`."""
    message = Message(keyword)
    message.for_command = flag
    return message


# The names of the options that several modules speak of.
BY_STUDY = option("by='study'", "--by study")
CATALOG = option("catalog", "--catalog")
DISCARD_ORIGINALS = option("discard_originals=True", "--discard-originals")
EACH = option("each=True", "--each")
FORCE = option("force=True", "-f")
NO_VERIFY = option("verify=False", "--no-verify")
OUTPUT = option("output", "-o")
OUTPUT_DIR = option("output_dir", "--output-dir")
PARTIAL = option("partial=True", "--partial")
RELATIVE_TO = option("relative_to", "--relative-to")
REMOVE = option("remove=True", "--rm")
SCHEDULER = option("scheduler", "--scheduler")
SKIP_EXISTING = option("skip_existing=True", "--skip-existing")
UPDATE = option("update=True", "--update")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class NoticeKind(Enum):
    """What happened to a file. The value is the start of the notice's text."""

    STORED = "stored byte for byte"
    KEPT_EXACT = "kept exact"
    LEFT_OUT = "left out"
    NOT_REMOVED = "not removed"
    WARNING = "warning"
    REMARK = ""


class Notice(Message):
    """Something that a user should know of a success. It reads "NAME: KIND: REASON".

    Attributes
    ----------
    kind : NoticeKind
    reason : str
    name : str
        The file within a folder that it is about, or else empty.
    """

    kind: NoticeKind
    reason: str
    name: str

    def __new__(cls, kind: NoticeKind, reason: str, name: str = "") -> "Notice":
        prefix = "".join(f"{part}: " for part in (name, kind.value) if part)
        notice = str.__new__(cls, prefix + reason)
        notice.for_command = prefix + for_command(reason)
        notice.kind, notice.reason, notice.name = kind, reason, name
        return notice

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, self.reason, self.name

    def about(self, name: str) -> "Notice":
        """The same notice, for the file with this name."""
        return Notice(self.kind, self.reason, name)
