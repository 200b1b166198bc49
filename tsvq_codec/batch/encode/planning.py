"""Compresses many files and folders: checks what is asked, and plans a task for each archive."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.report import Report
from tsvq_codec.batch.encode.encoding import Request, archive_location, encode_input, encode_sources
from tsvq_codec.batch.encode.existing import FORCE, UPDATE
from tsvq_codec.batch.encode.references import referenced_by_input
from tsvq_codec.batch.encode.sources import SMALL_BYTES, Sources, local_input, names_bundle
from tsvq_codec.batch.inputs import (
    OUTPUT,
    OUTPUT_DIR,
    RELATIVE_TO,
    SUFFIX,
    Destination,
    Input,
    check_destination,
    expand,
    is_foreign,
    problems_in,
)
from tsvq_codec.batch.running import REMOVE, Action, Outcome, Task, failure, run_batch
from tsvq_codec.errors import TsvqError, UsageError
from tsvq_codec.messages import Message, Notice, NoticeKind, option
from tsvq_codec.storage.bundles import unpacked
from tsvq_codec.storage.listing import Listing
from tsvq_codec.storage.location import StrPath, locate
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import Progress, thread_count

_EACH, _BY = option("each=True", "--each"), option("by='study'", "--by study")
_SKIP = option("skip_existing=True", "--skip-existing")
_DISCARD = option("discard_originals=True", "--discard-originals")
_SCHEDULER = option("scheduler", "--scheduler")


def encode_batch(
    names: Sequence[str],
    request: Request,
    *,
    output: StrPath | None,
    output_dir: StrPath | None,
    relative_to: StrPath | None,
    each: bool,
    by: str | None,
    discard_originals: bool,
    scheduler: str | None,
    progress: Progress,
) -> Iterator[Outcome]:
    """Does the work of `encode_files`. Usage errors are raised before anything is done."""
    check_destination(names, output, output_dir)
    _check_layout(names, output, output_dir, relative_to, each, by)
    _check_safety(names, request, discard_originals)
    if (each or by) and (request.remove or scheduler) and any(map(_is_bundle, names)):
        asked = REMOVE if request.remove else _SCHEDULER
        raise UsageError(Message(asked, " needs one archive for each zip or tar file"))
    if not scheduler:
        options = replace(request.options, threads=thread_count(request.options.threads))
        request = replace(request, options=options)
    with ExitStack() as temporaries:
        if by:
            from tsvq_codec.batch.encode.studies import plan_studies

            action_for, changes_uids = partial(_action, request), request.options.changes_uids
            plan = plan_studies(
                names, output_dir, relative_to, changes_uids, action_for, temporaries
            )
        else:
            entries = list(expand(names, output_dir, is_foreign if each else None, relative_to))
            plan = _plan_inputs(entries, request, output, each, temporaries)
        outcomes = run_batch(
            list(plan),
            threads=request.options.threads,
            scheduler=scheduler,
            progress=progress,
            remove=request.remove,
        )
        return _finishing(outcomes, request.options, temporaries.pop_all())


def unused_model_notices(options: EncodeOptions) -> list[Notice]:
    if options.model is None or options.quantized:
        return []
    reason = "the model is not used: lossless and bounded coding have their own, built in"
    return [Notice(NoticeKind.REMARK, reason)]


def _finishing(
    outcomes: Iterator[Outcome], options: EncodeOptions, temporaries: ExitStack
) -> Iterator[Outcome]:
    said_once = unused_model_notices(options)
    with temporaries:
        for outcome in outcomes:
            if said_once and isinstance(outcome, Report):
                outcome.notices.append(said_once.pop())
            yield outcome


def _check_layout(
    names: Sequence[str],
    output: StrPath | None,
    output_dir: StrPath | None,
    relative_to: StrPath | None,
    each: bool,
    by: str | None,
) -> None:
    if by not in (None, "study"):
        raise UsageError("by must be 'study'")
    if each and by:
        raise UsageError(Message("give ", _EACH, " or ", _BY, ", not both"))
    if (each or by) and output is not None:
        asked = _EACH if each else _BY
        raise UsageError(Message(asked, " writes many files: use ", OUTPUT_DIR, ", not ", OUTPUT))
    if by and "-" in names:
        raise UsageError(Message(_BY, " needs files, not streams"))
    if output is not None and os.fspath(output).endswith("/"):
        raise UsageError(Message(OUTPUT, " names a file; use ", OUTPUT_DIR, " for a folder"))
    if relative_to is not None:
        local_input(locate(relative_to))
        if output_dir is None and not by:
            raise UsageError(Message(RELATIVE_TO, " needs ", OUTPUT_DIR))


def _check_safety(names: Sequence[str], request: Request, discard_originals: bool) -> None:
    options = request.options
    if request.skip_existing and (options.force or request.update):
        other = FORCE if options.force else UPDATE
        raise UsageError(Message("give ", other, " or ", _SKIP, ", not both"))
    if request.remove and not options.verify:
        no_verify = option("verify=False", "--no-verify")
        raise UsageError(Message(REMOVE, " does not go with ", no_verify))
    if not request.remove or discard_originals:
        return
    if not options.lossless:
        loss = "after lossy coding destroys the originals"
    elif options.transcode:
        loss = "after transcoding destroys the original bytes"
    elif any(map(_is_bundle, names)):
        loss = "destroys a zip or tar file, whose own bytes do not come back"
    else:
        return
    raise UsageError(Message(REMOVE, f" {loss}, so it needs ", _DISCARD))


def _is_bundle(name: str) -> bool:
    with suppress(OSError, TsvqError):
        return names_bundle(locate(name))
    return False


def _action(request: Request, sources: Sources, referenced: frozenset[bytes]) -> Action:
    return partial(encode_sources, replace(request, referenced=referenced), sources)


def _plan_inputs(
    entries: Sequence[Input | Outcome],
    request: Request,
    output: StrPath | None,
    each: bool,
    temporaries: ExitStack,
) -> Iterator[Task | Outcome]:
    inputs = [entry.location for entry in entries if isinstance(entry, Input)]
    referenced = referenced_by_input(inputs) if request.options.changes_uids else {}
    for entry in entries:
        if not isinstance(entry, Input):
            yield entry
            continue
        uids = referenced.get(entry.location)
        own = replace(request, referenced=uids) if uids else request
        found_in_folder = entry.found_in is not None
        if each and not found_in_folder and _is_bundle(entry.name):
            try:
                yield from list(_plan_each_in_bundle(entry, own, temporaries))
            except (OSError, TsvqError) as error:
                yield failure(entry.name, error)
            continue
        action = partial(encode_input, own, None if found_in_folder else entry.name)
        default = partial(archive_location, open_bundles=not found_in_folder)
        yield entry.task(output, default, action, entry.is_smaller_than(SMALL_BYTES))


def _plan_each_in_bundle(
    entry: Input, request: Request, temporaries: ExitStack
) -> Iterator[Task | Outcome]:
    """Its files' archives go into a folder that is named like the bundle."""
    bundle = Source.of(local_input(entry.location))
    listing = temporaries.enter_context(unpacked(bundle))
    yield from problems_in(bundle.path, listing)
    beside = entry.destination or Destination(bundle.path.parent)
    top = beside.below(archive_location(bundle.path).name.removesuffix(SUFFIX))
    for file in listing.files:
        *parents, own_name = file.name.split("/")
        destination = top
        for parent in parents:
            destination = destination.below(parent)
        output = destination.folder / f"{own_name}{SUFFIX}"
        sources = Sources.of_bundle(bundle, Listing([replace(file, name="")]), output)
        name, action = f"{entry.name}/{file.name}", partial(encode_sources, request, sources)
        yield Task(name, bundle.path, output, action, destination.to_make, file.size <= SMALL_BYTES)
