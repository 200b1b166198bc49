"""Trains the built-in lossless model on the images in a folder, and writes it to build/.

    python tools/train_exact_model.py FOLDER

To ship it, move it to tsvq_codec/models/. Released models stay there for ever, beside it.
"""

import sys
from pathlib import Path

from tsvq_codec.codecs.exact.trainer import train
from tsvq_codec.codecs.training_set import Training
from tsvq_codec.images.reading import find_series, training_groups
from tsvq_codec.models.builtin import FOLDER


def main() -> None:
    groups = [group for series in find_series(sys.argv[1:])[0] for group in training_groups(series)]
    model = train(groups, Training(rate=None))
    generation = len(list(FOLDER.glob("exact-*.model"))) + 1
    path = Path("build", f"exact-{generation}-{model.id}.model")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.data)
    print(f"{path}: {len(model.data)} bytes, from {len(groups)} groups")


if __name__ == "__main__":
    main()
