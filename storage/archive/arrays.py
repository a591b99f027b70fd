"""Zarr 3 arrays that are chunked along their first axis alone, read and written directly.

Zarr's own reader and writer cost two or three milliseconds an array, which is most of a small
asset's night. What is written here is plain Zarr, and users read it through Zarr itself.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import xarray as xr
from numcodecs import VLenUTF8, Zstd
from xarray.backends import BackendArray
from xarray.core import indexing

from twinwatch.storage.archive.root import ROOT, DamagedError
from twinwatch.storage.folder import Folder

TIME = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
_FILL = {"f": "NaN", "b": False, "O": ""}


@dataclass(frozen=True)
class Array:
    """An array of a store, as its Zarr metadata describes it."""

    name: str
    metadata: dict[str, Any]

    @classmethod
    def like(
        cls,
        name: str,
        variable: xr.Variable,
        *,
        chunk: int | None = None,
        length: int | None = None,
    ) -> Self:
        """For a variable's type, and `length` rows like its own in chunks of `chunk`."""
        kind = "O" if variable.dtype.kind in "OUT" else variable.dtype.kind
        shape = [length or variable.shape[0], *variable.shape[1:]] if variable.ndim else []
        chunks = [max(1, size) for size in ([chunk, *shape[1:]] if chunk else shape)]
        serializer = (
            {"name": "vlen-utf8", "configuration": {}}
            if kind == "O"
            else {"name": "bytes", "configuration": {"endian": "little"}}
        )
        # Format 1 names the chunks of the signals' index with slashes. Elsewhere dots save folders.
        separator = "/" if variable.dims == ("block",) else "."
        level = -9 if kind == "f" and variable.ndim > 2 else 1  # measured numbers hardly compress
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "data_type": {"O": "string", "M": "int64"}.get(kind) or variable.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": separator}},
            "fill_value": _FILL.get(kind, 0),
            "codecs": [
                serializer,
                {"name": "zstd", "configuration": {"level": level, "checksum": True}},
            ],
            "dimension_names": list(variable.dims),
            "attributes": variable.attrs | (TIME if kind == "M" else {}),
        }
        return cls(name, metadata)

    @property
    def shape(self) -> list[int]:
        return self.metadata["shape"]

    @property
    def chunk_shape(self) -> list[int]:
        return self.metadata["chunk_grid"]["configuration"]["chunk_shape"]

    @property
    def rows_in_chunk(self) -> int:
        return self.chunk_shape[0] if self.shape else 1

    @property
    def dtype(self) -> np.dtype[Any]:
        if "calendar" in self.metadata["attributes"]:
            return np.dtype("M8[ns]")
        return np.dtype(self.metadata["data_type"].replace("string", "object"))

    def stored_like(self, other: "Array") -> bool:
        """Whether a chunk of one is a chunk of the other."""
        return self.metadata | {"shape": self.shape[1:]} == other.metadata | {
            "shape": other.shape[1:]
        }

    def key(self, number: int) -> str:
        separator = self.metadata["chunk_key_encoding"]["configuration"]["separator"]
        place = [number, *[0] * len(self.shape)][: len(self.shape)]
        return separator.join([f"{self.name}/c", *map(str, place)])

    def encode(self, values: np.ndarray, *, first_chunk: int = 0) -> dict[str, bytes]:
        """The chunks of all these rows, by key, from `first_chunk` on."""
        rows, size = np.atleast_1d(values), self.rows_in_chunk
        numbers = range(first_chunk, math.ceil(len(rows) / size)) if rows.size else ()
        return {self.key(n): self._pack(rows[n * size : (n + 1) * size]) for n in numbers}

    def read(self, store: Folder, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """These rows, in their order."""
        wanted, size = np.arange(self.shape[0])[rows], self.rows_in_chunk
        if size == wanted.size == 1:
            return self._chunk(store, int(wanted[0]))
        values = np.empty((wanted.size, *self.shape[1:]), self.dtype)
        edges = np.flatnonzero(np.diff(wanted // size, prepend=-1, append=-1)).tolist()
        chunks: dict[int, np.ndarray] = {}
        for start, stop in pairwise(edges):
            if (number := int(wanted[start]) // size) not in chunks:
                chunks[number] = self._chunk(store, number)
            chunks[number].take(wanted[start:stop], axis=0, out=values[start:stop], mode="wrap")
        return values

    def lazily(self, store: Folder) -> xr.Variable:
        """The array as a variable that is read only as far as it is used, by Dask too."""
        values = indexing.LazilyIndexedArray(_Lazy(self, store))
        return xr.Variable(self.metadata["dimension_names"], values)

    def write(self, store: Folder, start: int, values: np.ndarray) -> list[str]:
        """Write rows from `start` on, after the rows that are there, and return the keys written."""
        number, held = divmod(start, size := self.rows_in_chunk)
        if held:
            values = np.concatenate([self._chunk(store, number)[:held], values])
        keys = [self.key(number + n) for n in range(math.ceil(len(values) / size))]
        for n, key in enumerate(keys):
            store.write(key, self._pack(values[n * size : (n + 1) * size]), durable=False)
        return keys

    def _pack(self, rows: np.ndarray) -> bytes:
        text = self.dtype == object
        if len(rows) < self.rows_in_chunk:
            whole = np.full(self.chunk_shape, "" if text else 0, self.dtype)
            whole[: len(rows)] = rows
            rows = whole
        flat = np.ascontiguousarray(rows, self.dtype).ravel()
        return Zstd(**self.metadata["codecs"][1]["configuration"]).encode(
            VLenUTF8().encode(flat) if text else flat.view(np.uint8)
        )

    def _chunk(self, store: Folder, number: int) -> np.ndarray:
        try:
            data = Zstd().decode(store.read(self.key(number)) or b"")
            flat = (
                VLenUTF8().decode(data) if self.dtype == object else np.frombuffer(data, self.dtype)
            )
            return flat.reshape(self.chunk_shape)
        except (RuntimeError, ValueError):
            raise DamagedError(store.url, self.key(number)) from None


class _Lazy(BackendArray):
    def __init__(self, array: Array, store: Folder) -> None:
        self.array, self.store, self.shape, self.dtype = (
            array,
            store,
            tuple(array.shape),
            array.dtype,
        )

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Any) -> np.ndarray:
        rows = np.arange(self.shape[0])[key[0]]
        values = self.array.read(self.store, np.atleast_1d(rows))
        return (values if rows.ndim else values[0])[(slice(None),) * rows.ndim + key[1:]]


def arrays_in(root: bytes) -> dict[str, Array]:
    """The arrays that a store's root describes."""
    listed = json.loads(root)["consolidated_metadata"]["metadata"]
    return {name: Array(name, metadata) for name, metadata in listed.items()}


def metadata_keys(arrays: list[Array], attributes: Mapping[str, Any]) -> dict[str, bytes]:
    """Each array's metadata, and the root that repeats it all, by key."""
    listed = {array.name: array.metadata for array in arrays}
    root = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": attributes,
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": listed},
    }
    documents = {f"{name}/{ROOT}": metadata for name, metadata in listed.items()} | {ROOT: root}
    return {key: json.dumps(document).encode() for key, document in documents.items()}
