"""Looks inside lossy coded groups."""

from tsvq_codec.codecs.group_decoder import ModelFinder, codec_input
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.method import TREE, Method
from tsvq_codec.trees.tree import Reals
from tsvq_codec.wire import Bytes, Reader


def path_bits(group: Bytes, find_model: ModelFinder) -> tuple[int, int] | None:
    """How many of a coded group's bits are paths in trees, and how many it has in all.

    The rest are its header, the mask of its background, steps and escapes. This is None unless a
    pixels or residuals model coded the group, and also if that model is not found.
    """
    reader = Reader(group)
    header = GroupHeader.read(reader)
    if header.method != Method.TREE or header.model_id is None:
        return None
    model = find_model(header.model_id)
    if model is None or model.kind not in TREE.model_kinds:
        return None
    from tsvq_codec.codecs.tree import inspection

    return inspection.path_bits(*codec_input(reader, header, find_model)), 8 * len(group)


def group_bits(group: Bytes, find_model: ModelFinder) -> Reals | None:
    """Bits a pixel, as slices x rows x columns; None for a lossless or bounded group."""
    reader = Reader(group)
    header = GroupHeader.read(reader)
    if not header.quantized:
        return None
    data, canvas, model = codec_input(reader, header, find_model)
    if header.method == Method.TREE:
        from tsvq_codec.codecs.tree.inspection import bits_per_pixel_map
    else:
        from tsvq_codec.codecs.transform.inspection import bits_per_pixel_map
    bits = bits_per_pixel_map(data, canvas, model)
    return bits * (8 * len(data) / max(float(bits.sum()), 1e-9))
