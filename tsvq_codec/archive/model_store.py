"""Finds the model that a file names by its content hash."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tsvq_codec.errors import FormatError, ModelError
from tsvq_codec.limits import MAX_MODEL_BYTES
from tsvq_codec.messages import Message, option
from tsvq_codec.models.model import ID_BYTES, Model
from tsvq_codec.storage.location import Location, Url
from tsvq_codec.storage.stored_file import open_if_present

ModelLike = Model | str | os.PathLike[str] | None
_DIGEST_BYTES = 32


def as_model(model: ModelLike) -> Model | None:
    return model if model is None or isinstance(model, Model) else Model.load(Path(model))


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
        copy = self._folder / copy_name(model_id) if isinstance(self._folder, Url) else None
        if copy and (file := open_if_present(copy)):
            with file:
                return Model(file.read(MAX_MODEL_BYTES + 1))
        for path in self._candidates(model_id):
            try:
                with suppress(OSError):
                    named = path.name == copy_name(model_id) or _claimed_id(path) == model_id
                    if named and (model := _load(path, model_id)):
                        return model
            except FormatError:
                problem = f"{path} is damaged; "
        raise ModelError(
            Message(
                f"{problem}model {model_id} is needed: give it with ",
                option("the model argument", "-m"),
                ", put it beside the file, or name its folder in TSVQ_MODEL_PATH",
            )
        )

    def _candidates(self, model_id: str) -> Iterator[Path]:
        listed = os.environ.get("TSVQ_MODEL_PATH", "").split(os.pathsep)
        beside = self._folder if isinstance(self._folder, Path) else None
        for place in filter(None, (beside, *listed)):
            path = Path(place)
            yield from filter(Path.is_file, (path, path / copy_name(model_id)))
            yield from filter(Path.is_file, sorted(path.glob("*.model")))


def _claimed_id(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(-_DIGEST_BYTES, os.SEEK_END)
        return file.read(ID_BYTES).hex()


_recent: dict[str, Model] = {}


def _load(path: Path, model_id: str) -> Model | None:
    """Read and check the file every time, but unpack a batch's model only once."""
    model = Model.load(path)
    if model.id != model_id:
        return None
    if model_id not in _recent:
        _recent.clear()
    return _recent.setdefault(model_id, model)
