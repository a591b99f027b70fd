"""Arrays kept under a digest of all that they depend on. Any of them may be deleted at any time."""

import hashlib
import io
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr

from twinwatch.storage.folder import Folder

CACHE = "cache"
Arrays = dict[str, np.ndarray]
_PLAIN = str | bytes | int | float | np.generic | date | None


def _parts(value: Any) -> Any:
    """A value as an array, a list of other values, or something that its repr states in full."""
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value) if field.compare]
    if isinstance(value, xr.DataArray):
        return [value.variable, {name: each.variable for name, each in value.coords.items()}]
    if isinstance(value, xr.Dataset):
        return list(value.variables.items())
    if isinstance(value, xr.Variable):
        return [value.dims, value.values]
    if isinstance(value, Mapping):
        return list(value.items())
    if not isinstance(value, np.ndarray | list | tuple | _PLAIN):
        raise TypeError(f"a {type(value).__name__} cannot be part of a cache key")
    return value


def digest(*values: Any) -> str:
    """A short hash of nested arrays, xarray objects, dataclasses, containers and plain values."""
    state = hashlib.sha256()

    def add(value: Any) -> None:
        part = value if isinstance(value, _PLAIN) else _parts(value)
        if isinstance(part, np.ndarray) and part.dtype.kind not in "OT":
            state.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        elif isinstance(part, list | tuple | np.ndarray):
            state.update(f"[{len(part)}".encode())
            for item in part:
                add(item)
        else:
            state.update(f"{part!r},".encode())

    add(values)
    return state.hexdigest()[:32]


def load(asset: Folder, key: str, names: Collection[str] | None = None) -> Arrays | None:
    """The named arrays under a key, or all; None if they are absent or damaged."""
    try:
        with (
            asset.fs.open((asset / CACHE).at(key)) as file,
            np.load(file, allow_pickle=False) as saved,
        ):
            return {name: saved[name] for name in saved if names is None or name in names}
    except (FileNotFoundError, BadZipFile, EOFError, ValueError):
        return None


def save(asset: Folder, key: str, arrays: Arrays) -> None:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    (asset / CACHE).write(key, file.getvalue(), durable=False)


def through(
    asset: Folder, key: str, compute: Callable[[], Arrays], names: Collection[str] | None = None
) -> Arrays:
    """The named arrays under a key, computed and saved first if need be."""
    if (arrays := load(asset, key, names)) is not None:
        return arrays
    save(asset, key, arrays := compute())
    return {
        name: np.asarray(array) for name, array in arrays.items() if names is None or name in names
    }


def keep_only(asset: Folder, keys: Collection[str]) -> None:
    for key in set((asset / CACHE).names()).difference(keys):
        (asset / CACHE).remove(key)
