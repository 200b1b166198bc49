"""Plans the archives that `encode` writes: one for each argument, each file, or each study."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

from tsvq_codec.batch.inputs import (
    Destination,
    Expansion,
    Input,
    Outcome,
    check_arguments,
    each_once,
    failure,
    outcome_of_skipping,
)
from tsvq_codec.batch.references import referenced_by_input, references_above
from tsvq_codec.batch.runner import Task
from tsvq_codec.container.entries import Entry
from tsvq_codec.errors import TsvqError, UsageError
from tsvq_codec.formats.identify import identify
from tsvq_codec.messages import BY_STUDY, OUTPUT_DIR, REMOVE, SCHEDULER, Message
from tsvq_codec.options import EncodeOptions, needs_discarding
from tsvq_codec.storage.locate import locate, shown
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.sources import (
    InputFiles,
    Sources,
    check_local,
    input_files,
    names_bundle,
    without_bundle_suffix,
)
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location

NO_STUDY = "no-study"

_SMALL_BYTES = 1 << 20  # sources up to this size are coded about as quickly as a disk syncs
_OWN_FILE = re.compile(r".*\.tsvq|tsvq-[0-9a-f]{16}\.model", re.DOTALL)
# A UID comes from a file and becomes a file's name, so it must not be able to be a path.
_USABLE_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,127}")


@dataclass(frozen=True)
class EncodeTask(Task):
    """One archive to write.

    Attributes
    ----------
    sources : Sources, optional
        By default they are all that the input holds when the task starts.
    is_argument : bool
        Whether the user named the input. Only then must a file be an image, or a zip or tar file.
    referenced : frozenset of bytes
        Those of its SOPInstanceUIDs that objects outside these sources point to.
    known : list of Entry, optional
        What the catalog says that the output holds now.
    """

    sources: Sources | None = None
    is_argument: bool = False
    referenced: frozenset[bytes] = frozenset()
    known: list[Entry] | None = None


Plan = Iterator[EncodeTask | Outcome]


def plan_archives(names: Sequence[str], options: EncodeOptions, temporaries: ExitStack) -> Plan:
    """Unpacked zip and tar files last until `temporaries` is closed."""
    _check_inputs(names, options)
    if options.by:
        yield from _plan_studies(names, options, temporaries)
        return
    wanted = _is_foreign if options.each else None
    expansion = Expansion(options.output_dir, options.relative_to, wanted, options.exclude)
    entries = each_once(list(map(expansion.of, names)))
    inputs = [entry.location for entry in entries if isinstance(entry, Input)]
    referenced = referenced_by_input(inputs) if options.changes_uids else {}
    for entry in entries:
        if not isinstance(entry, Input):
            yield entry
            continue
        uids = referenced.get(entry.location, frozenset())
        try:
            if options.each and not entry.name_below and names_bundle(entry.location):
                yield from list(_plan_each_in_bundle(entry, uids, options, temporaries))
            else:
                yield task_for(entry, uids, options)
        except (OSError, TsvqError) as error:
            yield failure(entry.name, error)


def task_for(entry: Input, referenced: frozenset[bytes], options: EncodeOptions) -> EncodeTask:
    is_argument = not entry.name_below
    is_bundle = is_argument and names_bundle(entry.location)
    output = entry.output(
        options.output,
        lambda name: (without_bundle_suffix(name) if is_bundle else name) + ARCHIVE_SUFFIX,
    )
    task = EncodeTask.of(entry, output, _SMALL_BYTES)
    return replace(task, is_argument=is_argument, referenced=referenced)


def _check_inputs(names: Sequence[str], options: EncodeOptions) -> None:
    check_arguments(names, options.output, options.output_dir)
    if options.by and "-" in names:
        raise UsageError(Message(BY_STUDY, " needs files, not streams"))
    if options.relative_to is not None:
        check_local(locate(options.relative_to))
    if (options.remove or options.scheduler) and any(map(_is_bundle, names)):
        if options.keeps_bytes:
            raise needs_discarding("destroys a zip or tar file, whose own bytes do not come back")
        if options.each or options.by:
            asked = REMOVE if options.remove else SCHEDULER
            raise UsageError(Message(asked, " needs one archive for each zip or tar file"))


def _is_bundle(name: str) -> bool:
    with suppress(OSError, TsvqError):
        return names_bundle(locate(name))
    return False


def _is_foreign(name: str) -> bool:
    """Whether a file's own name is not that of an archive or a model's copy."""
    return not _OWN_FILE.fullmatch(name)


def _plan_each_in_bundle(
    entry: Input, referenced: frozenset[bytes], options: EncodeOptions, temporaries: ExitStack
) -> Plan:
    """Its files' archives go into a folder that is named like the bundle."""
    bundle = entry.location
    found = temporaries.enter_context(input_files(bundle, options.exclude))
    yield from (outcome_of_skipping(bundle, each) for each in found.skipped)
    beside = entry.destination or Destination(bundle.parent)
    top = beside.below(without_bundle_suffix(bundle.name))
    for file in found.files:
        *parents, own_name = file.name.split("/")
        destination = top
        for parent in parents:
            destination = destination.below(parent)
        name, output = (
            f"{entry.name}/{file.name}",
            destination.folder / f"{own_name}{ARCHIVE_SUFFIX}",
        )
        yield _task_of_sources(
            name, bundle, output, destination, found.one(file, output), referenced
        )


