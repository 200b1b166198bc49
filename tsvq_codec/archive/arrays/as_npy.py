"""Arrays of wide types or of many axes. Each is archived as a .npy file, which describes it."""

import io
from dataclasses import fields
from typing import Any, BinaryIO

from numpy.lib.format import MAGIC_PREFIX
from numpy.typing import NDArray

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import faults_beside_data, raise_if_damaged, zeros_text
from tsvq_codec.archive.model_store import ModelStore
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.read.unpacker import Unpacker
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.formats.identify import array_in
from tsvq_codec.formats.npy import describe_array
from tsvq_codec.vectors.background import Padding
from tsvq_codec.wire import Bytes

# A rate covers all the bytes. These are the most that each copy of a .npy header takes with its
# record, and that the packed envelopes of a group's frames take.
_HEAD_BYTES = 240
_ENVELOPE_BYTES = 32


def encode_as_npy(
    array: NDArray[Any],
    channel_axis: int | None,
    padding: Padding,
    settings: Settings,
    threads: int,
) -> bytes:
    if array.dtype.kind not in "biufc":
        raise InputError(f"pixels must be numbers, not {array.dtype}")
    info, file = describe_array(array, channel_axis=channel_axis, padding=padding), io.BytesIO()
    chosen = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    groups = len(group_lengths(info.image.shape, settings.group)) if info.image else 0
    other_bytes = _HEAD_BYTES if groups == 1 else 2 * _HEAD_BYTES + groups * _ENVELOPE_BYTES
    pack(file, [info], [], EncodeOptions(**chosen, threads=threads), other_bytes=other_bytes)
    return file.getvalue()


def decode_npy(file: BinaryIO | Bytes, models: ModelStore, threads: int) -> NDArray[Any]:
    archive, content = Archive(file, models), b""
    if not archive.is_folder:
        unpacker = Unpacker(archive, archive.catalogue, threads, deflate=False)
        for _, parts in unpacker.files([""]):
            content = b"".join(parts)
        raise_if_damaged(archive, unpacker.faults or faults_beside_data(archive), unpacker.lost, 0)
        if zeros := archive.catalogue.damage.zeros_after_end:
            raise FormatError(f"damaged: {zeros_text(zeros)}")
    if not content.startswith(MAGIC_PREFIX):
        raise InputError("this .tsvq file holds files, not an array: use decode_file")
    return array_in(content)
