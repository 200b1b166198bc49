"""The model file: named arrays and a few facts, under a checksum that is also the model's name."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tsvq_codec.errors import FormatError, LimitError, NewerFormatError
from tsvq_codec.limits import MAX_MODEL_BYTES
from tsvq_codec.wire import Reader, Writer

if TYPE_CHECKING:
    from tsvq_codec.storage.source import StrPath
    from tsvq_codec.storage.store import Location
    from tsvq_codec.trees import Tree

MAGIC = b"\x89TSM"
NEWEST_VERSION = 3  # a model has the lowest version that can decode its files
ID_BYTES = 8
DIGEST_BYTES = 32
_KINDS = ("pixels", "residuals", "transform", "exact", "jpeg")
_DTYPES = tuple(map(np.dtype, ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<f4", "<f8")))

Parsed = TypeVar("Parsed")


class Model:
    """A trained model, made from the bytes of its file.

    Attributes
    ----------
    data : bytes
        The file.
    id : str
        The content hash by which .tsvq files name the model, as 16 hexadecimal digits.
    kind : str
        "pixels", "residuals" or "transform"; "exact" and "jpeg" for the built-in lossless models.
    version : int
        Of the file format: the lowest that can decode its files.
    facts : dict
        Numbers that describe the model and its training. Decoding never depends on them.
    """

    def __init__(self, data: bytes) -> None:
        if not data.startswith(MAGIC):
            raise FormatError("not a tsvq model")
        if len(data) > MAX_MODEL_BYTES:
            raise LimitError(f"a model may have at most {MAX_MODEL_BYTES} bytes")
        body, digest = memoryview(data)[:-DIGEST_BYTES], data[-DIGEST_BYTES:]
        if hashlib.sha256(body).digest() != digest:
            raise FormatError("damaged or truncated model: its checksum does not match")
        reader = Reader(body[len(MAGIC) :])
        self.version = reader.unsigned(least=1)
        if self.version > NEWEST_VERSION:
            raise NewerFormatError(f"model format version {self.version} needs a newer tsvq")
        self.data, self.id = data, digest[:ID_BYTES].hex()
        self.kind = _KINDS[reader.unsigned(len(_KINDS) - 1)]
        self.facts = _parse_facts(bytes(reader.counted()))
        self._arrays = dict(_read_array(reader) for _ in range(reader.unsigned(256)))
        self._parsed: dict[object, Any] = {}
        reader.end()

    @classmethod
    def build(
        cls,
        kind: str,
        arrays: Mapping[str, NDArray[Any]],
        facts: Mapping[str, Any],
        version: int = 1,
    ) -> "Model":
        writer = Writer()
        writer.raw(MAGIC)
        writer.unsigned(version, _KINDS.index(kind))
        writer.counted(json.dumps(facts, sort_keys=True, allow_nan=False).encode())
        writer.unsigned(len(arrays))
        for name, array in arrays.items():
            writer.counted(name.encode("ascii"))
            writer.unsigned(_DTYPES.index(array.dtype), array.ndim, *array.shape)
            writer.raw(array.tobytes())
        return cls(bytes(writer.data + hashlib.sha256(writer.data).digest()))

    @classmethod
    def load(cls, path: "StrPath | Location") -> "Model":
        """Read a model file, from a path or a URL."""
        from tsvq_codec.storage.locate import locate  # which coding an array can do without

        return cls(locate(path).read_bytes(MAX_MODEL_BYTES + 1))

    def with_facts(self, facts: Mapping[str, Any]) -> "Model":
        """The same arrays, with other facts and so another name."""
        return Model.build(self.kind, self._arrays, facts, self.version)

    @property
    def rate(self) -> float:
        """The bits a pixel that it was trained for."""
        rate = self.facts.get("rate")
        if not isinstance(rate, int | float) or not 0 < rate < math.inf:
            raise FormatError("damaged model: it has no training rate")
        return float(rate)

    @cached_property
    def trees(self) -> "tuple[Tree, ...]":
        """Those of a pixels or residuals model, as in `tsvq_codec.trees`. Others have none."""
        from tsvq_codec.models.tree_arrays import read_trees

        return read_trees(self.kind, self.version, self.array)

    @property
    def arrays(self) -> Mapping[str, NDArray[Any]]:
        return self._arrays

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """The named array, which must have this type and shape (None for any length)."""
        array = self._arrays.get(name)
        if (
            array is None
            or array.dtype != dtype
            or array.ndim != len(shape)
            or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True))
        ):
            raise FormatError(f"damaged model: '{name}' is missing or has the wrong shape")
        return array

    def parsed(self, parse: Callable[["Model"], Parsed]) -> Parsed:
        """`parse(self)`, worked out once: a codec's checked and unpacked view of the model."""
        if parse not in self._parsed:
            self._parsed[parse] = parse(self)
        result: Parsed = self._parsed[parse]
        return result

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes]]:
        return Model, (self.data,)

    def __repr__(self) -> str:
        return f"<{self.kind} model {self.id}>"


def _parse_facts(text: bytes) -> dict[str, Any]:
    try:
        facts = json.loads(text)
    except (ValueError, RecursionError):
        facts = None
    if not isinstance(facts, dict):
        raise FormatError("damaged model: its description is not a JSON object")
    return facts


def _read_array(reader: Reader) -> tuple[str, NDArray[Any]]:
    name = str(reader.counted(), "latin-1")
    dtype = _DTYPES[reader.unsigned(len(_DTYPES) - 1)]
    shape = [reader.unsigned(1 << 24, 1) for _ in range(reader.unsigned(4))]
    # The copy is aligned, which kernels need.
    array = (
        np.frombuffer(reader.raw(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()
    )
    if dtype.kind == "f" and not np.isfinite(array).all():
        raise FormatError("damaged model: a number is not finite")
    return name, array
