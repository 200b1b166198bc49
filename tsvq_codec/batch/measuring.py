"""Measures restored files against their originals, for `decode --reference`."""

from collections.abc import Iterable

from tsvq_codec.codecs.quality import Quality, measure_series
from tsvq_codec.errors import InputError
from tsvq_codec.formats.image import Image, narrowed_like, parts_of
from tsvq_codec.formats.reading import image_in
from tsvq_codec.formats.series import Run, Series, form_series, load_group
from tsvq_codec.hashing import hash_of
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.sources import check_local
from tsvq_codec.storage.store import Location
from tsvq_codec.vectors.background import Pixels


def measure(pairs: Iterable[tuple[Location, Source]]) -> list[Quality]:
    """Each slice's error, from originals and restored files, by the rule that the encoder uses."""
    originals, restored = [], {}
    for location, other in pairs:
        original = check_local(location).as_input()
        if original.size == other.size and hash_of(parts_of(original)) == hash_of(parts_of(other)):
            continue
        image = image_in(original, str(location))
        copy = narrowed_like(image_in(other, other.name or "the restored file"), image)
        if (image.shape, image.dtype) != (copy.shape, copy.dtype):
            raise InputError(f"the reference {location} differs in size or type")
        originals.append(image)
        restored[original] = copy
    return [quality for series in form_series(originals) for quality in _series(series, restored)]


def _series(series: Series, restored: dict[Source, Image]) -> list[Quality]:
    def both(runs: list[Run]) -> tuple[Pixels, Pixels]:
        others = [run._replace(image=restored[run.image.source]) for run in runs]
        return load_group(runs), load_group(others)

    return measure_series(map(both, series.groups), series.images[0].padding)
