"""Arrays kept under a digest of all that they depend on. Any of them may be deleted at any time."""

import hashlib
import io
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np

from storage.folder import Folder

CACHE = "cache"
Arrays = dict[str, np.ndarray]


def digest(*parts: Any) -> str:
    """A short hash of nested arrays, dataclasses, containers and plain values."""
    state = hashlib.sha256()

    def add(part: Any) -> None:
        if is_dataclass(part):
            part = [getattr(part, field.name) for field in fields(part) if field.compare]
        elif isinstance(part, dict):
            part = list(part.items())
        if isinstance(part, np.ndarray) and part.dtype != object:
            state.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        elif isinstance(part, list | tuple | np.ndarray):
            state.update(f"[{len(part)}".encode())
            for item in part:
                add(item)
        else:
            state.update(f"{part!r},".encode())

    add(parts)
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


def through(
    asset: Folder, key: str, compute: Callable[[], Arrays], names: Collection[str] | None = None
) -> Arrays:
    """The named arrays under a key, computed and saved first if need be."""
    if (arrays := load(asset, key, names)) is not None:
        return arrays
    arrays, file = compute(), io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    (asset / CACHE).write(key, file.getvalue(), durable=False)
    return {
        name: np.asarray(array) for name, array in arrays.items() if names is None or name in names
    }


def keep_only(asset: Folder, keys: Collection[str]) -> None:
    for key in set((asset / CACHE).names()).difference(keys):
        (asset / CACHE).remove(key)
