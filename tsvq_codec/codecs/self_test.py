"""Refuses to encode in a process whose arithmetic differs from that of other machines.

Such a process would decode its own output, and so pass its verification, but no other could. So
each codec first decodes a tiny group whose pixels are known.
"""

import os
import zlib
from binascii import a2b_base64
from functools import cache

from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.errors import FormatError, TsvqError
from tsvq_codec.models.model import Model
from tsvq_codec.threads import require_usual_rounding

# For each codec: the CRC-32 of a group's little-endian pixels, and the group in Base64. Where it
# could be done, a group was picked that comes out wrong under each of the other rounding modes.
KNOWN_GROUPS = {
    "lossless fast": (
        0x3C508157,
        "EQAIEEJ5qoX5GUsE2qkHyqsHAAIAAQFpAoAIgAi5CFzBfVbCJ0oADrPeAwB3yzntAblBiPy0qk7+cvVB9hWfurLR"
        "k2vhUdk31QhFxdkdqrWGFU5p/gPCFdU0dqjXXvcotj6zHNEp7mjrkpfmvr2q3tF560yWEeWrjCF+4LJA2ID1",
    ),
    "lossless default": (
        0x7E79AE06,
        "EQAIDIXvMy+ettFMAPqpBwACAAEBaQKACIAI//9JYyFl6kcDAIb9SB0AFJkxkQcOgP2IQEzjebLPxs0+z8uK6kKC"
        "fOJ92XlGje5alXA8nxiXKJkcm0RZP345oziGQYgVgRxmgpWIi4E4D5pCi+LwmlKNq4+k8OQYlIihfFwAAA==",
    ),
    "lossless best": (
        0x84F57BBF,
        "EQAMEEuWMBWEtxVCDJLCBAACAAEB4QECgAiACN4syXJQ/P8t6AHkA1m+QTX7DwUAgCX9nL+ZBX2aNjRB1/y/BIjt"
        "yGB0chn23vkKs8aIEPHT64kCK83p+DIbEEwT/Bz8uvxTvFTXS9e545u3uYxXe2W0DKRSmTmn9MXtwXJHup0avCTD"
        "uG+pkZagaKmBo4Omc61brXS4bqrrrLGEKGIhni6ny5I/kvWzwjS/evD4SapMMyqhX3CPmpTBt2jJUamC9b/Pv2Wy"
        "p7ZH/0nKcuJK/Hn+4Q8F/mqm6/zvsIaOq6NXZjK1DP8o0PdZP1sV/yR3AACd/RbaPPs=",
    ),
    "transform": (
        0x28717672,
        "MgAQEInBzrtWVL72ytIDwJqg0gEA8ROgH7TEBwACAeQicgPw6xqVDhcfAPwT619hlMUvbgIEOw==",
    ),
    "tree": (
        0x4911BECD,
        "MwAICJsb6slvORmQkecB1bbgFwDkEebzA4jCBwAAAbIGGDwJ8kwtu5VUEACumLIGAKyYEgTIxpWA1gIBAgFIAwFS"
        "Ug==",
    ),
}


def require_sound(codec: str) -> None:
    """Raises TsvqError unless this thread may encode with this one of the `KNOWN_GROUPS`."""
    require_usual_rounding()
    if not decodes_known_group(codec):
        raise TsvqError(
            f"the {codec} codec fails its self-test, so other machines could not decode its"
            " output: install tsvq again, with no CFLAGS that change arithmetic"
        )


@cache
def decodes_known_group(codec: str) -> bool:
    crc, group = KNOWN_GROUPS[codec]
    try:
        pixels = decode_group(a2b_base64(group), _tree_model)
    except FormatError:
        return False
    return zlib.crc32(pixels.astype(pixels.dtype.newbyteorder("<")).data) == crc


def _tree_model(model_id: str) -> Model:
    """The tree codec has no built-in model, so a very small one lies beside this file."""
    return Model.load(__file__.removesuffix(".py") + ".model")


os.register_at_fork(after_in_child=decodes_known_group.cache_clear)
