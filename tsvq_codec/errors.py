"""The errors that this package raises on purpose. Each message is one line that names the cause."""

from tsvq_codec.messages import Message


class TsvqError(Exception):
    """The base of them all."""


class UsageError(TsvqError, ValueError):
    """An argument is out of range, or two do not go together."""


class InputError(TsvqError, ValueError):
    """An image, a file or a folder cannot be used as asked."""


class NotInArchiveError(InputError, KeyError):
    """An open archive holds no file or series of that name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


class FormatError(TsvqError, ValueError):
    """A .tsvq file or a model is damaged, or is not one."""


class DamageError(FormatError):
    """A folder archive is damaged. The files that are not `lost` are intact."""

    def __init__(self, message: str, lost: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.lost = lost


class NewerFormatError(FormatError):
    """A file needs a later release of tsvq than this one."""


class LimitError(TsvqError, ValueError):
    """Input is, or claims to be, past a limit in `tsvq_codec.limits`."""


class ModelError(TsvqError, LookupError):
    """The model that a file needs is missing, or another one was given."""


class BuildError(TsvqError, ImportError):
    """The compiled kernels are missing."""


def describe_error(error: BaseException) -> str:
    """One line for the user, whatever went wrong. It is a `Message` if the error was given one."""
    if error.args and isinstance(error.args[0], Message):
        return error.args[0]
    if isinstance(error, OSError) and error.strerror:
        name = error.filename2 or error.filename
        return f"{name}: {error.strerror}" if name else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return str(error) if isinstance(error, TsvqError) else f"{type(error).__name__}: {error}"
