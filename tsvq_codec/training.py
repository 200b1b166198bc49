"""Trains a model on arrays, files and folders, and prunes one."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tsvq_codec.archive.array_records import Axes
from tsvq_codec.archive.arrays import PaddingLike, padding_range, split_stack
from tsvq_codec.codecs import held_back
from tsvq_codec.codecs.method import codec_of
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.errors import InputError, UsageError, describe_error
from tsvq_codec.formats.identify import identifiers_in
from tsvq_codec.formats.reading import find_series, training_groups
from tsvq_codec.limits import MAX_BLOCK_SIDE, MAX_TREE_LEAVES
from tsvq_codec.messages import Message, option
from tsvq_codec.models.model import Model
from tsvq_codec.options import ModelLike, as_model
from tsvq_codec.storage.source import StrPath
from tsvq_codec.threads import thread_count
from tsvq_codec.trees.growing import MOST_POWER
from tsvq_codec.vectors.background import Pixels

VECTORS = ("residuals", "transform", "pixels")
_DEFAULT_RATE = 1.0
_MOST_CLASSES = 127
_MAX_LEAVES = option("max_leaves", "--max-leaves")
_POWER = option("distortion_power", "--distortion-power")
_HEAD_BYTES = 1 << 16  # of a file, in which to look for its patient
_TRAINING_SHARE = 0.95  # of the time; measuring the held-back images takes the rest


class _Unreadable(InputError):
    def __init__(self, group: TrainingGroup, cause: Exception) -> None:
        super().__init__(describe_error(cause))
        self.group = group


def train(
    images: Iterable[ArrayLike | StrPath] | StrPath,
    *,
    rate: float | None = None,
    vectors: str = "residuals",
    block: tuple[int, int] | None = None,
    classes: int | None = None,
    prune: bool = True,
    max_leaves: int | None = None,
    distortion_power: float = 2.0,
    seed: int = 0,
    padding: PaddingLike = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    progress: Callable[[float], None] = lambda share_done: None,
    notify: Callable[[str], None] = lambda notice: None,
) -> Model:
    """Train a model. The same images, options and seed give the same model.

    Parameters
    ----------
    images : iterable of arrays or paths
        Arrays as `encode` takes them, DICOM and PNG files, or folders. Large sets are sampled.
    rate : float
        Bits a pixel, 1 by default. With residuals and transform vectors it is the rate at which
        the model codes when given no target, and the middle of those that it is trained for. With
        pixels it is the tree's budget, as expected depth; `max_leaves` alone sets no such budget.
    vectors : {"residuals", "transform", "pixels"}
    block : (rows, columns), optional
        The vector's shape, from 1x1 to 8x8; or the transform's size. By default it is 2x2, or 1x2
        for residuals at 1.5 bits a pixel and more.
    classes : int, optional
        Of residuals, each with trees of its own. By default it suits the number of images.
    prune : bool
        Grow past the budget and prune back, which gives a better tree.
    max_leaves : int, optional
        Of each tree.
    distortion_power : float
        The power of the distance that is minimised, for pixels and residuals.
    seed : int
    padding, channel_axis : optional
        Of the arrays, as in `encode`. Files declare their own.
    threads : int, optional
    progress : callable, optional
        Is given the share that is done, from 0 to 1.
    notify : callable, optional
        Is given a line of text about files that were skipped.

    Returns
    -------
    Model
        Its `data` is the model file. About a tenth of the images are held back from training, and
        ``facts["held_back"]`` compares it with the built-in model on them.
    """
    shape: Any = tuple(block) if isinstance(block, list | tuple) else block
    training = Training(
        rate, vectors, shape, bool(prune), max_leaves, distortion_power, seed, classes
    )
    training = replace(
        _checked(training),
        threads=thread_count(threads),
        progress=lambda share_done: progress(_TRAINING_SHARE * share_done),
    )
    single = isinstance(images, str | os.PathLike | np.ndarray)
    items: list[Any] = [images] if single else list(images)  # type: ignore[arg-type]
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    series, skipped = find_series(paths)
    groups: list[TrainingGroup] = []
    patients: list[str] = []
    for one in series:
        groups += training_groups(one)
        patient = identifiers_in(one.images[0].source.read(0, _HEAD_BYTES)).patient
        patients += [patient] * (len(groups) - len(patients))
    for item in items:
        if not isinstance(item, str | os.PathLike):
            groups += _array_groups(item, padding, channel_axis)
    if not groups:
        where = f" in {', '.join(map(str, paths[:3]))}" if paths else ""
        count = f" ({skipped} skipped)" if skipped else ""
        raise InputError(f"no images to train on{where}{count}")
    if skipped:
        notify(f"skipped {skipped} file{'s' if skipped > 1 else ''} without usable pixels")
    patients += [""] * (len(groups) - len(patients))
    return _train_on_readable(groups, patients, training, notify)


def prune(model: ModelLike, rate: float) -> Model:
    """A pixels or residuals model, with its trees pruned for a lower rate in bits a pixel."""
    from tsvq_codec.codecs.tree.train.trainer import prune_model

    loaded = as_model(model)
    if loaded is None or loaded.kind not in ("residuals", "pixels"):
        raise UsageError("only a model with pixels or residuals vectors can be pruned")
    _check_rate(rate)
    pruned = prune_model(loaded, float(rate))
    if pruned is loaded:
        return loaded
    return pruned.with_facts(
        {name: fact for name, fact in pruned.facts.items() if name != "held_back"}
    )


def _check_rate(rate: float) -> None:
    if not 0 < rate < math.inf:
        raise UsageError("rate must be a number above 0")


def _checked(training: Training) -> Training:
    """With plain Python numbers, as a model's facts need them."""
    rate, block, leaves = training.rate, training.block, training.max_leaves
    power, transform = training.distortion_power, training.vectors == "transform"
    if training.vectors not in VECTORS:
        raise UsageError("vectors must be 'residuals', 'transform' or 'pixels'")
    if rate is not None:
        _check_rate(rate)
    elif training.vectors != "pixels" or leaves is None:
        rate = _DEFAULT_RATE
    if training.classes is not None:
        if training.vectors != "residuals":
            raise UsageError("classes need residuals vectors")
        if training.classes not in range(1, _MOST_CLASSES + 1):
            raise UsageError(f"classes must be a whole number from 1 to {_MOST_CLASSES}")
    if leaves is not None and leaves not in range(1, MAX_TREE_LEAVES + 1):
        raise UsageError(
            Message(_MAX_LEAVES, f" must be a whole number from 1 to {MAX_TREE_LEAVES}")
        )
    if training.vectors == "residuals" and leaves is not None and leaves < 3:
        raise UsageError(Message("with residuals, ", _MAX_LEAVES, " must be at least 3"))
    if not 1 <= power <= MOST_POWER:
        raise UsageError(Message(_POWER, f" must be from 1 to {MOST_POWER}"))
    if transform and power != 2:
        raise UsageError(Message(_POWER, " needs pixels or residuals vectors"))
    if not isinstance(training.seed, Integral) or training.seed < 0:
        raise UsageError("seed must be a whole number from 0")
    if block is not None:
        if np.shape(block) != (2,) or not all(isinstance(side, Integral) for side in block):
            raise UsageError("block must be a pair of whole numbers: rows and columns")
        if not (transform or 0 < min(block) <= max(block) <= MAX_BLOCK_SIDE):
            raise UsageError(f"block must be from 1x1 to {MAX_BLOCK_SIDE}x{MAX_BLOCK_SIDE}")
    return replace(
        training,
        rate=rate and float(rate),
        block=block and (int(block[0]), int(block[1])),
        max_leaves=leaves and int(leaves),
        distortion_power=float(power),
        seed=int(training.seed),
        classes=training.classes and int(training.classes),
    )


