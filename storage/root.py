"""A store's root metadata, whose presence makes it complete and which names its format."""

import json
from typing import Any

from storage.folder import Folder

FORMAT_VERSION = 1
ROOT = "zarr.json"


class FormatError(ValueError):
    """A store was written by a later release."""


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
