"""Trains the built-in models on the images in a folder, and writes them to build/.

    python -m tools.train_builtin_models FOLDER [exact] [exact-fast] [exact-best] [transform]

To ship one, move it to tsvq_codec/models/ and name it in builtin.py there. Released models stay
in that folder for ever.
"""

import sys
from pathlib import Path

from tools.lossless_trainer import trainer as lossless
from tsvq_codec.codecs.training_set import Training
from tsvq_codec.codecs.transform.train import trainer as transform
from tsvq_codec.formats.reading import find_series, training_groups
from tsvq_codec.models.builtin import FOLDER
from tsvq_codec.threads import thread_count

PURPOSES = "exact", "exact-fast", "exact-best", "transform"


def main(folder: str, *purposes: str) -> None:
    groups = [group for series in find_series([folder])[0] for group in training_groups(series)]
    training = Training(rate=1.0, threads=thread_count(None))
    for purpose in purposes or PURPOSES:
        kind, _, effort = purpose.partition("-")
        if kind == "exact":
            model = lossless.train(groups, training, effort or "default")
        else:
            model = transform.train(groups, training)
        generation = len(list(FOLDER.glob(f"{purpose}-[0-9]*.model"))) + 1
        path = Path("build", f"{purpose}-{generation}-{model.id}.model")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(model.data)
        print(f"{path}: {len(model.data)} bytes, from {len(groups)} groups")


if __name__ == "__main__":
    main(*sys.argv[1:])
