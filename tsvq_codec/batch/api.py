"""The Python forms of the commands on files.

Their keywords are the commands' options. Each function hands all of its arguments, as `locals()`,
to the class that declares and checks those options. It imports only its own command.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.batch.list import ListedFile, list_archived
from tsvq_codec.errors import UsageError
from tsvq_codec.options import DecodeOptions, EncodeOptions, ModelLike, VerifyOptions, selection_in
from tsvq_codec.selection import Texts
from tsvq_codec.storage.locate import path_names
from tsvq_codec.storage.store import StrPath, StrPaths
from tsvq_codec.threads import Progress, no_progress

if TYPE_CHECKING:
    from tsvq_codec.batch.remove import Erasure


def encode_file(
    path: StrPath,
    output: StrPath | None = None,
    *,
    exclude: Texts = (),
    rate: float | None = None,
    ratio: float | None = None,
    psnr: float | None = None,
    max_error: int | None = None,
    model: ModelLike = None,
    paths: str = "entropy",
    effort: str = "default",
    group: int | None = None,
    transcode: bool = False,
    recompress: bool = False,
    lossy_mammograms: bool = False,
    keep_uids: bool = False,
    embed_model: bool = False,
    verify: bool = True,
    force: bool = False,
    update: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Compress an image file, or a folder with everything below it, to one .tsvq file.

    Parameters
    ----------
    path : path
        A zip or tar file stands for the folder that it holds.
    output : path or URL, optional
        By default `path` with ".tsvq" added.
    progress : callable, optional
        Is given the share that is done, from 0 to 1.
    others
        See `EncodeOptions`. With no target and no model, coding is lossless. `model` may also be a
        path.
    """
    from tsvq_codec.batch.encode import encode_one

    return encode_one(path, EncodeOptions.of(locals()), progress)


