"""Trains the built-in models on the images in a folder, and writes them to build/.

    python tools/train_builtin_models.py FOLDER [exact] [exact-fast] [exact-best] [transform]

To ship one, move it to tsvq_codec/models/ and name it in builtin.py there. Released models stay
in that folder for ever.
"""

import sys
from pathlib import Path

from tsvq_codec.codecs.lossless.train import trainer as exact
from tsvq_codec.codecs.method import codec_of
from tsvq_codec.codecs.training_set import Training
from tsvq_codec.formats.reading import find_series, training_groups
from tsvq_codec.models.builtin import FOLDER
from tsvq_codec.threads import thread_count

PURPOSES = "exact", "exact-fast", "exact-best", "transform"


def main(folder: str, *purposes: str) -> None:
    groups = [group for series in find_series([folder])[0] for group in training_groups(series)]
    training = Training(rate=1.0, threads=thread_count(None))
    for purpose in purposes or PURPOSES:
        kind, _, effort = purpose.partition("-")
        if effort:
            model = exact.train(groups, training, effort)
        else:
            model = codec_of(kind).trainer().train(groups, training)
        generation = len(list(FOLDER.glob(f"{purpose}-[0-9]*.model"))) + 1
        path = Path("build", f"{purpose}-{generation}-{model.id}.model")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(model.data)
        print(f"{path}: {len(model.data)} bytes, from {len(groups)} groups")


if __name__ == "__main__":
    main(*sys.argv[1:])
