"""Restores one .tsvq file: to a file, a folder, PNG pictures or a preview."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tsvq_codec.archive.pieces import Piece
from tsvq_codec.archive.reader import Archive, open_archive
from tsvq_codec.archive.report import Report
from tsvq_codec.archive.unpacking import Unpacked, raise_if_damaged, unpack_files
from tsvq_codec.batch.decode_options import DecodeOptions
from tsvq_codec.errors import InputError
from tsvq_codec.storage.listing import Listing
from tsvq_codec.storage.location import STANDARD_STREAM, is_stream
from tsvq_codec.storage.new_file import check_not_input, new_file
from tsvq_codec.storage.new_folder import new_folder, with_parents
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import StrPath
from tsvq_codec.storage.temporary import temporary
from tsvq_codec.threads import Progress, no_progress, thread_count
from tsvq_codec.wire import Bytes


def restored_path(path: StrPath, options: DecodeOptions) -> Path:
    """Where `path` is restored to by default."""
    if os.fspath(path) == "-":
        return STANDARD_STREAM
    if Path(path).suffix != ".tsvq" or Path(path).stem in (".", ".."):
        Path(path).stat()
        raise InputError("its name does not end in .tsvq, so name the output with -o")
    plain = Path(path).with_suffix("")
    added = ".preview.png" if options.partial else ".png" * options.pictures
    restored = plain.with_name(plain.name + added)
    return restored.absolute() if restored == STANDARD_STREAM else restored


def decode_file(
    path: StrPath,
    output: StrPath | None = None,
    *,
    progress: Progress = no_progress,
    **options: Any,
) -> Report:
    """Restore a file or a folder. An array is written as a .npy file.

    Parameters
    ----------
    path : path
    output : path, optional
        The file or folder to create; by default `path` without ".tsvq".
    progress : callable, optional
        Is given the share that is done, from 0 to 1.
    **options
        The fields of `DecodeOptions`.

    Raises
    ------
    DamageError
        For a damaged folder archive, after its intact files were restored; `lost` names the rest.
    """
    settled = DecodeOptions(**options)
    target = Path(output) if output else restored_path(path, settled)
    return decode_one(path, target, settled, progress)[0]


def decode_one(
    path: StrPath, output: Path, options: DecodeOptions, progress: Progress = no_progress
) -> tuple[Report, Listing]:
    """Also returns the .tsvq file, as it was when it was read."""
    with open_archive(path, options.model, catalogue=not options.partial) as archive:
        check_not_input(output, archive.source.path)
        if options.only and not archive.is_folder:
            raise InputError("--only needs a folder archive")
        if options.partial or archive.is_array:
            from tsvq_codec.batch.pixel_output import write_array, write_preview

            report = (write_preview if options.partial else write_array)(archive, output, options)
        elif archive.is_folder and not is_stream(output):
            report = _restore_folder(archive, output, options, progress)
        else:
            report = _restore_file(archive, output, options, progress)
    report.input, report.output = os.fspath(path), str(output)
    return report, Listing([archive.source])


def _chosen(names: Sequence[str], only: Sequence[str]) -> list[str]:
    """The names that `only` gives, or that lie below one of them."""
    wanted = {Path(name).as_posix() for name in only}
    return [n for n in names if not only or wanted.intersection(with_parents([n]))]


def _select(archive: Archive, only: Sequence[str]) -> list[str]:
    names = _chosen(archive.names, only)
    folders = [folder.path for folder in archive.contents.folders] if archive.contents else []
    known = set(with_parents([*names, *folders]))
    for name in only:
        if Path(name).as_posix() not in known:
            raise InputError(f"it holds no {name} ('tsvq info -v' lists its files)")
    return names


def _originals(archive: Archive, names: list[str], reference: StrPath) -> dict[str, Path]:
    original = Path(reference)
    one_of_many = archive.is_folder and len(names) == 1 and original.is_file()
    return {name: original if one_of_many else original / name for name in names}


def _spare_reference(
    archive: Archive, names: list[str], options: DecodeOptions, final: Callable[[str], Path]
) -> None:
    """Even with -f, an original that is to be measured against is never replaced."""
    if options.reference is not None:
        for name, original in _originals(archive, names, options.reference).items():
            with suppress(OSError):
                if final(name).samefile(original):
                    raise InputError(f"the output would replace the reference {original}; use -o")


def _restore(
    archive: Archive,
    names: list[str],
    place: Callable[[str], Path],
    options: DecodeOptions,
    progress: Progress,
) -> tuple[Report, Unpacked]:
    """Write each file to its place, and remove what there is of those that turn out lost."""
    sizes, in_folder = [], place("").is_dir()

    def sink(piece: Piece, parts: list[Bytes]) -> None:
        # "x" catches two names that a file system takes for one; "r+" makes no draft anew once a
        # signal has removed it.
        with place(piece.name.path).open("xb" if in_folder and not piece.number else "r+b") as file:
            file.seek(0, os.SEEK_END)
            file.writelines(parts)
        sizes.append(sum(map(len, parts)))

    result = unpack_files(archive, names, thread_count(options.threads), sink, progress=progress)
    notices = []
    if options.only and not result.lost and archive.faults:
        notices, archive.faults = [f"elsewhere it is {archive.faults[0]}"], []
    if len(result.lost) == len(names):
        raise_if_damaged(archive, result)
    for name in result.lost:
        with suppress(FileNotFoundError, NotADirectoryError):
            place(name).unlink()
    report = result.tally.report("", archive.is_folder, archive.container.size)
    report.bytes_out, report.notices = sum(sizes), notices
    if options.reference is not None:
        from tsvq_codec.archive.measuring import measure

        originals = _originals(archive, names, options.reference)
        pairs = ((originals[name], place(name)) for name in names if name not in result.lost)
        report.set_quality(measure(pairs))
    return report, result


def _restore_file(
    archive: Archive, output: Path, options: DecodeOptions, progress: Progress
) -> Report:
    names = _select(archive, options.only)
    if archive.is_folder and (len(names) != 1 or not options.only):
        raise InputError("a folder archive needs -o with a folder's name, or --only with one file")
    _spare_reference(archive, names, options, lambda _: output)
    attributes = Attributes.like(archive.source, output)
    if not options.pictures:
        with new_file(output, attributes, options.force) as draft:
            return _restore(archive, names, lambda _: draft.path, options, progress)[0]
    from tsvq_codec.batch.pixel_output import convert_to_png

    with temporary(None if is_stream(output) else output.parent) as draft:
        report, _ = _restore(archive, names, lambda _: draft, options, progress)
        report.bytes_out, notices = convert_to_png(draft, output, attributes, options.force)
    report.notices += notices
    return report


def _restore_folder(
    archive: Archive, output: Path, options: DecodeOptions, progress: Progress
) -> Report:
    names = _select(archive, options.only)
    _spare_reference(archive, names, options, output.joinpath)
    folders = archive.contents.folders if archive.contents else []
    attributes = {
        name.path: Attributes(name.mode, name.mtime_ns, archive.source.owner)
        for name in (*folders, *(entry.name for entry in archive.entries.values()))
    }
    chosen = _chosen([folder.path for folder in folders], options.only)
    parents = [name.rpartition("/")[0] for name in names]
    with new_folder(output, attributes, options.force, bool(options.only)) as draft:
        for folder in with_parents([*parents, *chosen])[1:]:
            (draft / folder).mkdir(0o700)
        report, result = _restore(archive, names, draft.joinpath, options, progress)
        if options.pictures:
            from tsvq_codec.batch.pixel_output import convert_all_to_png

            intact = {name: attributes[name] for name in names if name not in result.lost}
            report.notices += convert_all_to_png(draft, intact)
            report.bytes_out = sum(p.stat().st_size for p in draft.rglob("*") if p.is_file())
    raise_if_damaged(archive, result, restored=True)
    return report