def _task_of_sources(
    name: str,
    argument: Location,
    output: Location,
    destination: Destination,
    sources: Sources,
    referenced: frozenset[bytes],
) -> EncodeTask:
    small = sum(file.size for file in sources.files) <= _SMALL_BYTES
    return EncodeTask(
        name, argument, output, destination.to_make, small, sources, referenced=referenced
    )


@dataclass
class _Study:
    argument: str = ""  # the first that has any of its files
    files: list[tuple[Source, InputFiles]] = field(default_factory=list)
    instances: set[bytes] = field(default_factory=set)  # kept only where references matter


def _plan_studies(names: Sequence[str], options: EncodeOptions, temporaries: ExitStack) -> Plan:
    """A task for each study, and an outcome for each file that cannot be part of one."""
    destination = _destination_of_studies(names, options)
    relative_to = None if options.relative_to is None else locate(options.relative_to)
    studies: dict[str, _Study] = defaultdict(_Study)
    pointed_to: set[bytes] = set()
    seen: set[Location] = set()
    for name in names:
        try:
            location = locate(name)
            # A cluster's workers have another working folder.
            listed = input_files(location.absolute(), options.exclude, follow_link=True)
            found = temporaries.enter_context(listed)
            yield from (outcome_of_skipping(location, each) for each in found.skipped)
            found = found.as_folder(relative_to)
        except (OSError, TsvqError) as error:
            yield failure(shown(name), error)
            continue
        if options.changes_uids:
            pointed_to |= references_above(location)
        for file in found.files:
            if not _is_foreign(file.name.rpartition("/")[2]):
                continue
            if len(names) > 1:  # One input may be named twice, or lie within another.
                if (place := found.location_of(file).real()) in seen:
                    continue
                seen.add(place)
            try:
                info = identify(file, options.changes_uids)
            except (OSError, TsvqError) as error:
                yield failure(str(location / file.name), error)
                continue
            uid = info.identifiers.study
            study = studies[uid if _USABLE_UID.fullmatch(uid) else NO_STUDY]
            study.argument = study.argument or name
            study.files.append((file, found))
            if options.changes_uids and info.image:
                study.instances.add(info.image.uid)
            pointed_to |= info.references
    for uid, study in sorted(studies.items()):
        yield _task_of_study(uid, study, destination, frozenset(study.instances & pointed_to))


def _task_of_study(
    uid: str, study: _Study, destination: Destination, referenced: frozenset[bytes]
) -> EncodeTask | Outcome:
    name = f"{study.argument} ({'no study' if uid == NO_STUDY else f'study {uid}'})"
    output = destination.folder / f"{uid}{ARCHIVE_SUFFIX}"
    try:
        sources = Sources.of_parts(study.files, output)
    except (OSError, TsvqError) as error:
        return failure(name, error)
    return _task_of_sources(name, locate(study.argument), output, destination, sources, referenced)


def _destination_of_studies(names: Sequence[str], options: EncodeOptions) -> Destination:
    if options.output_dir is not None:
        return Destination.of(options.output_dir)
    inputs = [check_local(locate(name)) for name in names or ["."]]
    if len({each.real().parent for each in inputs}) > 1:
        raise UsageError(Message("these inputs lie in different folders: give ", OUTPUT_DIR))
    return Destination(inputs[0].beside(lambda name: name + ARCHIVE_SUFFIX).parent)
