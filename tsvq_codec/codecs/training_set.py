"""What a trainer is given: its images, and how to train."""

from collections.abc import Callable
from dataclasses import dataclass

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.vectors.background import Padding, Pixels


@dataclass(frozen=True)
class TrainingGroup:
    """Up to 16 consecutive slices. A trainer loads only the groups that it samples."""

    shape: Shape
    padding: Padding
    load: Callable[[], Pixels]


@dataclass(frozen=True)
class Training:
    rate: float | None  # bits a pixel
    vectors: str = "transform"
    block: tuple[int, int] | None = None
    prune: bool = True
    max_leaves: int | None = None
    distortion_power: float = 2.0
    seed: int = 0
    classes: int | None = None
    threads: int = 1
    progress: Callable[[float], None] = lambda share_done: None
