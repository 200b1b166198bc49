"""Verifies and describes .tsvq files and models."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import check, checked_tally
from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.archive.read.opening import archive_in
from tsvq_codec.archive.report import Report, Tally
from tsvq_codec.batch.decode.memory import memory_to_decode
from tsvq_codec.batch.inputs import SMALL_ARCHIVE_BYTES, Input, check_destination, find_archives
from tsvq_codec.batch.running import Done, Outcome, Task, run_batch
from tsvq_codec.container.framing import RecordType
from tsvq_codec.limits import MAX_MODEL_BYTES
from tsvq_codec.models.model import MAGIC as MODEL_MAGIC
from tsvq_codec.models.model import Model
from tsvq_codec.storage.location import Location, StrPath, StrPaths, Url, path_names, shown
from tsvq_codec.storage.stored_file import StoredFile
from tsvq_codec.threads import Progress, no_progress


def verify_file(
    path: StrPath | Url,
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
    with StoredFile(path) as file:
        if found := _model_in(file):
            return Report(shown(path), None, "model", len(found.data), model=found.id)
        archive = archive_in(file, model)
        with memory_to_decode(archive, threads):
            report = check(archive, threads=threads, progress=progress)
    report.input = shown(path)
    return report


def verify_files(
    inputs: StrPaths,
    *,
    model: ModelLike = None,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Iterator[Outcome]:
    """Check each input as `verify_file` does. A folder stands for the .tsvq files below it."""
    names = path_names(inputs)
    check_destination(names, None, None)
    action = partial(_verify, as_model(model))
    plan = [
        Task(e.name, e.location, None, action, small=e.is_smaller_than(SMALL_ARCHIVE_BYTES))
        if isinstance(e, Input)
        else e
        for e in find_archives(names, None)
    ]
    return run_batch(plan, threads=threads, scheduler=scheduler, progress=progress)


def _verify(
    model: ModelLike, path: Location, output: Location | None, threads: int, progress: Progress
) -> Done:
    return Done(verify_file(path, model=model, threads=threads, progress=progress))


def describe_file(path: StrPath) -> dict[str, Any]:
    """The fields of `Report`, and what a .tsvq file holds. It needs no model and decodes nothing.

    Returns
    -------
    dict
        Also has ``kind`` ("file", "folder" or "array"), ``version`` and ``model_embedded``; then
        ``shape`` (slices, channels, rows, columns) and ``dtype``, or for a folder ``contents``:
        each file's ``name``, ``bytes`` and ``mode``. A folder's ``mode`` is "lossless" if nothing
        was approximated. For a model file it has ``kind`` ("model"), ``model`` (the hash),
        ``vectors``, ``bytes_in`` and ``facts`` about its training.
    """
    with StoredFile(path) as file:
        if model := _model_in(file):
            return {
                "input": shown(path),
                "kind": "model",
                "model": model.id,
                "vectors": model.kind,
                "bytes_in": len(model.data),
                "facts": model.facts,
            }
        archive = archive_in(file)
        tally = checked_tally(archive, 1, decode=False)
        report = tally.report(archive.is_folder, archive.size)
        report.input = shown(path)
        return report.as_dict() | _holdings(archive, tally)


def _holdings(archive: Archive, tally: Tally) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "kind": "folder" if archive.is_folder else "array" if archive.is_array else "file",
        "version": archive.reader.header.version,
        "model_embedded": any(kind == RecordType.MODEL for kind, _ in archive.catalogue.shared),
    }
    if archive.is_folder:
        facts["mode"] = _folder_mode(Counter(tally.modes.values()))
        facts["contents"] = [
            {"name": name, "bytes": entry.size, "mode": entry.mode}
            for name, entry in sorted(archive.entries.items())
        ]
    elif tally.first_group:
        facts["shape"] = [tally.slices, *tally.first_group.shape[1:]]
        facts["dtype"] = tally.first_group.dtype.name
    return facts


def _folder_mode(files: Counter[str]) -> str:
    if len(files) == 1:
        return next(iter(files))
    return "lossless" if files.keys() <= {"lossless", "stored"} else "mixed"


def _model_in(file: StoredFile) -> Model | None:
    if file.read_at(0, len(MODEL_MAGIC)) != MODEL_MAGIC:
        return None
    return Model(file.read_at(0, MAX_MODEL_BYTES + 1))
