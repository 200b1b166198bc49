"""Decides how each file is coded, from what it is and from what the user allows."""

from collections.abc import Set
from enum import IntEnum

from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.formats.identify import FileInfo, why_exact
from tsvq_codec.formats.image import Image
from tsvq_codec.messages import Message, Notice, NoticeKind, option


class CodingPolicy(IntEnum):
    """The ways to keep a file. A file that one of them turns down goes on to a later one."""

    APPROXIMATE = 0  # the pixels are coded to the target
    TRANSCODE = 1  # compressed pixels are coded exactly, and come back uncompressed
    EXACT = 2  # the pixels are coded exactly, and compressed frames are rebuilt from them
    STORE = 3  # the file's bytes go through a general compressor


def choose_policy(
    file: FileInfo, options: EncodeOptions, referenced: Set[bytes]
) -> tuple[CodingPolicy, Notice | None]:
    """The first policy to try, and a notice if it is not the one that was asked for.

    `referenced` holds the UIDs that other objects point to.
    """
    image = file.image
    if image is None:
        return CodingPolicy.STORE, Notice(NoticeKind.STORED, file.reason)
    reason = None if options.lossless else _why_exact(image, options, referenced)
    if not (options.lossless or reason):
        return CodingPolicy.APPROXIMATE, None
    policy = policy_after(CodingPolicy.APPROXIMATE, image, options)
    if policy == CodingPolicy.STORE:
        return policy, Notice(NoticeKind.STORED, reason or _why_not_rebuilt(image))
    return policy, Notice(NoticeKind.KEPT_EXACT, reason) if reason else None


def policy_after(policy: CodingPolicy, image: Image, options: EncodeOptions) -> CodingPolicy:
    if policy < CodingPolicy.TRANSCODE and options.transcode and image.compressed:
        return CodingPolicy.TRANSCODE
    if policy < CodingPolicy.EXACT and (image.rebuildable or not image.recoded):
        return CodingPolicy.EXACT
    return CodingPolicy.STORE


def _why_exact(image: Image, options: EncodeOptions, referenced: Set[bytes]) -> str | None:
    reason = why_exact(
        image, recompress=options.recompress, lossy_mammograms=options.lossy_mammograms
    )
    if reason is None and image.uid in referenced and not options.keep_uids:
        keep_uids = option("keep_uids=True", "--keep-uids")
        return Message("another object refers to its UID (", keep_uids, " allows loss)")
    return reason


def _why_not_rebuilt(image: Image) -> str:
    if image.compressed:
        return "its pixels are compressed in a way that tsvq does not rebuild"
    return "its pixels are subsampled or swapped"
