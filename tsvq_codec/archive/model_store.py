"""Finds the model that a file names by its content hash."""

import os
from collections.abc import Iterator
from contextlib import suppress

from tsvq_codec.errors import FormatError, ModelError
from tsvq_codec.messages import Message, option
from tsvq_codec.models.model import DIGEST_BYTES, ID_BYTES, Model
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.store import Location


def copy_name(model_id: str) -> str:
    """The name of the copy that `encode` leaves beside its output."""
    return f"tsvq-{model_id}.model"


class ModelStore:
    """Looks at the given model, in `folder`, then at the entries of TSVQ_MODEL_PATH."""

    def __init__(self, given: Model | None, folder: Location | None = None) -> None:
        self._given, self._folder = given, folder
        self._known = {given.id: given} if given else {}

    def __call__(self, model_id: str) -> Model:
        if model_id not in self._known:
            self._known[model_id] = self._search(model_id)
        return self._known[model_id]

    def _search(self, model_id: str) -> Model:
        problem = f"wrong model: {self._given.id} was given; " if self._given else ""
        for location in self._candidates(model_id):
            try:
                with suppress(OSError):
                    named = location.name == copy_name(model_id) or _claims(location, model_id)
                    if named and (model := Model.load(location)).id == model_id:
                        return _unpacked_once(model)
            except FormatError:
                problem = f"{location} is damaged; "
        raise ModelError(
            Message(
                f"{problem}model {model_id} is needed: give it with ",
                option("the model argument", "-m"),
                ", put it beside the file, or name its folder in TSVQ_MODEL_PATH",
            )
        )

    def _candidates(self, model_id: str) -> Iterator[Location]:
        listed = filter(None, os.environ.get("TSVQ_MODEL_PATH", "").split(os.pathsep))
        for place in filter(None, (self._folder, *map(locate, listed))):
            for location in (place, place / copy_name(model_id), *place.glob("*.model")):
                if not location.is_stream and location.stat():
                    yield location


def _claims(location: Location, model_id: str) -> bool:
    with location.open() as file:
        return file.read_at(max(0, file.size - DIGEST_BYTES), ID_BYTES).hex() == model_id


_recent: dict[str, Model] = {}


def _unpacked_once(model: Model) -> Model:
    """The file is read and checked every time, but a batch's model is unpacked only once."""
    if model.id not in _recent:
        _recent.clear()
    return _recent.setdefault(model.id, model)
