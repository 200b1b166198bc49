"""A compressor for medical images and their archives."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tsvq_codec.kernels import KernelFinder

if TYPE_CHECKING:
    from tsvq_codec.archive.arrays import decode as decode
    from tsvq_codec.archive.arrays import decode_slices as decode_slices
    from tsvq_codec.archive.arrays import encode as encode
    from tsvq_codec.archive.arrays import encode_slices as encode_slices
    from tsvq_codec.archive.arrays import preview as preview
    from tsvq_codec.archive.open import open as open
    from tsvq_codec.archive.report import Failure as Failure
    from tsvq_codec.archive.report import Report as Report
    from tsvq_codec.batch.api import decode_file as decode_file
    from tsvq_codec.batch.api import decode_files as decode_files
    from tsvq_codec.batch.api import encode_file as encode_file
    from tsvq_codec.batch.api import encode_files as encode_files
    from tsvq_codec.batch.api import list_files as list_files
    from tsvq_codec.batch.api import remove_files as remove_files
    from tsvq_codec.batch.api import repack_files as repack_files
    from tsvq_codec.batch.api import verify_file as verify_file
    from tsvq_codec.batch.api import verify_files as verify_files
    from tsvq_codec.batch.cataloguing import refresh_catalog as refresh_catalog
    from tsvq_codec.batch.verify import describe_file as describe_file
    from tsvq_codec.codecs.settings import Settings as Settings
    from tsvq_codec.errors import TsvqError as TsvqError
    from tsvq_codec.evaluation.comparison import compare as compare
    from tsvq_codec.evaluation.savings import evaluate as evaluate
    from tsvq_codec.models.model import Model as Model
    from tsvq_codec.options import DecodeOptions as DecodeOptions
    from tsvq_codec.options import EncodeOptions as EncodeOptions
    from tsvq_codec.training import prune as prune
    from tsvq_codec.training import train as train

__version__ = "3.0.0"

# Each name's module is imported on first use, so that the command starts without numpy.
_EXPORTS = {
    "DecodeOptions": "options",
    "EncodeOptions": "options",
    "Failure": "archive.report",
    "Model": "models.model",
    "Report": "archive.report",
    "Settings": "codecs.settings",
    "TsvqError": "errors",
    "compare": "evaluation.comparison",
    "decode": "archive.arrays",
    "decode_file": "batch.api",
    "decode_files": "batch.api",
    "decode_slices": "archive.arrays",
    "describe_file": "batch.verify",
    "encode": "archive.arrays",
    "encode_file": "batch.api",
    "encode_files": "batch.api",
    "encode_slices": "archive.arrays",
    "evaluate": "evaluation.savings",
    "list_files": "batch.api",
    "open": "archive.open",
    "preview": "archive.arrays",
    "prune": "training",
    "refresh_catalog": "batch.cataloguing",
    "remove_files": "batch.api",
    "repack_files": "batch.api",
    "train": "training",
    "verify_file": "batch.api",
    "verify_files": "batch.api",
}
__all__ = [name for name in _EXPORTS if name != "open"]  # which would hide the built-in one

sys.meta_path.insert(0, KernelFinder)


def __dir__() -> list[str]:
    return [*_EXPORTS, "trees", "__version__"]


def __getattr__(name: str) -> Any:
    if name == "trees":
        return import_module(f"{__name__}.trees")
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return globals()[name]