def _array_groups(
    image: ArrayLike, padding: PaddingLike, channel_axis: int | None
) -> list[TrainingGroup]:
    array = np.asarray(image)
    stack = Axes.of_array(array, channel_axis).to_stack(array)
    bounds, native = padding_range(padding, stack.dtype), stack.dtype.newbyteorder("=")
    return [
        TrainingGroup(part.shape, bounds, partial(np.ascontiguousarray, part, native))
        for part in split_stack(stack)
    ]


def _train_on_readable(
    groups: list[TrainingGroup],
    patients: list[str],
    training: Training,
    notify: Callable[[str], None],
) -> Model:
    """Trainers read their sample first, so starting again without a bad group costs little."""
    trainer = codec_of(training.vectors).trainer()

    def load(group: TrainingGroup) -> Pixels:
        try:
            return group.load()
        except (InputError, OSError) as error:
            raise _Unreadable(group, error) from None

    while True:
        try:
            guarded = [replace(group, load=partial(load, group)) for group in groups]
            split = held_back.hold_back(guarded, patients, training.seed)
            for group in split.measured:  # an unreadable one should show before the long part
                group.load()
            model = trainer.train(split.training, training)
            measured = held_back.measure(model, split, training.threads)
            return model.with_facts(model.facts | {"held_back": measured})
        except _Unreadable as error:
            bad = next(number for number, group in enumerate(groups) if group is error.group)
            del groups[bad], patients[bad]
            if not groups:
                raise InputError(f"no images to train on: {error}") from None
            notify(f"skipped {error.group.shape[0]} of the slices: {error}")
