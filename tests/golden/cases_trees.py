"""Golden cases for a residuals model with classes."""

import numpy as np
import pydicom

import tsvq_codec
from tests.command import SAMPLES
from tests.golden.digests import FOLDER
from tests.pictures import scan

CT = np.array([pydicom.dcmread(path).pixel_array for path in sorted(SAMPLES.glob("ct/*"))])
EDGE = CT[3:7, 20:53, 30:75]  # with some of the padding, and blocks that are cut off


def model(name, images, **options):
    path = FOLDER / f"models/{name}.model"
    if not path.exists():
        path.write_bytes(tsvq_codec.train([images], padding=-2000, **options).data)
    return path


def arrays():
    classes = model("classes", CT[:6], classes=12, max_leaves=500)
    # This one has one class, a block of one column, and no networks for series.
    narrow = model("classes-narrow", CT[0], classes=1, block=(3, 1), max_leaves=100)
    colour = (scan((2, 3, 20, 26), noise=8).transpose(0, 2, 3, 1) // 8).astype(np.uint8)
    yield "classes", CT[7, 80:160, 80:160], {"model": classes}
    yield "classes-series", EDGE, {"model": classes, "rate": 1.5, "padding": -2000}
    yield "classes-refined", CT[7, 90:130, 90:130], {"model": classes, "rate": 4.5}
    yield "classes-raw", EDGE[:2], {"model": classes, "rate": 2.5, "paths": "raw"}
    yield "classes-colour", colour, {"model": classes, "rate": 4, "channel_axis": -1}
    yield "classes-tiles", scan((1, 1, 1026, 4))[0, 0], {"model": classes, "rate": 1.5}
    yield "classes-narrow", EDGE[:2], {"model": narrow, "rate": 2, "padding": -2000}
