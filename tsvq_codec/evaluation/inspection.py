"""Looks inside lossy coded groups."""

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.group_decoder import ModelFinder
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.method import TREE, Method
from tsvq_codec.models.builtin import builtin_model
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

    canvas = Canvas.read(reader, header.shape, header.dtype)
    return inspection.path_bits(reader.rest(), canvas, model), 8 * len(group)


def group_bits(group: Bytes, find_model: ModelFinder) -> Reals | None:
    """Bits a pixel, as slices x rows x columns; None for a lossless or bounded group."""
    reader = Reader(group)
    header = GroupHeader.read(reader)
    if header.model_id is None or not header.quantized:
        return None
    model = builtin_model(header.model_id) or find_model(header.model_id)
    assert model, "the group has been decoded"
    canvas = Canvas.read(reader, header.shape, header.dtype)
    data = reader.rest()
    if header.method == Method.TREE:
        from tsvq_codec.codecs.tree.inspection import bits_per_pixel_map
    else:
        from tsvq_codec.codecs.transform.inspection import bits_per_pixel_map
    bits = bits_per_pixel_map(data, canvas, model)
    return bits * (8 * len(data) / max(float(bits.sum()), 1e-9))