def encode_files(
    inputs: StrPaths,
    *,
    output: StrPath | None = None,
    output_dir: StrPath | None = None,
    relative_to: StrPath | None = None,
    each: bool = False,
    by: str | None = None,
    exclude: Texts = (),
    update: bool = False,
    skip_existing: bool = False,
    remove: bool = False,
    discard_originals: bool = False,
    catalog: StrPath | None = None,
    scheduler: str | None = None,
    rate: float | None = None,
    ratio: float | None = None,
    psnr: float | None = None,
    max_error: int | None = None,
    model: ModelLike = None,
    paths: str = "entropy",
    effort: str = "default",
    group: int | None = None,
    transcode: bool = False,
    recompress: bool = False,
    lossy_mammograms: bool = False,
    keep_uids: bool = False,
    embed_model: bool = False,
    verify: bool = True,
    force: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Iterator[Report | Failure]:
    """Compress each input as `encode_file` does. The work is done as the results are taken.

    There is one result for each input, in order; with `each` or `by`, one for each archive. An
    input that is named twice is done once. For the keywords, see `EncodeOptions`.
    """
    from tsvq_codec.batch.encode import encode_all

    return encode_all(path_names(inputs), EncodeOptions.of(locals()), progress)


def decode_file(
    path: StrPath,
    output: StrPath | None = None,
    *,
    model: ModelLike = None,
    only: StrPaths | None = None,
    glob: Texts | None = None,
    patient: Texts | None = None,
    issuer: Texts | None = None,
    accession: Texts | None = None,
    study: Texts | None = None,
    series: Texts | None = None,
    instance: Texts | None = None,
    modality: Texts | None = None,
    date: Texts | None = None,
    format: str = "original",
    partial: bool = False,
    salvage: bool = False,
    reference: StrPath | None = None,
    force: bool = False,
    discard_originals: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Restore a file or a folder. An array is written as a .npy file.

    Parameters
    ----------
    path : path or URL
    output : path or URL, optional
        The file or folder to create; by default `path` without ".tsvq".
    only, glob, patient, issuer, accession, study, series, instance, modality, date
        The selectors, each with one value or several. An empty list is an error.
    progress : callable, optional
        Is given the share that is done, from 0 to 1.
    others
        See `DecodeOptions`.

    Raises
    ------
    DamageError
        For a damaged folder archive, after its intact files were restored; `lost` names the rest.
    """
    from tsvq_codec.batch.decode import decode_one

    return decode_one(path, DecodeOptions.of(locals()), progress)


def decode_files(
    inputs: StrPaths | None = None,
    *,
    output: StrPath | None = None,
    output_dir: StrPath | None = None,
    skip_existing: bool = False,
    remove: bool = False,
    catalog: StrPath | None = None,
    scheduler: str | None = None,
    model: ModelLike = None,
    only: StrPaths | None = None,
    glob: Texts | None = None,
    patient: Texts | None = None,
    issuer: Texts | None = None,
    accession: Texts | None = None,
    study: Texts | None = None,
    series: Texts | None = None,
    instance: Texts | None = None,
    modality: Texts | None = None,
    date: Texts | None = None,
    format: str = "original",
    partial: bool = False,
    salvage: bool = False,
    reference: StrPath | None = None,
    force: bool = False,
    discard_originals: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Iterator[Report | Failure]:
    """Restore each input as `decode_file` does. A folder stands for the .tsvq files below it.

    The work is done as the results are taken. With selectors, an archive that holds nothing
    selected gives no result; if none holds anything, the last result is a `Failure`.
    """
    from tsvq_codec.batch.decode import decode_all

    return decode_all(_names(inputs, catalog), DecodeOptions.of(locals()), progress)


def verify_file(
    path: StrPath,
    *,
    model: ModelLike = None,
    quick: bool = False,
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
    from tsvq_codec.batch.verify import verify_one

    return verify_one(path, VerifyOptions.of(locals()), progress)


def verify_files(
    inputs: StrPaths | None = None,
    *,
    model: ModelLike = None,
    quick: bool = False,
    older_than: float | None = None,
    catalog: StrPath | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Iterator[Report | Failure]:
    """Check each input as `verify_file` does. A folder stands for the .tsvq files below it."""
    from tsvq_codec.batch.verify import verify_all

    return verify_all(_names(inputs, catalog), VerifyOptions.of(locals()), progress)


def repack_files(
    archives: StrPaths | None = None,
    *,
    effort: str = "default",
    group: int | None = None,
    catalog: StrPath | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Iterator[Report | Failure]:
    """Write each archive again with today's codecs, if that makes it smaller or `group` is given.

    Every file comes back as it did before. The work is done as the results are taken.
    """
    from tsvq_codec.batch.repack import repack_all

    return repack_all(_names(archives, catalog), EncodeOptions.of(locals()), progress)


def list_files(
    archives: StrPaths | None = None,
    *,
    catalog: StrPath | None = None,
    only: StrPaths | None = None,
    glob: Texts | None = None,
    patient: Texts | None = None,
    issuer: Texts | None = None,
    accession: Texts | None = None,
    study: Texts | None = None,
    series: Texts | None = None,
    instance: Texts | None = None,
    modality: Texts | None = None,
    date: Texts | None = None,
) -> Iterator[ListedFile | Failure]:
    """Each selected file of these archives, and a `Failure` for each archive that is not whole.

    A folder or a URL prefix stands for the .tsvq files below it. The selectors are those of
    `decode_file`. If they select nothing anywhere, the last result is a `Failure`.
    """
    found = list_archived(
        _names(archives, catalog), selection_in(locals()), catalog, by_study=False
    )
    return cast(Iterator[ListedFile | Failure], found)


def remove_files(
    archives: StrPaths | None = None,
    *,
    catalog: StrPath | None = None,
    only: StrPaths | None = None,
    glob: Texts | None = None,
    patient: Texts | None = None,
    issuer: Texts | None = None,
    accession: Texts | None = None,
    study: Texts | None = None,
    series: Texts | None = None,
    instance: Texts | None = None,
    modality: Texts | None = None,
    date: Texts | None = None,
    threads: int | None = None,
) -> "list[Erasure | Failure]":
    """Erase the selected files from these archives, without asking.

    The arguments are those of `list_files`, but `only` is never taken for a pattern. An archive
    that holds nothing else is removed. The patient is gone only if no result is a `Failure`.
    """
    from tsvq_codec.batch.remove import remove_selected

    selection = selection_in(locals(), literal=True)
    return remove_selected(_names(archives, catalog), selection, catalog, threads)


def _names(archives: StrPaths | None, catalog: StrPath | None) -> list[str]:
    """None stands for all that the catalog knows. A search that found no archives must not."""
    names = [] if archives is None else path_names(archives)
    if not names and (archives is None) == (catalog is None):
        raise UsageError("name at least one archive, or give a catalog and leave the archives out")
    return names
