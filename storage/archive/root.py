"""A store's root metadata, whose presence makes it complete and which names its format."""

import json
from typing import Any

from twinwatch.storage.folder import Folder

FORMAT_VERSION = 1
ROOT = "zarr.json"


class FormatError(ValueError):
    """A store was written by a later release."""


class DamagedError(FileNotFoundError):
    """A piece of a store is gone, or cannot be decoded."""

    def __init__(self, store: str, key: str) -> None:
        super().__init__(f"{store} has no readable {key}: it was pruned or is damaged")
        self.store, self.key = store, key

    def __reduce__(self) -> tuple[Any, ...]:
        return DamagedError, (self.store, self.key)


def attributes(root: bytes) -> dict[str, Any]:
    return json.loads(root)["attributes"]


def read_root(store: Folder) -> bytes | None:
    """The root of a store that this release understands; None if there is none."""
    root = store.read(ROOT)
    if root and (version := attributes(root).get("format_version", 0)) > FORMAT_VERSION:
        raise FormatError(
            f"{store.url} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; it was left untouched. Upgrade twinwatch"
        )
    return root
