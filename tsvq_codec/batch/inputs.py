"""Turns a command's arguments into single inputs, each with the folder that its output goes to."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tsvq_codec.archive.report import Report
from tsvq_codec.batch.running import Action, Outcome, Task, failure
from tsvq_codec.errors import TsvqError, UsageError
from tsvq_codec.storage.safe_write import STANDARD_STREAM
from tsvq_codec.storage.source import Source, StrPath, walk


class Input(NamedTuple):
    path: str
    folders: tuple[tuple[Path, int], ...]  # to make, with modes; the last one takes the output
    found_in: str | None = None  # the folder argument that it lies below

    def task(
        self, output: Path | None, default: Callable[[str], Path], action: Action
    ) -> Task | Outcome:
        try:
            place = output or default(self.path)
        except (OSError, TsvqError) as error:
            return failure(self.path, error)
        if self.folders and place != STANDARD_STREAM:
            place = self.folders[-1][0] / place.name
        return Task(self.path, place, action, self.folders)


def check_destination(
    names: Sequence[str], output: StrPath | None, output_dir: StrPath | None
) -> None:
    if output is not None and output_dir is not None:
        raise UsageError("give -o or --output-dir, not both")
    if output is not None and len(names) > 1:
        raise UsageError("-o takes one input; use --output-dir for several")
    if "" in (os.fspath(place) for place in (output, output_dir) if place is not None):
        raise UsageError("the output's name is empty")
    if "-" in names and (len(names) > 1 or output_dir is not None):
        raise UsageError("standard input must be the only input, and its output is named with -o")


def expand(
    names: Sequence[str], output_dir: StrPath | None, wanted: Callable[[Source], bool] | None
) -> Iterator[Input | Outcome]:
    """With `wanted`, a folder stands for those files below it, mirrored under `output_dir`."""
    top = () if output_dir is None else ((Path(output_dir), 0o777),)
    for name in names:
        if wanted is None or name == "-" or not os.path.isdir(name) or os.path.islink(name):  # noqa: PTH112, PTH114
            yield Input(name, top)
            continue
        try:
            tree = walk(Path(name))
        except (OSError, TsvqError) as error:
            yield failure(name, error)
            continue
        for below, cause in tree.unreadable:
            yield failure(str(Path(name, below)), cause)
        for below, reason in tree.left_out:
            yield Report(str(Path(name, below)), None, "skipped", notices=[f"left out: {reason}"])
        mirrors: dict[str, tuple[tuple[Path, int], ...]] = {}
        for folder in tree.folders if top else ():
            parent, _, last = folder.name.rpartition("/")
            above = mirrors[parent] if folder.name else top
            place = above[-1][0] / (last or Path(name).resolve().name)
            mirrors[folder.name] = (*above, (place, folder.mode & 0o777 | 0o700))
        for file in filter(wanted, tree.files):
            yield Input(str(file.path), mirrors.get(file.name.rpartition("/")[0], ()), name)
