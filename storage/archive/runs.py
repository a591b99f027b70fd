"""An asset's published runs: naming, finding and pruning them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from twinwatch.storage.archive.root import ROOT, attributes, read_root
from twinwatch.storage.folder import Folder

RUNS = "runs"
ABANDONED = timedelta(days=1)
_STAMP = "%Y%m%dT%H%M%S.%fZ"


def _time_of(name: str) -> datetime | None:
    try:
        return datetime.strptime(name.removesuffix(".zarr"), _STAMP).replace(tzinfo=UTC)
    except ValueError:
        return None


def ids(parent: Folder) -> list[str]:
    """The ids of the stores in a folder, complete or not, oldest first."""
    return [name.removesuffix(".zarr") for name in parent.names() if _time_of(name)]


def new_id(parent: Folder) -> str:
    """An id that sorts after all others in the folder, even if the clock was set back."""
    earlier = [
        time + timedelta(microseconds=1) for name in ids(parent)[-1:] if (time := _time_of(name))
    ]
    return max([datetime.now(UTC), *earlier]).strftime(_STAMP)


def store(asset: Folder, run: str) -> Folder:
    return asset / RUNS / f"{run}.zarr"


@dataclass(frozen=True)
class Run:
    """A complete run: where it is, its root, and the attributes in that."""

    store: Folder
    root: bytes
    attrs: dict[str, Any]


def newest(asset: Folder) -> Run | None:
    for run in reversed(ids(asset / RUNS)):
        if root := read_root(store(asset, run)):
            return Run(store(asset, run), root, attributes(root))
    return None


def prune(asset: Folder, keep: timedelta, now: datetime) -> None:
    """Remove runs superseded more than `keep` ago, and unfinished ones a day old."""
    superseded = None
    for run in reversed(ids(asset / RUNS)):
        made = _time_of(run) or now
        complete = store(asset, run).version(ROOT) is not None
        if (superseded and now - superseded > keep) if complete else (now - made > ABANDONED):
            store(asset, run).remove(ROOT)  # first, so that a half-removed run is not complete
            (asset / RUNS).remove(f"{run}.zarr")
        if complete:
            superseded = made
