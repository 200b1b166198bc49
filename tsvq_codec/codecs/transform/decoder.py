"""Decodes a group that was coded with transform vectors, whole or from its first bytes."""

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.transform import reader_kernel
from tsvq_codec.codecs.transform.basis import Floats, read_bases
from tsvq_codec.codecs.transform.codebook import Codebook
from tsvq_codec.codecs.transform.layout import CoefficientLayout
from tsvq_codec.codecs.transform.planes import mix, synthesize
from tsvq_codec.codecs.transform.stripes import Trace, code_means, code_stripe
from tsvq_codec.entropy.rans_kernel import Decoder
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes, Reader

_NO_STREAM = bytes(20)  # runs out at its first symbol


def decode(data: Bytes, canvas: Canvas, model: Model, threads: int) -> Pixels:
    layout, streams = read_streams(data, canvas, model)
    coefficients = layout.grid.allocate()
    read_coefficients(layout, streams, model, coefficients, threads)
    for stream in streams:
        stream.finish()
    mix(coefficients, layout, model, True, threads)
    return synthesize(coefficients, layout, canvas, model, threads)


def preview(prefix: Bytes, canvas: Canvas, model: Model) -> Pixels:
    layout, streams = read_streams(prefix, canvas, model, whole=False)
    coefficients = layout.grid.allocate()
    coefficients.fill(0)
    read_coefficients(layout, streams, model, coefficients, 1)
    mix(coefficients, layout, model, True, 1)
    return synthesize(coefficients, layout, canvas, model, 1)


def read_streams(
    data: Bytes, canvas: Canvas, model: Model, whole: bool = True
) -> tuple[CoefficientLayout, list[Decoder]]:
    reader = Reader(data)
    layout = CoefficientLayout.read(reader, canvas.shape, model.parsed(read_bases))
    lengths = [reader.unsigned() for _ in range(layout.stripe_count - 1)]
    parts: list[Bytes] = [reader.raw(n if whole else min(n, reader.remaining)) for n in lengths]
    parts.append(reader.rest())
    if not whole:
        parts[1:] = [part if len(part) >= len(_NO_STREAM) else _NO_STREAM for part in parts[1:]]
    return layout, [Decoder(part) for part in parts]


def read_coefficients(
    layout: CoefficientLayout,
    streams: list[Decoder],
    model: Model,
    coefficients: Floats,
    threads: int,
    trace: Trace | None = None,
) -> None:
    basis, stripes = model.parsed(read_bases)[layout.grid.size], layout.stripes

    def reader(number: int) -> reader_kernel.Reader:
        capacity = basis.size * len(stripes[number])
        return reader_kernel.Reader(model.parsed(Codebook.of), capacity, streams[number])

    first = reader(0)
    residuals = code_means(layout, first, coefficients, trace)

    def read(number: int) -> None:
        coder = reader(number) if number else first
        code_stripe(layout, basis, stripes[number], coder, coefficients, residuals, trace)

    thread_map(read, range(len(stripes)), threads)
