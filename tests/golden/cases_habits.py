"""Golden cases for JPEG Lossless from encoders that subtract signed bytes."""

from pydicom import uid

from tests.codestreams.made_up import TABLE, codestream
from tests.compressed_files import picture, wrapped
from tests.dicom_files import dataset
from tsvq_codec.codestreams.jpeg_lossless import Habits, Scan, Signed


def files(scratch):
    pixels = picture("8-bit", 40, 60)
    for signed in (Signed.BYTES, Signed.BYTES_AND_START):
        scan = Scan((0,), 8, 0, 1, 0, Habits(signed=signed), (TABLE,))
        stream = codestream(pixels[..., None], 8, [scan])
        path = scratch / f"jpeg-lossless-signed-{signed.value}"
        path.write_bytes(wrapped(dataset(pixels), uid.JPEGLosslessSV1, [stream]))
        yield path.name, path, {}
