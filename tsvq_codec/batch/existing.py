"""Decides what `encode` does about output that exists, so that no only copy is ever dropped.

Nothing here reads or writes. The table of these rules in docs/commands.md can be read off `decide`.
"""

from dataclasses import dataclass
from enum import Enum, auto

from tsvq_codec.options import EncodeOptions


class Found(Enum):
    """What is at the output's name."""

    ARCHIVE = auto()  # of one file if the input is one file, and of a folder if it is a folder
    OTHER_FORM = auto()  # the archive of a folder where the input is one file, or the reverse
    ARRAY = auto()
    DAMAGED = auto()  # an archive whose list of files cannot be read
    JUNK = auto()  # an empty file, or one that is named like an archive and is none
    OTHER_FILE = auto()  # under any other name than an archive's, it may well be an image


@dataclass(frozen=True)
class Existing:
    """What an archive that exists is to the present files.

    Attributes
    ----------
    holds_some : bool
        It has some of them, as this command would have kept them, or better.
    lacks_some : bool
        It has nothing under some of their names, or just the start of a file that has grown since.
    differs : bool
        Under some of their names it has another file.
    too_coarse : bool
        Of some of them it has a copy that may have more loss than is asked now.
    has_only_copies : bool
        Replacing it, or with `update` the files that differ, would drop a file that no present
        one stands for. This matters only with `force`.
    """

    found: Found
    holds_some: bool = False
    lacks_some: bool = False
    differs: bool = False
    too_coarse: bool = False
    has_only_copies: bool = False


class Action(Enum):
    """With `remove`, the files that the archive then holds go. Others stay, and are an error."""

    REPLACE = auto()  # Write a new archive in its place.
    ADD = auto()  # Add the files that it lacks. With `force`, also replace those that differ.
    KEEP = auto()  # Write nothing.
    REFUSE_UNKNOWN = auto()  # It is no archive of this form, or what it holds is not known.
    REFUSE_INCOMPLETE = auto()  # It does not hold the present files, and may not be changed.
    REFUSE_LOSS = auto()  # Changing it would drop an only copy.


def overwrites_anything(options: EncodeOptions) -> bool:
    """A user who names the output and insists means to replace it, unless sources are to go."""
    return options.force and options.output is not None and not (options.remove or options.update)


def may_exist(options: EncodeOptions) -> bool:
    """Without one of these options, output that exists is an error, and is not even read."""
    return options.force or options.update or options.skip_existing or options.remove


def decide(existing: Existing, options: EncodeOptions) -> Action:
    """For a command of which `may_exist` holds, and `overwrites_anything` does not."""
    replaces = options.force and not options.update
    is_complete = not (existing.lacks_some or existing.differs or existing.too_coarse)
    if existing.found is Found.JUNK and options.force:
        return Action.REPLACE
    if existing.found is Found.OTHER_FORM and replaces:
        return Action.REFUSE_LOSS if existing.has_only_copies else Action.REPLACE
    if existing.found is not Found.ARCHIVE:
        return Action.REFUSE_UNKNOWN
    if replaces:
        if not existing.has_only_copies:
            return Action.REPLACE
        # This finishes a removal that was interrupted.
        is_done = options.remove and existing.holds_some and is_complete
        return Action.KEEP if is_done else Action.REFUSE_LOSS
    if is_complete:
        return Action.KEEP
    if options.force:
        return Action.REFUSE_LOSS if existing.has_only_copies else Action.ADD
    if existing.differs or (existing.too_coarse and options.lossless):
        return Action.REFUSE_INCOMPLETE
    if options.update and existing.lacks_some:
        return Action.ADD
    if options.remove:
        return Action.KEEP if existing.holds_some else Action.REFUSE_INCOMPLETE
    return Action.KEEP if options.update else Action.REFUSE_INCOMPLETE
