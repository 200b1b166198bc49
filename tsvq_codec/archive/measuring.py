"""Measures restored files against their originals, for `decode --reference`."""

from collections.abc import Iterable
from pathlib import Path

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.quality import Quality
from tsvq_codec.errors import InputError
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.reading import open_image
from tsvq_codec.formats.series import Series, form_series, load_group


def measure(pairs: Iterable[tuple[Path, Path]]) -> list[Quality]:
    """Each slice's error, from (original, restored) paths, by the rule that the encoder uses."""
    originals, restored = [], {}
    for original, other in pairs:
        if _same_bytes(original, other):
            continue
        originals.append(open_image(original))
        restored[original] = open_image(other)
        if _form(originals[-1]) != _form(restored[original]):
            raise InputError(f"the reference {original} differs in size or type")
    return [quality for series in form_series(originals) for quality in _series(series, restored)]


def _same_bytes(first: Path, second: Path) -> bool:
    from filecmp import cmp

    return cmp(first, second, shallow=False)


def _form(image: Image) -> object:
    return image.shape, image.dtype


def _series(series: Series, restored: dict[Path, Image]) -> list[Quality]:
    numbers: list[tuple[int, int, int]] = []
    values: list[int] = []
    for runs in series.groups:
        group_input = GroupInput.of(load_group(runs), series.images[0].padding)
        other = load_group([run._replace(image=restored[run.image.source.path]) for run in runs])
        errors = group_input.errors(other)
        values += group_input.value_range or ()
        if errors.largest.any():
            columns = (errors.squared.tolist(), errors.samples.tolist(), errors.largest.tolist())
            numbers += zip(*columns, strict=True)
    return [Quality(*row, max(values) - min(values)) for row in numbers]
