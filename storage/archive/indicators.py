"""``cache/indicators.zarr``: what was measured on each block of the signals, slot by slot.

Rows are written first and the root last, so it never counts a block that is not there.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from twinwatch.storage.archive import cache
from twinwatch.storage.archive.arrays import Array, arrays_in, metadata_keys
from twinwatch.storage.archive.root import ROOT, attributes
from twinwatch.storage.folder import Folder

INDICATORS = "indicators.zarr"


@dataclass(frozen=True)
class IndicatorStore:
    """The store as one root described it: `count` slots, measured in the way that `method` names."""

    folder: Folder
    method: str
    root: bytes | None = None
    count: int = 0

    @classmethod
    def open(cls, asset: Folder, method: str, digests: np.ndarray) -> Self:
        """It counts as empty unless it was measured so, on blocks with these digests."""
        folder = asset / cache.CACHE / INDICATORS
        with suppress(ValueError, KeyError):
            saved = attributes(root := folder.read(ROOT) or b"")
            if saved["of"] == cache.digest(method, digests[: saved["count"]]):
                return cls(folder, method, root, saved["count"])
        return cls(folder, method)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return arrays_in(self.root) if self.root else {}

    def commit(self, arrays: list[Array], written: list[str], digests: np.ndarray) -> Self:
        """Count all these blocks as measured, once the keys `written` are safe."""
        described = {"count": len(digests), "of": cache.digest(self.method, digests)}
        objects = metadata_keys(arrays, described)
        root = objects.pop(ROOT)
        self.folder.sync(*written, contents=True)
        for key, data in (objects | {ROOT: root}).items():
            self.folder.write(key, data, durable=False)
        return type(self)(self.folder, self.method, root, len(digests))

    def read(self, names: Iterable[str], slots: np.ndarray) -> dict[str, np.ndarray]:
        return {name: self.arrays[name].read(self.folder, slots) for name in names}

    def lazily(self, names: Iterable[str], slots: np.ndarray) -> Mapping[Any, xr.Variable]:
        """The same, as variables along time that are read only as far as they are used."""
        whole = {name: self.arrays[name].lazily(self.folder) for name in names}
        return xr.Dataset(whole).isel(slot=slots).rename_dims(slot="time").variables
