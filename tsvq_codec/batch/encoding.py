"""Compresses one file or folder to one .tsvq file, safely."""

import os
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from tsvq_codec.archive.checking import check
from tsvq_codec.archive.model_store import as_model, copy_name
from tsvq_codec.archive.opening import open_archive
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.packing import pack
from tsvq_codec.archive.report import Report
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.formats.dicom.references import references_above, references_near
from tsvq_codec.formats.identify import NOT_AN_IMAGE_FILE, identify
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.models.model import Model
from tsvq_codec.storage.listing import Listing, walk
from tsvq_codec.storage.location import STANDARD_STREAM, is_stream
from tsvq_codec.storage.new_file import check_free, check_not_input, new_file, write_bytes
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source, StrPath
from tsvq_codec.storage.standard_input import as_source
from tsvq_codec.threads import Progress, no_progress

SUFFIX = ".tsvq"


def archive_path(path: StrPath) -> Path:
    """Where `path` is compressed to by default."""
    if os.fspath(path) == "-":
        return STANDARD_STREAM
    named = Path(path).resolve() if Path(path).name in ("", "..") else Path(path)
    return named.parent / f"{named.name}{SUFFIX}"


def encode_file(
    path: StrPath,
    output: StrPath | None = None,
    *,
    progress: Progress = no_progress,
    **options: Any,
) -> Report:
    """Compress a DICOM or PNG file, or a folder with everything below it, to one .tsvq file.

    Parameters
    ----------
    path : path
    output : path, optional
        By default `path` with ".tsvq" added.
    progress : callable, optional
        Is given the share that is done, from 0 to 1.
    **options
        The fields of `Settings` (``rate``, ``ratio``, ``psnr``, ``max_error``, ``model``,
        ``paths``) and of `EncodeOptions`. With none, nothing is lost.

    Returns
    -------
    Report
    """
    settled, referenced = (
        EncodeOptions(**{**options, "model": as_model(options.get("model"))}),
        set(),
    )
    if settled.changes_uids and os.fspath(path) != "-" and Path(path).is_file():
        referenced = references_near(Path(path).parent)
    target = Path(output) if output else archive_path(path)
    return encode_one(path, target, settled, referenced, progress=progress)[0]


def encode_one(
    path: StrPath,
    output: Path,
    options: EncodeOptions,
    referenced: Set[bytes],
    any_file: bool = False,
    progress: Progress = no_progress,
) -> tuple[Report, Listing]:
    """Also returns what was archived. `referenced` has the UIDs that other inputs point to."""
    with as_source(path, follow_links=False) as source:
        check_not_input(output, source.path)
        check_free(output, options.force)
        tree = _walk(source, output) if source.is_folder else Listing([source])
        infos = [identify(file, options.changes_uids and source.is_folder) for file in tree.files]
        if not (source.is_folder or any_file) and infos[0].reason == NOT_AN_IMAGE_FILE:
            raise InputError(NOT_AN_IMAGE_FILE if source.size else "an empty file")
        referenced = set(referenced).union(*(found.references for found in infos))
        if source.is_folder and options.changes_uids:
            referenced |= references_above(source.path)
        embed = options.embed_model or source.is_folder or is_stream(output)
        attributes = Attributes.like(source, output, [*tree.folders, *tree.files])
        share = 0.6 if options.verify else 1.0
        with new_file(output, attributes, options.force) as draft:
            with draft.file as file:
                packer = pack(
                    file, infos, tree.folders, options, referenced=referenced, embed_model=embed
                )
            report = _read_back(
                draft.path, options, lambda done: progress(share + (1 - share) * done)
            )
            for archived in tree.files:
                archived.check_unchanged()
            if options.model and packer.needs_model and not embed:
                _leave_copy(options.model, output.parent)
    report.input, report.output = os.fspath(path), str(output)
    report.bytes_in, report.bytes_out = report.bytes_out, report.bytes_in
    report.notices = packer.notices + [Notice(NoticeKind.LEFT_OUT, r, n) for n, r in tree.left_out]
    return report, tree


def _walk(folder: Source, output: Path) -> Listing:
    """An archive under its final name is always whole, so anything unreadable is an error."""
    tree = walk(folder.path)
    if tree.unreadable:
        raise tree.unreadable[0][1]
    with suppress(OSError):
        earlier, place = output.lstat(), output.resolve()
        tree.files = [
            f for f in tree.files if not (f.matches(earlier) and f.path.resolve() == place)
        ]
    return tree


def _read_back(draft: Path, options: EncodeOptions, progress: Progress) -> Report:
    try:
        with open_archive(draft, options.model) as archive:
            return check(archive, threads=options.threads, decode=options.verify, progress=progress)
    except FormatError as error:
        raise FormatError(f"what was written failed verification ({error})") from None


def _leave_copy(model: Model, folder: Path) -> None:
    copy = folder / copy_name(model.id)
    with suppress(OSError):
        # A link would be only as safe as what it points to.
        if not copy.is_symlink() and copy.read_bytes() == model.data:
            return
    write_bytes(copy, model.data, force=True)
