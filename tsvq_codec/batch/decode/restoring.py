"""Writes the selected files of an archive to their places."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import faults_beside_data, raise_if_damaged, zeros_text
from tsvq_codec.archive.read.opening import own_name
from tsvq_codec.archive.read.unpacker import LOST, Unpacker
from tsvq_codec.archive.report import Report
from tsvq_codec.archive.selection import Selected, Selection
from tsvq_codec.batch.decode.options import DecodeOptions
from tsvq_codec.batch.inputs import OUTPUT
from tsvq_codec.container.names import Name
from tsvq_codec.container.pieces import size_and_hash
from tsvq_codec.errors import DamageError, FormatError, InputError
from tsvq_codec.messages import Message, Notice, NoticeKind
from tsvq_codec.storage.listing import parent_name, with_parents
from tsvq_codec.storage.location import Location, is_stream
from tsvq_codec.storage.new_file import new_file
from tsvq_codec.storage.new_folder import new_folder
from tsvq_codec.storage.permissions import Attributes, restored_attributes
from tsvq_codec.storage.receipts import Receipt
from tsvq_codec.storage.stored_file import StoredFile
from tsvq_codec.storage.temporary import temporary
from tsvq_codec.threads import Progress, thread_count
from tsvq_codec.wire import Bytes

DAMAGED_SUFFIX = ".damaged"


class NothingSelected(InputError):
    """No file of this archive matches. In a batch that is an error only if it holds for all."""


def select(archive: Archive, selection: Selection, location: Location) -> Selected:
    """Raises `NothingSelected`, unless damage may be the reason why nothing was found."""
    if archive.is_array:
        if selection.by_header or not selection.pick_name(own_name(location)):
            raise NothingSelected("it holds an array, and no files to select from")
        return Selected([""], [], [])
    selected = selection.pick(archive, own_name(location))
    if selected.files or selected.folders:
        return selected
    if archive.has_scanned and archive.faults:
        raise FormatError(archive.faults[0])
    raise NothingSelected(f"it holds no {(selected.unmatched or ['such file'])[0]}")


class Restorer:
    """Restores a file or folder archive. Damage is raised once all that is intact is in place.

    Attributes
    ----------
    receipts : list of Receipt
        For every file that is in its place, if they were asked for.
    """

    def __init__(
        self,
        archive: Archive,
        file: StoredFile,
        output: Location,
        options: DecodeOptions,
        progress: Progress,
        with_receipts: bool,
    ) -> None:
        self._archive, self._file, self._output = archive, file, output
        self._options, self._progress = options, progress
        self._selection = selection = options.selection
        self._with_receipts = with_receipts
        self.receipts: list[Receipt] = []
        self._notices: list[Notice] = []
        self._salvaged: list[str] = []
        self._merges = bool(selection)
        selected = self._select()
        self._names, self._folders = selected.files, selected.folders
        self._catalogue = archive.catalogue_of(self._names) if selection else archive.catalogue
        self._unpacker = Unpacker(archive, self._catalogue, thread_count(options.threads))
        picks_files = bool(selection.only or selection.instance)
        names_picture = options.pictures and output.name.lower().endswith(".png")
        names_file = is_stream(output) or names_picture
        self._is_one_file = not archive.is_folder or (
            names_file and picks_files and len(self._names) == 1
        )
        self._refuse_to_overwrite_reference()

    def _select(self) -> Selected:
        archive = self._archive
        if not self._selection:
            names = archive.names if archive.is_folder else [""]
            contents = archive.catalogue.contents if archive.is_folder else None
            folders = contents.folders if contents else archive.folders
            return Selected(names, [folder.path for folder in folders], [])
        selected = select(archive, self._selection, self._file.location)
        for name in selected.unmatched:
            self._notices.append(Notice(NoticeKind.LEFT_OUT, "the archive has no such file", name))
        return selected

    def _place(self, name: str) -> Location:
        return self._output if self._is_one_file else self._output / name

    def _original(self, name: str) -> Path:
        """The reference that a restored file is measured against."""
        reference = Path(self._options.reference or "")
        return reference if len(self._names) == 1 and reference.is_file() else reference / name

    def _refuse_to_overwrite_reference(self) -> None:
        for name in self._names if self._options.reference is not None else ():
            place, original = self._place(name), self._original(name)
            with suppress(OSError):
                if isinstance(place, Path) and place.samefile(original):
                    cause = f"the output would replace the reference {original}; use "
                    raise InputError(Message(cause, OUTPUT))

    def refuse_loss(self, any_image: bool) -> None:
        if is_stream(self._output) or (
            isinstance(self._output, Path) and not self._output.exists()
        ):
            return
        from tsvq_codec.batch.decode.overwriting import refuse_loss

        for name in self._names:
            refuse_loss(
                self._archive, name, self._place(name), any_image and not self._options.pictures
            )

    def leave_out_restored(self) -> None:
        """Go on with a restoration that may be partly or wholly done."""
        from tsvq_codec.batch.decode.overwriting import is_restored

        if is_stream(self._output):
            return
        done = {name for name in self._names if is_restored(self._archive, name, self._place(name))}
        for name in done if self._with_receipts else ():
            with StoredFile(self._place(name)) as present:
                self.receipts.append(Receipt.of(present))
        self._names = [name for name in self._names if name not in done]
        if isinstance(self._output, Path):
            self._folders = [name for name in self._folders if not (self._output / name).is_dir()]
        elif done:
            self._folders = []
        self._merges = True

    def run(self) -> Report:
        if self._merges and not (self._names or self._folders):
            self._raise_if_damaged(restored=False)
            return Report("", None, "skipped")
        try:
            if self._is_one_file:
                report = self._restore_file()
            elif is_stream(self._output):
                report = self._restore_tar()
            else:
                report = self._restore_folder()
            self._raise_if_damaged(restored=True)
        except FormatError as error:
            if not self._salvaged:
                raise
            message = "; ".join([str(error), *self._salvaged])
            raise DamageError(message, getattr(error, "lost", ())) from None
        report.notices += self._notices
        return report

    def _raise_if_damaged(self, restored: bool) -> None:
        faults, lost = self._unpacker.faults, self._unpacker.lost
        archive = self._archive
        if self._selection.by_header and archive.has_scanned and archive.hides_files:
            unknown = sorted(set(archive.names) - archive.entries.keys())
            cause = f"{archive.faults[0]}; the files that are lost may match the selection too"
            raise DamageError(cause, tuple(sorted({*unknown, *lost})))
        if self._selection and not lost:
            self._notices += [Notice(NoticeKind.REMARK, f"elsewhere it is {f}") for f in faults[:1]]
            return
        faults = faults or faults_beside_data(self._archive)
        raise_if_damaged(self._archive, faults, lost, len(self._names), restored)
        if zeros := self._catalogue.damage.zeros_after_end:
            self._notices.append(Notice(NoticeKind.LEFT_OUT, zeros_text(zeros)))

    def _restore_file(self) -> Report:
        output, options, [name] = self._output, self._options, self._names
        attributes = self._file.attributes(output)
        if not options.pictures:
            with new_file(output, attributes, options.force) as draft:
                self._write_one_file(draft.file)
                draft.file.close()
                return self._report({name: draft.path})
        from tsvq_codec.batch.decode.pixel_output import convert_to_png

        is_local = isinstance(output, Path) and not is_stream(output)
        with temporary(Path(str(output)).parent if is_local else None) as path:
            with path.open("wb") as file:
                self._write_one_file(file)
            report = self._report({name: path})
            report.bytes_out, notices = convert_to_png(path, output, attributes, options.force)
        report.notices += notices
        return report

    def _write_one_file(self, file: BinaryIO) -> None:
        with closing(self._unpacker.files(self._names, self._progress)) as restored:
            for names, parts in restored:
                with suppress(*LOST):
                    self._write(file, names, parts)
        if not self._unpacker.lost:
            return
        if not is_stream(self._output):
            place = self._output.with_name(self._output.name + DAMAGED_SUFFIX)
            if parts_left := self._salvage(self._names[0], str(place)):
                with new_file(place, self._file.attributes(place), self._options.force) as draft:
                    draft.file.writelines(parts_left)
        self._raise_if_damaged(restored=False)

    def _write(self, file: BinaryIO, names: list[Name], parts: Iterable[Bytes]) -> None:
        if not self._with_receipts:
            file.writelines(parts)
            return

        def written() -> Iterator[Bytes]:
            for part in parts:
                file.write(part)
                yield part

        size, sha256 = size_and_hash(written())
        self.receipts += (Receipt(self._place(name.path), size, sha256) for name in names)

    def _salvage(self, name: str, shown_as: str) -> Iterator[Bytes] | None:
        file = self._catalogue.files.get(name)
        if not self._options.salvage or file is None:
            return None
        from tsvq_codec.archive.read.salvage import frame_list, salvage

        found = salvage(self._archive, file, thread_count(self._options.threads))
        if found is None:
            return None
        parts, blank = found
        self._salvaged.append(f"{shown_as} has what is left, with {frame_list(blank)} blank")
        return parts

    def _attributes(self) -> dict[str, Attributes]:
        archive, catalogue = self._archive, self._catalogue
        folders = catalogue.contents.folders if catalogue.contents else None
        if folders is None:
            entries = map(archive.find, self._all_folders())
            folders = [entry.as_name for entry in entries if entry]
        files = (name for file in set(catalogue.files.values()) for name in file.names)
        return restored_attributes(
            self._file.source,
            self._output,
            {name.path: Attributes(name.permissions, name.mtime_ns) for name in folders},
            {name.path: Attributes(name.permissions, name.mtime_ns) for name in files},
        )

    def _all_folders(self) -> list[str]:
        return with_parents([*map(parent_name, self._names), *self._folders])

    def _restore_folder(self) -> Report:
        attributes = self._attributes()
        with new_folder(self._output, attributes, self._options.force, self._merges) as draft:
            return self._fill(draft, attributes)

    def _restore_tar(self) -> Report:
        from tsvq_codec.batch.decode.tar_output import write_tar

        attributes = self._attributes()
        with temporary(folder=True) as folder:
            report = self._fill(folder, attributes)
            write_tar(folder, attributes, self._output)
        return report

    def _fill(self, folder: Path, attributes: dict[str, Attributes]) -> Report:
        """Write the files into an empty, private folder."""
        for name in self._all_folders()[1:]:
            (folder / name).mkdir(0o700)
        with closing(self._unpacker.files(self._names, self._progress)) as restored:
            for names, parts in restored:
                self._write_copies(folder, names, parts)
        lost = self._unpacker.lost
        salvaged = False
        for name in sorted(lost):
            new_name = name + DAMAGED_SUFFIX
            if new_name not in attributes and (parts_left := self._salvage(name, new_name)):
                with (folder / new_name).open("xb") as file:
                    file.writelines(parts_left)
                attributes[new_name], salvaged = attributes[name], True
        if lost and len(lost) == len(self._names) and not salvaged:
            self._raise_if_damaged(restored=False)
        intact = [name for name in self._names if name not in lost]
        report = self._report({name: folder / name for name in intact} if self._measures else {})
        if self._options.pictures:
            from tsvq_codec.batch.decode.pixel_output import convert_all_to_png

            report.notices += convert_all_to_png(folder, {n: attributes[n] for n in intact})
            report.bytes_out = sum(p.stat().st_size for p in folder.rglob("*") if p.is_file())
        return report

    def _write_copies(self, folder: Path, names: list[Name], parts: Iterable[Bytes]) -> None:
        first, *others = (os.path.join(folder, name.path) for name in names)  # noqa: PTH118
        try:
            # Mode "x" catches two names that the file system takes for one.
            with open(first, "xb") as file:  # noqa: PTH123
                self._write(file, names, parts)
        except LOST:
            Path(first).unlink()
            return
        for other in others:
            with Path(first).open("rb") as file, Path(other).open("xb") as copy:
                shutil.copyfileobj(file, copy)

    @property
    def _measures(self) -> bool:
        return self._options.reference is not None

    def _report(self, restored: dict[str, Path]) -> Report:
        report = self._unpacker.tally.report(self._archive.is_folder, self._archive.size)
        if self._measures:
            from tsvq_codec.batch.decode.measuring import measure

            report.set_quality(measure((self._original(n), path) for n, path in restored.items()))
        return report
