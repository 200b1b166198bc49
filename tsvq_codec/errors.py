"""The errors that this package raises on purpose. Each message is one line that names the cause."""


class TsvqError(Exception):
    """The base of them all."""


class UsageError(TsvqError, ValueError):
    """An argument is out of range, or two do not go together."""


class InputError(TsvqError, ValueError):
    """An image, a file or a folder cannot be used as asked."""


class FormatError(TsvqError, ValueError):
    """A .tsvq file or a model is damaged, or is not one."""


class LimitError(TsvqError, ValueError):
    """Input is, or claims to be, past a limit in `tsvq_codec.limits`."""


class ModelError(TsvqError, LookupError):
    """The model that a file needs is missing, or another one was given."""


class BuildError(TsvqError, ImportError):
    """The compiled kernels are missing."""
