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

from tsvq_codec.archive.arrays import PaddingLike, padding_range, split_stack
from tsvq_codec.archive.axes import Axes
from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.codecs.method import codec_of
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.errors import InputError, UsageError, describe_error
from tsvq_codec.formats.reading import find_series, training_groups
from tsvq_codec.limits import MAX_BLOCK_SIDE, MAX_TREE_LEAVES
from tsvq_codec.models.model import Model
from tsvq_codec.storage.source import StrPath
from tsvq_codec.threads import thread_count
from tsvq_codec.vectors.background import Pixels

VECTORS = ("transform", "residuals", "pixels")
_MOST_POWER = 8  # higher powers of 16-bit errors overflow the grower's sums


class _Unreadable(InputError):
    def __init__(self, group: TrainingGroup, cause: Exception) -> None:
        super().__init__(describe_error(cause))
        self.group = group


def train(
    images: Iterable[ArrayLike | StrPath] | StrPath,
    *,
    rate: float | None = None,
    vectors: str = "transform",
    block: tuple[int, int] | None = None,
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
        Bits a pixel. For pixels and residuals it is the tree's budget, as expected depth, and
        may be left out if `max_leaves` is given. For transform vectors it is the middle of the
        rates trained for.
    vectors : {"transform", "residuals", "pixels"}
    block : (rows, columns), optional
        The vector's shape, from 1x1 to 8x8 and 2x2 by default; or the transform's size.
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
        Its `data` is the model file.
    """
    shape = tuple(block) if isinstance(block, list | tuple) else block
    training = Training(rate, vectors, shape, bool(prune), max_leaves, distortion_power, seed)  # type: ignore[arg-type]
    training = replace(_checked(training), threads=thread_count(threads), progress=progress)
    single = isinstance(images, str | os.PathLike | np.ndarray)
    items: list[Any] = [images] if single else list(images)  # type: ignore[arg-type]
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    series, skipped = find_series(paths)
    groups = [group for one in series for group in training_groups(one)]
    for item in items:
        if not isinstance(item, str | os.PathLike):
            groups += _array_groups(item, padding, channel_axis)
    if not groups:
        where = f" in {', '.join(map(str, paths[:3]))}" if paths else ""
        raise InputError(f"no images to train on{where}" + f" ({skipped} skipped)" * bool(skipped))
    if skipped:
        notify(f"skipped {skipped} file{'s' * (skipped > 1)} without usable pixels")
    return _train_on_readable(groups, training, notify)


def prune(model: ModelLike, rate: float) -> Model:
    """The largest nested subtree of a pixels or residuals model within `rate` bits a pixel."""
    from tsvq_codec.codecs.blocks.train.trainer import prune_model

    loaded = as_model(model)
    if loaded is None or loaded.kind not in VECTORS[1:]:
        raise UsageError("only a model with pixels or residuals vectors can be pruned")
    _check_rate(rate)
    return prune_model(loaded, float(rate))


def _check_rate(rate: float) -> None:
    if not 0 < rate < math.inf:
        raise UsageError("rate must be a number above 0")


def _checked(training: Training) -> Training:
    """With plain Python numbers, as a model's facts need them."""
    rate, block, leaves = training.rate, training.block, training.max_leaves
    power, transform = training.distortion_power, training.vectors == "transform"
    if training.vectors not in VECTORS:
        raise UsageError("vectors must be 'transform', 'residuals' or 'pixels'")
    if rate is not None:
        _check_rate(rate)
    elif transform or leaves is None:
        raise UsageError("training needs a rate" + " or max-leaves" * (not transform))
    if leaves is not None and leaves not in range(1, MAX_TREE_LEAVES + 1):
        raise UsageError(f"max-leaves must be a whole number from 1 to {MAX_TREE_LEAVES}")
    if not 1 <= power <= _MOST_POWER:
        raise UsageError(f"distortion-power must be from 1 to {_MOST_POWER}")
    if transform and power != 2:
        raise UsageError("distortion-power needs pixels or residuals vectors")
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
    groups: list[TrainingGroup], training: Training, notify: Callable[[str], None]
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
            model: Model = trainer.train(guarded, training)
            return model
        except _Unreadable as error:
            groups = [group for group in groups if group is not error.group]
            if not groups:
                raise InputError(f"no images to train on: {error}") from None
            notify(f"skipped {error.group.shape[0]} of the slices: {error}")
