"""The block codec's encoder and the reference decoder, on one group."""

from tests.reference import tree as reference
from tests.reference.background import read_canvas
from tests.reference.rans import Fields
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.codecs.tree.encode import encoder
from tsvq_codec.wire import Writer

BLOCKS = [(1, 1), (2, 2), (1, 4), (3, 1), (3, 2), (8, 8), (5, 7)]


def encode(group_input, model, paths="entropy", threads=1, **goal):
    return encoder.encode(group_input, model, Goal(**goal), paths, threads)


def reference_pixels(data, group_input, model):
    writer = Writer()
    group_input.canvas.write(writer)
    canvas = read_canvas(Fields(writer.data), group_input.pixels.shape, group_input.pixels.dtype)
    return reference.decode(data, canvas, model.arrays)


def error_of(coded):
    return coded.errors.worst_mean_squared if coded.errors else 0
