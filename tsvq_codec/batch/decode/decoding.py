"""Restores one .tsvq file: to a file, a folder, a tar stream, PNG pictures or a preview."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.opening import SUFFIX, archive_in
from tsvq_codec.archive.report import Report
from tsvq_codec.batch.decode.memory import memory_to_decode
from tsvq_codec.batch.decode.options import DecodeOptions
from tsvq_codec.batch.decode.restoring import Restorer, select
from tsvq_codec.batch.inputs import OUTPUT
from tsvq_codec.batch.running import Done
from tsvq_codec.container.reader import Damage
from tsvq_codec.errors import InputError
from tsvq_codec.messages import Message, Notice, NoticeKind
from tsvq_codec.storage.location import STANDARD_STREAM, Location, is_stream
from tsvq_codec.storage.new_file import check_not_input
from tsvq_codec.storage.receipts import Receipt
from tsvq_codec.storage.stored_file import StoredFile
from tsvq_codec.storage.temporary import temporary
from tsvq_codec.threads import Progress, no_progress


@dataclass(frozen=True)
class DecodeJob:
    """One archive's restoration, as the batch runner calls it.

    Attributes
    ----------
    is_named : bool
        Whether the user named the output, and so means to replace whatever is there.
    removes : bool
        Whether the archive is to be removed, for which each restored file needs a receipt.
    """

    options: DecodeOptions
    is_named: bool
    skip_existing: bool = False
    removes: bool = False

    def __call__(
        self,
        location: Location,
        output: Location | None,
        threads: int | None,
        progress: Progress = no_progress,
    ) -> Done:
        assert output
        options = replace(self.options, threads=threads)
        check_not_input(output, location)
        with StoredFile(location) as file:
            archive = archive_in(file, options.model)
            is_derived = options.pictures or archive.is_array
            if self.skip_existing and is_derived and _exists(output):
                return self._compare(archive, file, output, options)
            in_part = options.partial or options.selection  # which must not read every table
            with nullcontext() if in_part else memory_to_decode(archive, threads):
                report, receipts = self._write(archive, file, output, options, progress)
            if self.removes and not all(each.is_known for each in archive.reader.records(Damage())):
                reason = "it holds records that only a newer tsvq can read"
                report.notices.append(Notice(NoticeKind.NOT_REMOVED, reason))
                return Done(report)
            return Done(report, file.version, receipts)

    def _write(
        self,
        archive: Archive,
        file: StoredFile,
        output: Location,
        options: DecodeOptions,
        progress: Progress,
    ) -> tuple[Report, list[Receipt]]:
        if options.partial or archive.is_array:
            from tsvq_codec.batch.decode.pixel_output import write_array, write_preview

            if options.selection:
                select(archive, options.selection, file.location)
            if options.partial:
                return write_preview(archive, output, file.attributes(output), options), []
            return write_array(archive, output, file.attributes(output), options, self.is_named)
        restorer = Restorer(archive, file, output, options, progress, self.removes)
        if self.skip_existing and not options.pictures:
            restorer.leave_out_restored()
        elif options.force and not options.discard_originals:
            restorer.refuse_loss(any_image=not self.is_named)
        return restorer.run(), restorer.receipts

    def _compare(
        self, archive: Archive, file: StoredFile, output: Location, options: DecodeOptions
    ) -> Done:
        """An archive has no hashes of pictures or of a .npy file, so they are made again."""
        with temporary(folder=True) as scratch:
            again = scratch / "output"
            self._write(archive, file, again, options, no_progress)
            receipts = []
            for path in [again] if again.is_file() else filter(Path.is_file, again.rglob("*")):
                with StoredFile(path) as made:
                    place = output if path == again else output / path.relative_to(again)
                    receipts.append(Receipt.of(made, place))
        if not all(receipt.holds() for receipt in receipts):
            raise InputError(f"{output} exists, and is not what the archive holds")
        return Done(Report("", None, "skipped"), file.version, receipts)


def _exists(output: Location) -> bool:
    return isinstance(output, Path) and output.exists() and not is_stream(output)


def restored_path(location: Location, options: DecodeOptions) -> Location:
    """Where an archive is restored to by default."""
    if location == STANDARD_STREAM:
        return STANDARD_STREAM
    name = location.name.removesuffix(SUFFIX)
    if name in (location.name, "", ".", ".."):
        StoredFile(location).close()  # A missing file is the more likely mistake.
        raise InputError(
            Message("its name does not end in .tsvq, so name the output with ", OUTPUT)
        )
    if options.pictures:
        name += ".preview.png" if options.partial else ".png"
    restored = location.with_name(name)
    return restored.absolute() if restored == STANDARD_STREAM else restored
