"""Datasets to and from Zarr 3: encoded in memory, and read with no missing chunk forgiven."""

import warnings
from collections.abc import Mapping
from typing import Any

import xarray as xr
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore

from storage.folder import Folder
from storage.root import ROOT, read_root

# Left to itself, xarray picks a unit from the first values that it sees.
_TIME = {
    "units": "nanoseconds since 1970-01-01",
    "dtype": "int64",
    "calendar": "proleptic_gregorian",
}

warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")


def encodings(dataset: xr.Dataset, chunks: Mapping[str, int]) -> dict[Any, dict[str, Any]]:
    """Chunks along the given dimensions, whole along the others, and a fixed unit of time."""
    return {
        name: {
            "chunks": tuple(
                max(1, chunks.get(str(dim), size)) for dim, size in variable.sizes.items()
            )
        }
        | (_TIME if variable.dtype.kind == "M" else {})
        for name, variable in dataset.variables.items()
    }


def storable(dataset: xr.Dataset) -> xr.Dataset:
    """With text of any length, the only kind that Zarr 3 specifies."""
    text = {name: v.astype(object) for name, v in dataset.variables.items() if v.dtype.kind in "UT"}
    return dataset.drop_encoding().assign(text)


def encode(dataset: xr.Dataset, chunks: Mapping[str, int]) -> dict[str, bytes]:
    """Every key of the dataset's store, with no chunk left out for holding only fill values."""
    objects: dict[str, Any] = {}
    store: Any = MemoryStore(objects)
    encoding = encodings(dataset, chunks)
    storable(dataset).to_zarr(
        store, zarr_format=3, consolidated=True, write_empty_chunks=True, encoding=encoding
    )
    return {key: value.to_bytes() for key, value in objects.items()}


class _Snapshot(WrapperStore[Any]):
    """A store as one root described it. Zarr itself would read a lost chunk as fill values."""

    root = b""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if key == ROOT:
            return prototype.buffer.from_bytes(self.root)
        value = await self._store.get(key, prototype, byte_range)
        if value is None and not key.rpartition("/")[2].startswith((".z", ROOT)):
            raise FileNotFoundError(f"{self._store} lacks {key}: it was pruned or is damaged")
        return value


def open_store(store: Folder, root: bytes | None = None, **options: Any) -> xr.Dataset:
    """Open a store lazily, as of `root` or else as of now."""
    root = root or read_root(store)
    if root is None:
        raise FileNotFoundError(f"there is no complete store at {store.url}")
    inner = (
        LocalStore(store.url, read_only=True)
        if store.local
        else FsspecStore.from_url(store.url, read_only=True)
    )
    snapshot = _Snapshot(inner)
    snapshot.root = root
    return xr.open_zarr(
        snapshot, chunks=None, consolidated=True, zarr_format=3, decode_timedelta=False, **options
    )
