"""How blocks enter ``signals.zarr``.

Workers only stage chunks, under names of their own, so an orphaned one can harm nothing. Then:

1. The driver swaps in a root that still describes the old blocks, but lists the new ones as
   pending. That fixes which chunk goes in which slot.
2. Whoever finds such a root puts the chunks in their slots and extends the coordinates. Any
   writer of a slot writes the same bytes, and a coordinate is replaced only if it is as it was
   while that root stood.
3. It swaps in the root that describes them all, which is the commit.

A writer that has been overtaken fails at its next swap.
"""

import json
from dataclasses import asdict
from typing import Any

import pandas as pd

from twinwatch.storage.archive import samples, signals
from twinwatch.storage.archive.root import FORMAT_VERSION, ROOT, attributes, read_root
from twinwatch.storage.archive.samples import SIGNALS, STAGING, Layout
from twinwatch.storage.folder import ConflictError, Folder


def append(
    asset: Folder, seen: signals.Signals, layout: Layout, rows: list[dict[str, Any]]
) -> signals.Signals:
    """Commit staged blocks after those of `seen`. Each row names its chunk as ``staged``."""
    store = asset / SIGNALS
    empty = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {"format_version": FORMAT_VERSION, "layout": asdict(layout)},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": {}},
    }
    root: Any = json.loads(seen.root) if seen.root and len(seen.blocks) else empty
    root["attributes"]["pending"] = rows
    (asset / STAGING).sync(*(row["staged"] for row in rows), contents=True)
    version = store.swap(ROOT, json.dumps(root).encode(), seen.version)
    store.sync(ROOT)
    return _finish(asset, signals.Signals(layout, seen.blocks, json.dumps(root).encode(), version))


def recover(asset: Folder) -> signals.Signals:
    """The asset's signals, after finishing any commit that a dead run began."""
    seen = signals.load(asset)
    if not (seen.root and seen.pending):
        return seen
    try:
        return _finish(asset, seen)
    except FileNotFoundError:  # its staged chunks were deleted, so its files must be read again
        root, store = json.loads(seen.root), asset / SIGNALS
        for slot in range(len(root["attributes"].pop("pending")) if store.local else 0):
            store.remove(samples.key(len(seen.blocks) + slot))  # lest it pass for one put in place
        store.swap(ROOT, json.dumps(root).encode(), seen.version)
        return signals.load(asset)


def _finish(asset: Folder, seen: signals.Signals) -> signals.Signals:
    assert seen.root
    store, held, rows = asset / SIGNALS, len(seen.blocks), attributes(seen.root)["pending"]
    blocks = pd.concat([seen.blocks, signals.frame(rows)][not held :], ignore_index=True)
    objects = signals.encode(seen.layout, blocks, since=held)
    root = objects.pop(ROOT)
    versions = {key: store.version(key) for key in objects}
    if read_root(store) != seen.root:
        raise ConflictError(f"another run changed {store.url}")
    slots = {
        samples.key(held + n): (asset / STAGING).at(row["staged"]) for n, row in enumerate(rows)
    }
    store.place(slots)
    for key in sorted(objects, key=lambda key: key.endswith(ROOT)):  # shapes after their chunks
        store.swap(key, objects[key], versions[key])
    store.sync(*objects, samples.key(held))
    version = store.swap(ROOT, root, seen.version)
    store.sync(ROOT)
    return signals.Signals(seen.layout, blocks, root, version)
