"""The models that ship with the package. A released one is never changed or removed."""

from functools import cache
from pathlib import Path

from tsvq_codec.models.model import Model

FOLDER = Path(__file__).parent


@cache
def _load(path: Path) -> Model:
    return Model.load(path)


@cache
def _paths(pattern: str) -> list[Path]:
    return sorted(FOLDER.glob(pattern))


def default_model(kind: str) -> Model:
    """The newest "transform" or "exact" model. Files are named KIND-GENERATION-ID.model."""
    return _load(_paths(f"{kind}-*.model")[-1])


def builtin_model(model_id: str) -> Model | None:
    """The built-in model with this content hash, if there is one."""
    for path in _paths("*.model"):
        if path.stem.endswith(f"-{model_id}"):
            return _load(path)
    return None
