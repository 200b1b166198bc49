"""Compresses many files and folders."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tsvq_codec.archive.model_store import as_model
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.report import Report
from tsvq_codec.batch.encoding import archive_path, encode_one
from tsvq_codec.batch.inputs import Input, check_destination, expand
from tsvq_codec.batch.running import Done, Outcome, run_batch
from tsvq_codec.errors import UsageError
from tsvq_codec.formats.dicom.references import references_above, references_near, references_of
from tsvq_codec.storage.location import Location
from tsvq_codec.storage.source import Source, StrPath, StrPaths, path_names
from tsvq_codec.threads import Progress, no_progress

_OWN_FILE = re.compile(r".*\.tsvq(-part)?|tsvq-[0-9a-f]{16}\.model", re.DOTALL)


def encode_files(
    inputs: StrPaths,
    *,
    output: StrPath | None = None,
    output_dir: StrPath | None = None,
    each: bool = False,
    skip_existing: bool = False,
    remove: bool = False,
    discard_originals: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Iterator[Outcome]:
    """Compress each input as `encode_file` does. The work is done as the results are taken.

    Parameters
    ----------
    inputs : path, or iterable of paths
    output, output_dir : path, optional
        The output of a single input, or the folder for all; by default beside each input.
    each : bool
        One .tsvq file for every file below a folder, in a mirrored tree.
    skip_existing : bool
        Pass over an input whose output exists.
    remove : bool
        Remove what was archived, once its output is verified and on disk.
    discard_originals : bool
        Allow `remove` with a lossy target or model.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the same files.
    progress, **options
        As for `encode_file`.

    Returns
    -------
    iterator of Report or Failure
        One for each input, in order.
    """
    settled, names = (
        EncodeOptions(**{**options, "model": as_model(options.get("model"))}),
        path_names(inputs),
    )
    check_destination(names, output, output_dir)
    if each and output is not None:
        raise UsageError("--each writes many files: use --output-dir, not -o")
    if str(output).endswith("/"):
        raise UsageError("-o names a file; use --output-dir for a folder")
    if remove and not settled.verify:
        raise UsageError("--rm does not go with --no-verify")
    if remove and not (settled.lossless or discard_originals):
        raise UsageError("--rm after lossy coding destroys the originals: add --discard-originals")
    if skip_existing and settled.force:
        raise UsageError("give -f or --skip-existing, not both")
    entries = list(expand(names, output_dir, _is_foreign if each else None))
    found = [entry for entry in entries if isinstance(entry, Input)]
    referenced = _referenced(found) if settled.changes_uids else {}

    def plan(entry: Input) -> Any:
        uids = referenced.get(entry.name, frozenset())
        action = partial(_encode, skip_existing, settled, uids, entry.found_in is not None)
        return entry.task(output, lambda p: archive_path(str(p)), action)

    return run_batch(
        [plan(entry) if isinstance(entry, Input) else entry for entry in entries],
        threads=settled.threads,
        scheduler=scheduler,
        progress=progress,
        remove=remove,
    )


def _is_foreign(name: str) -> bool:
    return not _OWN_FILE.fullmatch(name)


def _referenced(inputs: list[Input]) -> dict[str, frozenset[bytes]]:
    """For each file, its own UID if another input, or an object beside a named file, has it."""
    pointed_to: set[bytes] = set()
    own: dict[bytes, list[str]] = defaultdict(list)
    neighbourhoods = set()
    for entry in inputs:
        with suppress(OSError):
            if entry.name != "-" and Path(entry.name).is_file():
                uid, references = references_of(Source.of(Path(entry.name)))
                own[uid].append(entry.name)
                pointed_to |= references
                if entry.found_in is None:
                    neighbourhoods.add(Path(entry.name).parent)
    pointed_to.update(*map(references_near, neighbourhoods))
    for folder in {entry.found_in for entry in inputs}:
        pointed_to |= references_above(Path(str(folder))) if folder else set()
    return {path: frozenset([uid]) for uid in own.keys() & pointed_to for path in own[uid]}


def _encode(
    skip_existing: bool,
    options: EncodeOptions,
    referenced: frozenset[bytes],
    any_file: bool,
    path: Location,
    output: Location | None,
    threads: int,
    progress: Progress,
) -> Done:
    assert isinstance(output, Path)
    if skip_existing and output.exists():
        return Done(Report("", None, "skipped"))
    options = replace(options, threads=threads)
    return Done(*encode_one(str(path), output, options, referenced, any_file, progress))
