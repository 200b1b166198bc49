"""`remove`: erases files from archives, so that nothing of their headers or pixels remains."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from tsvq_codec.archive.archive import Archive, archive_in, own_name
from tsvq_codec.archive.check import check
from tsvq_codec.archive.report import Failure
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.inputs import Input, check_arguments, failure, nothing_selected
from tsvq_codec.batch.list import ListedFile, archives_to_search, search, select
from tsvq_codec.batch.mentions import Traces, may_hide_patient
from tsvq_codec.container.entries import Entry
from tsvq_codec.errors import InputError, TsvqError, UsageError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.image import parts_of
from tsvq_codec.messages import Message, Notice, NoticeKind, option
from tsvq_codec.options import EncodeOptions
from tsvq_codec.selection import Selection
from tsvq_codec.storage.listing import parent_name, with_parents
from tsvq_codec.storage.locate import locate, real_locations
from tsvq_codec.storage.store import Location, StoredFile, StrPath, Version, retry_on_conflict
from tsvq_codec.threads import thread_count

if TYPE_CHECKING:
    from tsvq_codec.catalog.catalog import Catalog
    from tsvq_codec.catalog.entering import Contents

_LISTS_OTHERS = Notice(NoticeKind.REMARK, "it stays, and may still name what was erased")
_DRAFT = Notice(NoticeKind.NOT_REMOVED, "it may hold a copy; delete it unless a run is at work")
_STAYS = Message(
    " stays, and names the patient; to erase it too, give this archive and ",
    option("only", "--only"),
)
_PICKS_ONE = Message(option("issuer", "--issuer"), " or ", option("study", "--study"))


@dataclass
class Erasure:
    """What is selected in one archive.

    Attributes
    ----------
    files : list of ListedFile
    is_gone : bool
        Whether the archive itself was removed, since it held nothing else.
    notices : list of Notice
    """

    found: Input = field(repr=False)
    entries: list[Entry] = field(repr=False)
    named_folders: list[str] = field(default_factory=list, repr=False)
    is_gone: bool = False
    notices: list[Notice] = field(default_factory=list)

    @property
    def archive(self) -> str:
        return self.found.name

    @property
    def files(self) -> list[ListedFile]:
        return [ListedFile.of(self.archive, entry) for entry in self.entries]


class Person(NamedTuple):
    patient: str
    name: str
    birth_date: str
    issuer: str

    def is_other_than(self, other: "Person") -> bool:
        """For two with one ID. Names change, so they count only if nothing else can be compared."""
        pairs = [(self.issuer, other.issuer), (self.birth_date, other.birth_date)]
        if known := [one != another for one, another in pairs if one and another]:
            return any(known)
        words, other_words = (
            set(re.findall(r"\w\w+", each.name.casefold())) for each in (self, other)
        )
        return bool(words and other_words) and words.isdisjoint(other_words)

    def __str__(self) -> str:
        born, issuer = self.birth_date or "on an unknown date", self.issuer or "unknown"
        return f"{self.name or 'no name'}, born {born}, issuer {issuer}"


@dataclass
class ErasurePlan:
    """What `remove` will do, for the user to agree to.

    Attributes
    ----------
    failures : list of Failure
        Why the patient may not be gone afterwards: places that were not searched, and files that
        name the patient and are not selected.
    is_refused : bool
        Whether the selectors are ambiguous, so that nothing at all may be erased.
    within : sequence of Location
        The part of the catalog that was searched, if it was not all of it.
    """

    selection: Selection
    erasures: list[Erasure] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    is_refused: bool = False
    within: Sequence[Location] = ()

    @property
    def people(self) -> list[Person]:
        found = {entry.identifiers for erasure in self.erasures for entry in erasure.entries}
        people = {Person(each.patient, each.name, each.birth_date, each.issuer) for each in found}
        return sorted(person for person in people if any(person))


def plan_erasure(
    names: Sequence[str], selection: Selection, catalog: "Catalog | None", threads: int | None
) -> ErasurePlan:
    """A catalog is refreshed first, so that a stale one hides nothing."""
    check_arguments(names)
    if not selection:
        raise UsageError("give at least one selector")
    scope = cataloguing.Scope.of(names, catalog)
    plan = ErasurePlan(selection, failures=scope.refresh(threads), within=[*map(locate, names)])
    archives = archives_to_search(scope.others)
    suspects: dict[str, Input] = {}  # the archives that may have unselected files of the patient
    if scope.catalog:
        holders = scope.catalog.archives(replace(selection, issuer=()), scope.within)
        archives += scope.inputs(known for known in holders if not known.is_missing)
        unidentified = scope.catalog.archives(Selection(patient=("",)), scope.within)
        suspects = {each.name: each for each in scope.inputs(unidentified)}

    def erasure_in(found: Input, archive: Archive) -> list[Erasure]:
        if found.location.is_stream:
            raise InputError("a stream cannot be changed")
        series = [] if archive.is_array else archive.series
        if any(may_hide_patient(each.identifiers, selection) for each in series):
            suspects[found.name] = found
        entries, selected = select(found, archive, selection)
        if not (entries or selected.folders):
            return []
        notices = [Notice(NoticeKind.REMARK, "no such file", name) for name in selected.unmatched]
        return [Erasure(found, entries, selected.folders, notices=notices)]

    for result in search(archives, erasure_in):
        if isinstance(result, Failure):
            plan.failures.append(result)
        else:
            plan.erasures.append(result)
    if ambiguities := list(_ambiguities(plan)):
        return ErasurePlan(selection, failures=[*plan.failures, *ambiguities], is_refused=True)
    if not (plan.erasures or plan.failures):
        plan.failures.append(nothing_selected(names or ["the catalog"]))
    if plan.erasures:
        for patient in sorted(set(selection.patient) - {person.patient for person in plan.people}):
            plan.erasures[0].notices.append(Notice(NoticeKind.REMARK, "no such patient", patient))
    traces = Traces((e.identifiers for each in plan.erasures for e in each.entries), selection)
    if traces:
        failed = {each.input for each in plan.failures}
        unsearched = [suspects[name] for name in sorted(suspects.keys() - failed)]
        plan.failures += search(unsearched, partial(_mentions, plan, traces, thread_count(threads)))
    if plan.erasures:
        _look_at_drafts(plan, traces, archives)
    return plan


def _ambiguities(plan: ErasurePlan) -> Iterator[Failure]:
    selection = plan.selection
    if not selection.patient or selection.study or selection.series or selection.instance:
        return  # A UID says which files are meant.
    alike: dict[tuple[str, str], list[Person]] = defaultdict(list)
    for person in plan.people:
        alike[person.patient, person.issuer if selection.issuer else ""].append(person)
    for (patient, _), people in alike.items():
        if any(one.is_other_than(other) for one, other in combinations(people, 2)):
            text = f"it is the ID of several people ({'; '.join(map(str, people))}): pick one with "
            yield Failure(f"patient {patient}", Message(text, _PICKS_ONE))


def _mentions(
    plan: ErasurePlan, traces: Traces, threads: int, found: Input, archive: Archive
) -> list[Failure]:
    erased = [e.name for each in plan.erasures if each.archive == found.name for e in each.entries]
    names = [] if archive.is_array else traces.files_in(archive, erased, threads)
    return [
        Failure(found.name, Message(name or own_name(found.location), _STAYS)) for name in names
    ]


def _look_at_drafts(plan: ErasurePlan, traces: Traces, searched: Sequence[Input | Failure]) -> None:
    """A run that was killed may have left a copy of an archive beside it, whole or in part."""
    places = [each.location for each in searched if isinstance(each, Input)]
    for place in {place.parent: place for place in real_locations(places)}.values():
        for draft in place.drafts_beside():
            plan.erasures[0].notices.append(_DRAFT.about(str(draft)))
            with suppress(OSError, TsvqError):
                if traces and (file := draft.source()) and traces.is_in_file(parts_of(file)):
                    plan.failures.append(Failure(str(draft), "it holds a copy of the patient"))


def erase(
    plan: ErasurePlan, catalog: "Catalog | None", threads: int | None
) -> Iterator[Erasure | Failure]:
    """Carry out the plan. Its own failures come last."""
    for erasure in plan.erasures:
        try:
            retry_on_conflict(
                partial(_attempt, erasure, plan.selection, catalog, thread_count(threads))
            )
        except (OSError, TsvqError) as error:
            yield failure(erasure.archive, error)
        else:
            yield erasure
    if catalog and not plan.is_refused:
        catalog.finish_erasure(plan.selection, plan.within)
    yield from plan.failures


def remove_selected(
    names: Sequence[str], selection: Selection, catalog_path: StrPath | None, threads: int | None
) -> list[Erasure | Failure]:
    """Plan an erasure and carry it out, without asking."""
    with cataloguing.opened(catalog_path) as catalog:
        return list(erase(plan_erasure(names, selection, catalog, threads), catalog, threads))


def _attempt(
    erasure: Erasure, selection: Selection, catalog: "Catalog | None", threads: int
) -> None:
    location = erasure.found.location
    with location.open() as old:
        archive = archive_in(old)
        # The records, and not just the index, must show that nothing else is there.
        archive.require_intact()
        # Another run may have changed the archive since the user agreed to the plan.
        selected = select(erasure.found, archive, selection)[0]
        erased = {entry.name for entry in selected}
        if _identities(selected) != _identities(erasure.entries):
            raise InputError("nothing was erased from it, since the selected files have changed")
        kept = [] if archive.is_array else sorted(set(archive.names) - erased)
        # The catalog may know it under the name of a link, and under that of the link's target.
        places = {location.real(), location.resolved()}
        known = [place for place in places if catalog and catalog.archive(place)]
        if kept:
            drop = erased | _emptied_folders(archive, erased, kept, erasure.named_folders)
            version, contents = _rewrite(old, archive, drop, threads, describe=bool(known))
        else:
            location.resolved().delete(old.version)  # Removing only a link would erase nothing.
            erasure.is_gone, version, contents = True, "", None
    for place in known:
        assert catalog
        if contents:
            catalog.enter(place, version, contents, erased)
        else:
            catalog.forget(place)
    if old.other_copies:
        erasure.notices.append(Notice(NoticeKind.REMARK, old.other_copies))
    indexes = (name for name in kept if "DICOMDIR" in PurePosixPath(name).name.upper())
    erasure.notices += map(_LISTS_OTHERS.about, indexes)


def _identities(entries: Sequence[Entry]) -> set[tuple[str, Identifiers]]:
    return {(entry.name, entry.identifiers) for entry in entries}


def _rewrite(
    old: StoredFile, archive: Archive, drop: Set[str], threads: int, describe: bool
) -> tuple[Version, "Contents | None"]:
    """Only the groups that have lost a slice are decoded. Copied records have their checksums."""
    attributes = replace(old.attributes(old.location), mtime_ns=None)
    with old.location.draft(attributes, old.version) as draft:
        packed = pack(draft.file, [], [], EncodeOptions(), threads=threads, base=archive, drop=drop)
        with draft.read_back() as written:
            new = archive_in(written)
            check(new, threads=threads, decode=packed.coded, proofs=packed.proofs)
            contents = cataloguing.contents_of(new) if describe else None
    return draft.version, contents


def _emptied_folders(
    archive: Archive, erased: Set[str], kept: Sequence[str], named: Sequence[str]
) -> set[str]:
    """A folder is often named after its patient, so it goes with the last file below it."""
    occupied = set(with_parents(map(parent_name, kept)))
    emptied = {*with_parents(map(parent_name, erased)), *named} - occupied
    paths = (folder.path for folder in archive.folders)
    return {path for path in paths if not emptied.isdisjoint(with_parents([path]))}
