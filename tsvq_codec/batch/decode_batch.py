"""Restores or verifies many .tsvq files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.archive.report import Report
from tsvq_codec.batch.checking import verify_file
from tsvq_codec.batch.decode_options import DecodeOptions
from tsvq_codec.batch.decoding import decode_one, restored_path
from tsvq_codec.batch.inputs import Input, check_destination, find_archives
from tsvq_codec.batch.running import Done, Outcome, Task, run_batch
from tsvq_codec.errors import UsageError
from tsvq_codec.storage.location import Location
from tsvq_codec.storage.source import StrPath, StrPaths, path_names
from tsvq_codec.threads import Progress, no_progress


def decode_files(
    inputs: StrPaths,
    *,
    output: StrPath | None = None,
    output_dir: StrPath | None = None,
    skip_existing: bool = False,
    remove: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Iterator[Outcome]:
    """Restore each input as `decode_file` does. A folder stands for the .tsvq files below it.

    The other arguments and the result are those of `encode_files`.
    """
    settled = DecodeOptions(**{**options, "model": as_model(options.get("model"))})
    names = path_names(inputs)
    check_destination(names, output, output_dir)
    if remove and (settled.pictures or settled.only):
        raise UsageError("--rm needs everything restored: not --only, --partial or --format png")
    if skip_existing and settled.force:
        raise UsageError("give -f or --skip-existing, not both")
    if scheduler and settled.reference is not None:
        settled = replace(settled, reference=Path(settled.reference).absolute())
    entries = list(find_archives(names, output_dir))
    if output is not None and any(isinstance(e, Input) and e.found_in for e in entries):
        raise UsageError("a folder of .tsvq files needs --output-dir, not -o")
    named, default = (
        output,
        lambda location: restored_path(str(location), settled),
    )
    return run_batch(
        [
            e.task(named, default, partial(_decode, _options_for(e, settled), skip_existing))
            if isinstance(e, Input)
            else e
            for e in entries
        ],
        threads=settled.threads,
        scheduler=scheduler,
        progress=progress,
        remove=remove,
    )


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
        Task(e.name, e.location, None, action) if isinstance(e, Input) else e
        for e in find_archives(names, None)
    ]
    return run_batch(plan, threads=threads, scheduler=scheduler, progress=progress)


def _options_for(entry: Input, options: DecodeOptions) -> DecodeOptions:
    """A file found in a folder has its original at the same place below the reference."""
    if options.reference is None or entry.found_in is None:
        return options
    below = entry.name_below.removesuffix(".tsvq")
    return replace(options, reference=Path(options.reference, below))


def _decode(
    options: DecodeOptions,
    skip_existing: bool,
    path: Location,
    output: Location | None,
    threads: int,
    progress: Progress,
) -> Done:
    assert isinstance(output, Path)
    if skip_existing and output.exists():
        return Done(Report("", None, "skipped"))
    return Done(*decode_one(str(path), output, replace(options, threads=threads), progress))


def _verify(
    model: ModelLike, path: Location, output: Location | None, threads: int, progress: Progress
) -> Done:
    return Done(verify_file(str(path), model=model, threads=threads, progress=progress))
