"""What the container must know of a target before any pixel is coded."""

import math

from tsvq_codec.codecs.scene import Shape
from tsvq_codec.codecs.settings import Settings


def most_bytes(shape: Shape, sample_bytes: int, settings: Settings) -> int:
    """The bytes that a rate or a ratio allows; 0 for other targets, which set no size."""
    raw_bytes = math.prod(shape) * sample_bytes
    if settings.rate:
        return int(min(settings.rate * math.prod(shape) / shape[1] / 8, 2 * raw_bytes))
    return int(min(raw_bytes / settings.ratio, 2 * raw_bytes)) if settings.ratio else 0


def has_preview(settings: Settings) -> bool:
    """Whether the first bytes of a lossy group give a picture, so that chunks are worth a check."""
    kind = settings.model.kind if settings.model else "transform"
    return settings.quantized and (
        kind == "transform" or (kind == "pixels" and settings.paths == "raw")
    )
