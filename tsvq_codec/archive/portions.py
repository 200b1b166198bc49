"""What becomes of a file once all its frames are coded: it is labelled, or stored after all."""

from dataclasses import dataclass

from tsvq_codec.archive.treatment import EncodeOptions, needs_dicom_decoder
from tsvq_codec.formats.identify import Approximation, envelope, label_lossy
from tsvq_codec.formats.image import Image

NO_LOSS_NEEDED = "kept exact: the target is met without loss"
_GROWTH_BYTES = 256  # what a record adds to a tiny PNG file, whether it is coded or stored


@dataclass(frozen=True)
class Portion:
    """Some frames of a file, as coded. Range and digest are given where a label may need them."""

    coded_bytes: float
    max_error: int = 0
    low: int = 0
    high: int = 0
    digest: bytes = b""  # of the decoded samples


def why_stored(image: Image, portions: list[Portion], options: EncodeOptions) -> str | None:
    """Why a compressed file is better kept byte for byte than as these portions, if it is."""
    if image.pixel_start is not None or (options.transcode and image.compressed):
        return None
    exact = not any(portion.max_error for portion in portions)
    if exact and needs_dicom_decoder(image):
        return "it needs no loss, and its pixels are already compressed (see --transcode)"
    if sum(portion.coded_bytes for portion in portions) > image.source.size + _GROWTH_BYTES * exact:
        return "it is smaller as it is"
    return None


def labelled_envelope(
    image: Image, portions: list[Portion], options: EncodeOptions
) -> tuple[bytes, bytes]:
    head, tail = envelope(image)
    max_error = max(portion.max_error for portion in portions)
    if not max_error:
        return head, tail
    result = Approximation(
        image.shape[0] * image.frame_bytes / sum(portion.coded_bytes for portion in portions),
        max_error,
        min(portion.low for portion in portions),
        max(portion.high for portion in portions),
        b"".join(portion.digest for portion in portions),
    )
    return label_lossy(image, head, tail, result, options.keep_uids)
