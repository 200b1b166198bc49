"""What the container must know of a target before any pixel is coded."""

from tsvq_codec.codecs.scene import Shape
from tsvq_codec.codecs.series import allowed_bytes
from tsvq_codec.codecs.settings import Settings


def most_bytes(shape: Shape, sample_bytes: int, settings: Settings) -> int:
    """The bytes that a rate or a ratio allows; 0 for other targets, which set no size."""
    return allowed_bytes(shape, sample_bytes, settings) or 0


def has_preview(settings: Settings) -> bool:
    """Whether the first bytes of a lossy group give a picture, so that chunks are worth a check."""
    kind = settings.model.kind if settings.model else "transform"
    return settings.quantized and (
        kind == "transform" or (kind == "pixels" and settings.paths == "raw")
    )
