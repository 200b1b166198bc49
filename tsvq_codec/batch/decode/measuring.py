"""Measures restored files against their originals, for `decode --reference`."""

from collections.abc import Iterable
from pathlib import Path

from tsvq_codec.codecs.quality import Quality, measure_series
from tsvq_codec.errors import InputError
from tsvq_codec.formats.image import Image, narrowed_like
from tsvq_codec.formats.reading import open_image
from tsvq_codec.formats.series import Run, Series, form_series, load_group
from tsvq_codec.vectors.background import Pixels


def measure(pairs: Iterable[tuple[Path, Path]]) -> list[Quality]:
    """Each slice's error, from (original, restored) paths, by the rule that the encoder uses."""
    originals, restored = [], {}
    for original, other in pairs:
        if _same_bytes(original, other):
            continue
        originals.append(open_image(original))
        restored[original] = narrowed_like(open_image(other), originals[-1])
        if _form(originals[-1]) != _form(restored[original]):
            raise InputError(f"the reference {original} differs in size or type")
    return [quality for series in form_series(originals) for quality in _series(series, restored)]


def _same_bytes(first: Path, second: Path) -> bool:
    from filecmp import cmp

    return cmp(first, second, shallow=False)


def _form(image: Image) -> object:
    return image.shape, image.dtype


def _series(series: Series, restored: dict[Path, Image]) -> list[Quality]:
    def both(runs: list[Run]) -> tuple[Pixels, Pixels]:
        others = [run._replace(image=restored[run.image.source.path]) for run in runs]
        return load_group(runs), load_group(others)

    return measure_series(map(both, series.groups), series.images[0].padding)
