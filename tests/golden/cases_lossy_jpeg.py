"""Golden cases for the coefficient codec: a loop, tiles, and odd structures at each effort."""

import numpy as np
from pydicom.uid import JPEGBaseline8Bit

from tests.codestreams.made_up_jpeg import by_pillow, pictures, random_stream
from tests.compressed_files import wrapped
from tests.dicom_files import dataset


def files(scratch):
    rng = np.random.default_rng(0)
    colours = pictures(6, 48, 64)
    # The tables change, a frame repeats, and one can only be stored.
    frames = [by_pillow(each, quality=60 + 10 * (n > 2)) for n, each in enumerate(colours[:4])]
    frames += [frames[1], by_pillow(colours[5], progressive=True)]
    loop = wrapped(dataset(colours, colour=True), JPEGBaseline8Bit, frames)
    for effort in ("fast", "default", "best"):
        folder = scratch / f"jpeg-{effort}"
        folder.mkdir()
        (folder / "loop.dcm").write_bytes(loop)
        for number in range(2):
            rgb = by_pillow(colours[number, :24, :32], keep_rgb=True, quality=95)
            (folder / f"rgb-{number}.jpg").write_bytes(rgb)
            (folder / f"odd-{number}.jpg").write_bytes(random_stream(rng, rng.integers(999), 20))
        yield folder.name, folder, {"effort": effort}
