"""Verifies and describes .tsvq files."""

import os
from pathlib import Path
from typing import Any

from tsvq_codec.archive.model_store import ModelLike
from tsvq_codec.archive.reader import Archive, open_archive
from tsvq_codec.archive.report import Report, Tally
from tsvq_codec.archive.unpacking import check_array, raise_if_damaged, unpack_files
from tsvq_codec.models.model import MAGIC as MODEL_MAGIC
from tsvq_codec.models.model import Model
from tsvq_codec.storage.source import StrPath
from tsvq_codec.threads import Progress, no_progress, thread_count


def check(
    archive: Archive, threads: int | None, decode: bool, progress: Progress = no_progress
) -> Tally:
    """Raises an error unless every checksum holds and, with `decode`, every file's hash."""
    if archive.is_array:
        return check_array(archive, thread_count(threads), decode)
    result = unpack_files(archive, archive.names, thread_count(threads), None, decode, progress)
    raise_if_damaged(archive, result)
    return result.tally


def _as_model(path: StrPath) -> Model | None:
    if os.fspath(path) == "-" or not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return Model.load(Path(path)) if file.read(len(MODEL_MAGIC)) == MODEL_MAGIC else None


def verify_file(
    path: StrPath,
    *,
    model: ModelLike = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Decode a .tsvq file in full and check it, writing nothing; or check a model's checksum.

    Raises
    ------
    FormatError
        If it is damaged. For a folder archive that is a `DamageError`, whose `lost` names the
        files that cannot be restored.
    ModelError
        If its model is not found.
    """
    if named := _as_model(path):
        return Report(os.fspath(path), None, "model", len(named.data), model=named.id)
    with open_archive(path, model) as archive:
        tally = check(archive, threads, True, progress)
        return tally.report(os.fspath(path), archive.is_folder, archive.container.size)


def describe_file(path: StrPath) -> dict[str, Any]:
    """The fields of `Report`, and what a .tsvq file holds. It needs no model and decodes nothing.

    Returns
    -------
    dict
        Also has ``kind`` ("file", "folder" or "array") and ``model_embedded``; then ``shape``
        (slices, channels, rows, columns) and ``dtype``, or for a folder ``contents``: each
        file's ``name``, ``bytes`` and ``mode``. For a model file it has ``kind`` ("model"),
        ``model`` (the hash), ``vectors``, ``bytes_in`` and ``facts`` about its training.
    """
    if model := _as_model(path):
        return {
            "input": os.fspath(path),
            "kind": "model",
            "model": model.id,
            "vectors": model.kind,
            "bytes_in": len(model.data),
            "facts": model.facts,
        }
    with open_archive(path) as archive:
        tally = check(archive, 1, decode=False)
        facts = tally.report(os.fspath(path), archive.is_folder, archive.container.size).as_dict()
    facts["kind"] = "folder" if archive.is_folder else "array" if archive.is_array else "file"
    facts["model_embedded"] = archive.embedded_model is not None
    if archive.is_folder:
        facts["contents"] = [
            {"name": name, "bytes": entry.source_bytes, "mode": tally.modes[name]}
            for name, entry in sorted(archive.entries.items())
        ]
    elif tally.first_group:
        facts["shape"] = [tally.slices, *tally.first_group.shape[1:]]
        facts["dtype"] = tally.first_group.dtype.name
    return facts
