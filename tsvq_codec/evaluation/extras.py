"""The libraries of the optional "evaluate" extra."""

from importlib import import_module
from types import ModuleType

from tsvq_codec.errors import TsvqError


def require(name: str) -> ModuleType:
    """Import one of them, or say how to install it."""
    try:
        return import_module(name)
    except ImportError:
        raise TsvqError(
            f"this needs {name}; install it with: pip install 'tsvq[evaluate]'"
        ) from None
