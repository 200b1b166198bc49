"""A compressor for medical images, built on tree-structured vector quantizers."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tsvq_codec.kernels import KernelFinder

if TYPE_CHECKING:
    from tsvq_codec.archive.arrays import decode as decode
    from tsvq_codec.archive.arrays import encode as encode
    from tsvq_codec.archive.arrays import preview as preview
    from tsvq_codec.archive.streams import decode_slices as decode_slices
    from tsvq_codec.archive.streams import encode_slices as encode_slices
    from tsvq_codec.codecs.settings import Settings as Settings
    from tsvq_codec.errors import TsvqError as TsvqError
    from tsvq_codec.models.model import Model as Model

__version__ = "1.0.0"

# Each name's module is imported on first use, so that the command starts without numpy.
_EXPORTS = {
    "Model": "models.model",
    "Settings": "codecs.settings",
    "TsvqError": "errors",
    "decode": "archive.arrays",
    "decode_slices": "archive.streams",
    "encode": "archive.arrays",
    "encode_slices": "archive.streams",
    "preview": "archive.arrays",
}
__all__ = list(_EXPORTS)

sys.meta_path.insert(0, KernelFinder)


def __dir__() -> list[str]:
    return [*_EXPORTS, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return globals()[name]
