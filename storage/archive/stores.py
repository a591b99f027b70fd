"""Open the archive's stores through Zarr, lazily, with no missing chunk forgiven."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from twinwatch.storage.archive.root import ROOT, DamagedError, read_root
from twinwatch.storage.archive.schema import LABELS
from twinwatch.storage.folder import Folder

warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")


class _Snapshot(WrapperStore[Any]):
    """A store as one root described it. Zarr itself would read a lost chunk as fill values."""

    root, url = b"", ""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if key == ROOT:
            return prototype.buffer.from_bytes(self.root)
        value = await self._store.get(key, prototype, byte_range)
        if value is None and not key.rpartition("/")[2].startswith((".z", ROOT)):
            raise DamagedError(self.url, key)
        return value


class _Text(BackendArray):
    """Text as Python's strings. Zarr gives NumPy's `StringDType`, which much of xarray rejects."""

    def __init__(self, variable: xr.Variable) -> None:
        self.variable, self.shape, self.dtype = variable, variable.shape, np.dtype(object)

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: Any) -> np.ndarray:
        return self.variable[key].values.astype(object)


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
    snapshot.root, snapshot.url = root, store.url
    opened = xr.open_zarr(
        snapshot, chunks=None, consolidated=True, zarr_format=3, decode_timedelta=False, **options
    )
    text = {
        name: xr.Variable(each.dims, indexing.LazilyIndexedArray(_Text(each)), each.attrs)
        for name, each in opened.variables.items()
        if each.dtype.kind == "T"
    }
    return opened.assign(text).set_coords([name for name in LABELS if name in opened])
