"""The models that ship with the package. A released one is never changed or removed."""

from functools import cache
from pathlib import Path

from tsvq_codec.models.model import Model

FOLDER = Path(__file__).parent

# The model that an encoder takes for each purpose. Files are named PURPOSE-GENERATION-ID.model.
_DEFAULTS = {
    "exact": "exact-1-85ef332f9eb6d14c.model",
    "exact-fast": "exact-fast-1-4279aa85f9194b04.model",
    "exact-best": "exact-best-1-4b96301584b71542.model",
    "transform": "transform-1-89c1cebb5654bef6.model",
    "jpeg": "jpeg-1-5b144e61d3c0a92f.model",
    "jpeg-fast": "jpeg-fast-1-8cec978415b0f857.model",
    "jpeg-best": "jpeg-best-1-0de8cdf0344de6ba.model",
}


@cache
def _load(name: str) -> Model:
    return Model((FOLDER / name).read_bytes())


@cache
def _names_by_id() -> dict[str, str]:
    return {path.stem.rpartition("-")[2]: path.name for path in FOLDER.glob("*.model")}


def default_model(purpose: str) -> Model:
    """The model that encoders use for one of the purposes in `_DEFAULTS`."""
    return _load(_DEFAULTS[purpose])


def builtin_model(model_id: str) -> Model | None:
    """The built-in model with this content hash, if there is one."""
    name = _names_by_id().get(model_id)
    return None if name is None else _load(name)
