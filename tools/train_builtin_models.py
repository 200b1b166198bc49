"""Trains the built-in models on the images in a folder, and writes them to build/.

    python tools/train_builtin_models.py FOLDER [exact] [transform]

To ship one, move it to tsvq_codec/models/. Released models stay there for ever, beside it.
"""

import sys
from pathlib import Path

from tsvq_codec.codecs.method import codec_of
from tsvq_codec.codecs.training_set import Training
from tsvq_codec.formats.reading import find_series, training_groups
from tsvq_codec.models.builtin import FOLDER
from tsvq_codec.threads import thread_count


def main(folder: str, *kinds: str) -> None:
    groups = [group for series in find_series([folder])[0] for group in training_groups(series)]
    for kind in kinds or ("exact", "transform"):
        trainer = codec_of(kind).trainer()
        model = trainer.train(groups, Training(rate=1.0, threads=thread_count(None)))
        generation = len(list(FOLDER.glob(f"{kind}-*.model"))) + 1
        path = Path("build", f"{kind}-{generation}-{model.id}.model")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(model.data)
        print(f"{path}: {len(model.data)} bytes, from {len(groups)} groups")


if __name__ == "__main__":
    main(*sys.argv[1:])
