"""Golden cases for residuals models with a trellis."""

import numpy as np

from tests.golden.cases_trees import CT, EDGE, model
from tests.pictures import scan


def arrays():
    square = model("trellis", CT[:4], classes=6, max_leaves=200)
    # This one has the short blocks and the wider networks of a fine rate.
    fine = model("trellis-fine", CT[:4], rate=3, classes=6, max_leaves=200)
    colour = (scan((2, 3, 20, 26), noise=8).transpose(0, 2, 3, 1) // 8).astype(np.uint8)
    yield "trellis", CT[7, 80:160, 80:160], {"model": square}
    yield "trellis-series", EDGE, {"model": square, "rate": 1.5, "padding": -2000}
    yield "trellis-refined", CT[7, 90:130, 90:130], {"model": square, "rate": 4.5}
    yield "trellis-raw", EDGE[:2], {"model": square, "rate": 2.5, "paths": "raw"}
    yield "trellis-colour", colour, {"model": square, "rate": 4, "channel_axis": -1}
    yield "trellis-fine", EDGE[:3], {"model": fine, "padding": -2000}
