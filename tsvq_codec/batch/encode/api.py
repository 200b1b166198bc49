"""`encode_file` and `encode_files`, the Python forms of `tsvq encode`."""

from collections.abc import Iterator
from dataclasses import replace

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.batch.encode.encoding import Request, archive_location, encode_input
from tsvq_codec.batch.encode.planning import encode_batch, unused_model_notices
from tsvq_codec.batch.encode.references import referenced_by_input
from tsvq_codec.storage.location import StrPath, StrPaths, locate, path_names, shown
from tsvq_codec.threads import Progress, no_progress, thread_count


def encode_file(
    path: StrPath,
    output: StrPath | None = None,
    *,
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
    rate, ratio, psnr, max_error, model, paths, effort, group
        The target and how to meet it, as in `Settings`. With no target and no model, coding is
        lossless. `model` may also be a path.
    transcode, recompress, lossy_mammograms, keep_uids, embed_model, verify, threads
        As in `EncodeOptions`.
    force : bool
        Replace the output. Unless `output` is given, an archive is replaced only if all that it
        holds is among the present sources.
    update : bool
        Add to the archive what it lacks, or make it if there is none.
    progress : callable, optional
        Is given the share that is done, from 0 to 1.

    Returns
    -------
    Report
    """
    options = EncodeOptions(
        rate=rate,
        ratio=ratio,
        psnr=psnr,
        max_error=max_error,
        model=as_model(model),
        paths=paths,
        effort=effort,
        group=group,
        transcode=transcode,
        recompress=recompress,
        lossy_mammograms=lossy_mammograms,
        keep_uids=keep_uids,
        embed_model=embed_model,
        verify=verify,
        force=force,
        threads=threads,
    )
    source = locate(path)
    target = archive_location(source) if output is None else locate(output)
    request = Request(options, update=update, named_output=output is not None)
    if options.changes_uids:
        request = replace(
            request, referenced=referenced_by_input([source]).get(source, frozenset())
        )
    done = encode_input(request, shown(path), source, target, thread_count(threads), progress)
    if done.draft:
        done.draft.publish()
    report = done.outcome
    assert isinstance(report, Report)  # only a run that removes can succeed in part
    report.input, report.output = shown(path), str(target)
    report.notices += unused_model_notices(options)
    return report


def encode_files(
    inputs: StrPaths,
    *,
    output: StrPath | None = None,
    output_dir: StrPath | None = None,
    relative_to: StrPath | None = None,
    each: bool = False,
    by: str | None = None,
    update: bool = False,
    skip_existing: bool = False,
    remove: bool = False,
    discard_originals: bool = False,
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

    Parameters
    ----------
    inputs : path, or iterable of paths
        One that is named twice is done once.
    output, output_dir : path or URL, optional
        The output of a single input, or the folder for all; by default beside each input.
    relative_to : path, optional
        Keep each input's path below this folder under `output_dir`; with `by`, in the archives.
    each : bool
        One .tsvq file for every file below a folder, in a mirrored tree.
    by : {"study"}, optional
        One .tsvq file for every study below the inputs, named by its UID.
    skip_existing : bool
        Pass over an input whose output already holds all of it.
    remove : bool
        Remove what was archived, once its output is verified and on disk.
    discard_originals : bool
        Allow `remove` where the original bytes do not come back.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the same files.

    The other parameters are those of `encode_file`.

    Returns
    -------
    iterator of Report or Failure
        One for each input, in order; with `each` or `by`, one for each archive.
    """
    options = EncodeOptions(
        rate=rate,
        ratio=ratio,
        psnr=psnr,
        max_error=max_error,
        model=as_model(model),
        paths=paths,
        effort=effort,
        group=group,
        transcode=transcode,
        recompress=recompress,
        lossy_mammograms=lossy_mammograms,
        keep_uids=keep_uids,
        embed_model=embed_model,
        verify=verify,
        force=force,
        threads=threads,
        remove=remove,
        discard_originals=discard_originals,
    )
    return encode_batch(
        path_names(inputs),
        Request(options, update, skip_existing, remove, named_output=output is not None),
        output=output,
        output_dir=output_dir,
        relative_to=relative_to,
        each=each,
        by=by,
        discard_originals=discard_originals,
        scheduler=scheduler,
        progress=progress,
    )
